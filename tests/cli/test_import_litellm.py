"""`dragoman import-litellm`."""

from pathlib import Path

import pytest

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config_file import parse_config
from dragoman.cli.litellm.conversion import convert
from dragoman.cli.terminal import CommandError
from tests.support.gateway import command

SAMPLE = Path(__file__).with_name("litellm.yaml")
VARIABLES = dict.fromkeys(["AZURE_KEY", "CLAUDE_KEY", "OPENAI_API_KEY", "GROQ_API_KEY"], "dummy")


def converted(tmp_path, text, encoding="utf-8"):
    (tmp_path / "c.yaml").write_text(text, encoding=encoding)
    return convert(tmp_path / "c.yaml")


def test_the_printed_config_routes_as_litellm_would_and_the_rest_is_listed(tmp_path):
    result = command(tmp_path, "import-litellm", SAMPLE, "--strict")
    environment = VARIABLES | {"LAB_API_BASE": "http://lab/v1"}
    catalog = Catalog(parse_config(result.stdout, environment), environment)

    route = catalog.resolve("gpt-4o")
    assert [each.provider.name for each in route.targets] == ["azure", "openai", "anthropic", "bedrock"]
    assert route.weights == (300, 100, 0, 0) and route.targets[0].provider.config.api_version == "2024-10-21"
    assert catalog.resolve("gpt-4").targets[0].provider.base_url == "http://gpu:11434/v1"
    assert catalog.resolve("fast/any").targets[0].provider.preset_name == "groq"
    [lab], card = catalog.resolve("café").targets, catalog.card("café")
    assert (lab.model, lab.provider.api_key, lab.profile.context_window) == ("meta/llama", "lab-key", 8192)
    assert (card.input_per_million, card.output_per_million) == (0.1, 0.3) and "image" in lab.profile.lacks
    for left in (
        "temperature",
        "aws_secret_access_key",
        "replicate",
        "success_callback",
        "master_key",
        "rpm",
    ):
        assert left in result.stderr
    assert result.returncode == 3 and "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same(tmp_path, encoding):
    text = SAMPLE.read_text(encoding="utf-8").replace("\n", "\r\n")
    assert converted(tmp_path, text, encoding) == convert(SAMPLE)


def test_includes_are_followed_once_and_repeated_keys_are_reported(tmp_path):
    (tmp_path / "more.yaml").write_text(
        "include: [c.yaml]\nmodel_list: [{model_name: b, litellm_params: {model: xai/b}}]"
    )
    config, notes = converted(
        tmp_path,
        "include: [more.yaml]\nmodel_list: [{model_name: a, litellm_params: {model: x, model: xai/a}}]",
    )
    assert config["routes"] == {"a": ["xai/a"], "b": ["xai/b"]}
    assert len(notes) == 1 and "line 2: model is set again" in notes[0]


def test_groups_named_like_models_may_fall_back_on_each_other(tmp_path):
    entries = ", ".join(f"{{model_name: xai/{name}, litellm_params: {{model: xai/{name}}}}}" for name in "ab")
    fallbacks = "litellm_settings: {fallbacks: [{xai/a: [xai/b]}, {xai/b: [xai/a]}]}"
    config, notes = converted(tmp_path, f"model_list: [{entries}]\n{fallbacks}")
    assert (config["routes"]["xai/b"], notes) == (["xai-2/b", "xai-2/a"], [])


def test_a_wildcard_shares_its_provider_and_serves_fallbacks_and_aliases(tmp_path):
    config, notes = converted(
        tmp_path,
        """
        model_list:
          - {model_name: xai/*, litellm_params: {model: xai/*}}
          - {model_name: a, litellm_params: {model: xai/a, api_key: os.environ/XAI_API_KEY}}
        router_settings: {fallbacks: [{a: [xai/b]}], model_group_alias: {c: xai/c}}
        litellm_settings: {json_logs: true}
        """,
    )
    assert config["providers"] == {"xai": {"api_key": "${XAI_API_KEY}"}}
    assert config["routes"] == {"a": ["xai/a", "xai/b"], "c": ["xai/c"]}
    assert (config["telemetry"], notes) == ({"log_format": "json"}, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a LiteLLM config"),
        ("a: 1", "no model_list"),
        ("a: 1\n\tkey: secret", "line 2: not valid YAML"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(CommandError, match=cause):
        converted(tmp_path, text)
