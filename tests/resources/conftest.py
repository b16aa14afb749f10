import pytest
from google import genai

from tests.support.accounts import new_key


@pytest.fixture
def key(gateway):
    return new_key(gateway)["key"]


@pytest.fixture
def client(gateway, key):
    """Google's SDK, for a project of its own."""
    with genai.Client(api_key=key, http_options={"base_url": gateway.url}) as client:
        yield client
