import pytest

from tests.console.browsing import Session
from tests.support.dialects import PRICED, provider_config
from tests.support.gateway import Gateway

MARKUP = "<img src=x id=injected>\"'"
FORMULA = "=1+2"


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    config = f"""
        {provider_config(running_provider.url)}
        [models."{PRICED}"]
        input_per_million = 1000
        output_per_million = 4000
        cache_read_per_million = 100
        [routes]
        sturdy = ["gemini/m", "{PRICED}"]
        split = {{ strategy = "weighted", models = ["gemini/m", "{PRICED}"], weights = [3, 1] }}
        [routes.ruled]
        strategy = "tags"
        models = ["gemini/m"]
        [[routes.ruled.rules]]
        tags = {{ team = "red" }}
        any = [{{ tag = "size", op = "gt", value = 3 }}]
        models = ["{PRICED}"]
        [routing]
        cooldown = 0
    """
    with Gateway(tmp_path_factory.mktemp("console"), config) as gateway:
        yield gateway


@pytest.fixture
def session(gateway):
    return Session(gateway)
