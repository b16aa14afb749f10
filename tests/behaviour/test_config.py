"""The config file, and which providers the environment switches on."""

import pytest

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config, ConfigError
from dragoman.catalog.config_file import load_config, parse_config
from dragoman.catalog.presets import presets
from dragoman.core.errors import GatewayError

LAB = '[providers.lab]\ndialect = "openai-chat"\nbase_url = "http://127.0.0.1:9/v1"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[provider.lab]", "provider: unknown setting; did you mean providers?"),
        (LAB + 'apikey = "x"', "providers.lab.apikey: unknown setting; did you mean api_key?"),
        (
            LAB.replace("openai-chat", "openai-chta"),
            "providers.lab.dialect: unknown dialect 'openai-chta'; did",
        ),
        (
            LAB + 'api_key = "${NOT_SET}"',
            "providers.lab.api_key: the environment variable NOT_SET is not set",
        ),
        (LAB + '[models."lab/a"]\ninput_per_million = "free"', 'models."lab/a".input_per_million: expected'),
        (LAB + '[models."lab/a"]\nlacks = ["images"]', "unknown feature 'images'; did you mean image?"),
        (LAB + '[routes]\nsmart = ["lap/a"]', "routes.smart: unknown provider 'lap'; did you mean lab?"),
        ('[routes]\na = ["b"]\nb = ["a"]', "leads back to itself"),
        (
            '[providers.lab]\ndialect = "gemini"\nbase_url = "lab:80"',
            "providers.lab.base_url: expected an address",
        ),
        ("[routes", "is not valid TOML"),
    ],
)
def test_a_mistake_names_its_setting(text, message):
    with pytest.raises(ConfigError) as raised:
        Catalog(parse_config(text, {}), {})
    assert message in str(raised.value)


def test_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes(b"\xef\xbb\xbf\r\n" + LAB.replace("\n", "\r\n").encode())
    assert load_config(path, {}) == parse_config(LAB, {})


def test_a_key_variable_switches_its_provider_on_unless_the_key_is_ours():
    catalog = Catalog(Config(), {"GROQ_API_KEY": "k", "GEMINI_API_KEY": "dg_ours"})
    assert sorted(catalog.providers) == ["groq", "local"]
    with pytest.raises(GatewayError, match="set GEMINI_API_KEY"):
        catalog.resolve("gemini/gemini-2.5-flash")


def test_a_bare_name_finds_the_one_provider_that_serves_it():
    catalog = Catalog(Config(), {"OPENAI_API_KEY": "k", "GEMINI_API_KEY": "k"})
    assert catalog.resolve("gpt-4o").targets[0].name == "openai/gpt-4o"
    assert catalog.resolve("gemini-2.5-flash").targets[0].name == "gemini/gemini-2.5-flash"


def test_every_listed_model_of_every_preset_has_a_profile():
    environment = {
        variable: "k" for preset in presets().providers.values() for variable in preset.key_variables
    }
    providers = {card.provider for card in Catalog(Config(), environment).cards}
    assert {"openai", "gemini", "groq", "mistral", "deepseek", "xai", "openrouter", "together"} <= providers
