import pytest

from tests.support.dialects import BASE_PATHS
from tests.support.gateway import Gateway


@pytest.fixture(scope="package")
def gateway(running_provider, tmp_path_factory):
    """Custom providers, so that no preset holds anything back."""
    config = "".join(
        f'[providers.any-{name}]\ndialect = "{name}"\nbase_url = "{running_provider.url}{path}"\n'
        for name, path in BASE_PATHS.items()
    )
    with Gateway(tmp_path_factory.mktemp("replay"), config + "[media]\nfetch = false\n") as gateway:
        yield gateway
