import pytest

from tests.support.gateway import Gateway


@pytest.fixture(scope="package")
def embedded(tmp_path_factory):
    """A gateway with no config, whose models are the embedded ones."""
    with Gateway(tmp_path_factory.mktemp("embedded")) as gateway:
        yield gateway
