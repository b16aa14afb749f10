import pytest

from tests.support.dialects import says
from tests.support.gateway import Gateway
from tests.support.provider import MockProvider


@pytest.fixture(scope="package")
def running_backup():
    with MockProvider() as backup:
        yield backup


@pytest.fixture
def backup(running_backup):
    running_backup.answer(says("Backup"))
    return running_backup


@pytest.fixture(scope="package")
def providers(running_provider, running_backup):
    """Provider `a` is the fixture `provider`, and `b` is `backup`."""
    return f"""
        [providers.a]
        dialect = "openai-chat"
        base_url = "{running_provider.url}/v1"
        [providers.b]
        dialect = "gemini"
        base_url = "{running_backup.url}"
        zero_retention = true
        [providers.keyed]
        dialect = "openai-chat"
        base_url = "{running_provider.url}/v1"
        api_keys = ["secret-one", "secret-two"]
        [providers.hasty]
        dialect = "openai-chat"
        base_url = "{running_provider.url}/v1"
        first_byte_timeout = 0.3
        [models."a/dear"]
        input_per_million = 10
        output_per_million = 10
        [models."b/cheap"]
        input_per_million = 1
        output_per_million = 1
        [models."a/small"]
        context_window = 1000
    """


@pytest.fixture(scope="package")
def gateway(providers, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("routing"), providers) as gateway:
        yield gateway
