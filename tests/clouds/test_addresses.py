"""Which cloud providers are switched on, where they are, and what their models cost."""

import pytest

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import ConfigError
from dragoman.catalog.config_file import parse_config
from dragoman.core.errors import GatewayError

AZURE = '[providers.azure]\napi_key = "k"\nbase_url = "https://lab.openai.azure.com%s"\n'


def catalog(config="", **environment):
    return Catalog(parse_config(config, environment), environment)


def test_ambient_cloud_credentials_switch_nothing_on():
    ambient = (
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_PROFILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CLOUD_PROJECT",
    )
    assert list(catalog(**dict.fromkeys(ambient, "dummy")).providers) == ["local"]


def test_an_azure_key_alone_asks_for_the_address():
    with pytest.raises(GatewayError, match=r"add \[providers.azure]"):
        catalog(AZURE_OPENAI_API_KEY="k").resolve("azure/gpt-4o")


@pytest.mark.parametrize(
    ("name", "config", "environment", "host"),
    [
        ("bedrock", "", {"AWS_BEARER_TOKEN_BEDROCK": "k"}, "bedrock-runtime.us-east-1.amazonaws.com"),
        (
            "bedrock",
            "[providers.bedrock]",
            {"AWS_REGION": "eu-west-1"},
            "bedrock-runtime.eu-west-1.amazonaws.com",
        ),
        ("vertex", "", {"GOOGLE_VERTEX_API_KEY": "k"}, "aiplatform.googleapis.com"),
        (
            "vertex",
            '[providers.vertex]\nlocation = "us-east5"',
            {"GOOGLE_CLOUD_PROJECT": "p"},
            "us-east5-aiplatform.googleapis.com",
        ),
        (
            "vertex",
            '[providers.vertex]\nproject = "p"\nlocation = "eu"',
            {},
            "aiplatform.eu.rep.googleapis.com",
        ),
        *(
            ("azure", AZURE % path, {}, "lab.openai.azure.com")
            for path in ("", "/", "/openai", "/openai/v1/")
        ),
    ],
)
def test_the_address_follows_from_the_settings(name, config, environment, host):
    assert catalog(config, **environment).providers[name].base_url == f"https://{host}"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[providers.bedrock]\nregion = "example.invalid/"', "region: expected a value such as us-east-1"),
        ('[providers.vertex]\nproject = "a/b"', "project: expected"),
        ("[providers.vertex]", "project: set it"),
        ('[providers.azure]\napi_key = "k"', "base_url: required"),
        (AZURE % "/openai/deployments/x", "leave the deployment out"),
        ('[providers.openai]\napi_key = "k"\nregion = "us-east-1"', 'preset = "bedrock"'),
    ],
)
def test_a_wrong_setting_is_named(config, message):
    with pytest.raises(ConfigError, match=message):
        catalog(config)


def test_a_key_from_the_environment_stays_with_the_provider_of_its_name():
    config = '[providers.proxy]\npreset = "bedrock"\nbase_url = "http://127.0.0.1:9"'
    providers = catalog(config, AWS_BEARER_TOKEN_BEDROCK="k").providers
    assert (providers["bedrock"].api_key, providers["proxy"].api_key) == ("k", None)


def test_a_deployment_or_an_arn_has_the_price_and_the_rules_of_its_base_model():
    config = f"""{AZURE % ""}
        [providers.bedrock]
        [models."azure/prod"]
        base_model = "o3-mini"
        [models."bedrock/arn:x"]
        base_model = "us.amazon.nova-pro-v1:0"
    """
    known = catalog(config)
    for alias, base in (
        ("azure/prod", "azure/o3-mini"),
        ("bedrock/arn:x", "bedrock/us.amazon.nova-pro-v1:0"),
    ):
        assert known.target(alias).profile == known.target(base).profile
        assert known.card(alias).input_per_million == known.card(base).input_per_million > 0
    assert "temperature" in known.target("azure/prod").profile.lacks
