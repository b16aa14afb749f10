"""`dragoman check` and `models`."""

import json

from tests.support.gateway import command
from tests.support.provider import whole

KEYS = {"good": "key-that-works", "bad": "key-that-is-wrong"}


def test_check_says_what_is_wrong_with_each_provider_and_spends_nothing(tmp_path, provider, closed_port):
    def answer(seen):
        if KEYS["good"] not in seen.headers["authorization"]:
            return whole({"error": {"message": f"\x1b[2J{KEYS['bad']} is revoked"}}, 403)
        return whole({"data": [{"id": "big"}]})

    provider.answer(answer)
    (tmp_path / "c.toml").write_text(f"""
        providers.lab.dialect = "openai-chat"
        providers.lab.base_url = "{provider.url}/v1"
        providers.lab.api_keys = {list(KEYS.values())}
        providers.down = {{dialect = "gemini", base_url = "http://127.0.0.1:{closed_port}"}}
        routes.smart = ["lab/big", "lab/bog"]
    """)

    result = command(tmp_path, "check", "--config", "c.toml")

    lines = " ".join(result.stdout.split())
    assert result.returncode == 3 and {seen.path for seen in provider.seen} == {"/v1/models"}
    for expected in (
        "ok lab (key 1) answered",
        "warning lab (key 1) does not list bog",
        "failed lab (key 2) \\x1b[2J[redacted] is revoked hint: check providers.lab.api_key",
        "failed down could not be reached: nothing accepts connections there",
        "hint: check providers.down.base_url",
    ):
        assert expected in lines


def test_a_gateway_and_its_config_list_the_same_models(tmp_path, gateway, remote):
    served = json.loads(command(tmp_path, "models", "--json", **remote).stdout)
    words = ("--provider", "openai-chat", "--config", gateway.home / "config.toml")
    filed = json.loads(command(tmp_path, "models", "--json", *words).stdout)

    rows = {row["name"]: row for row in filed}
    assert all(row in served for row in filed) and len(served) > 100 > len(filed)
    assert rows["sturdy"]["route"] == ["down/m", "openai-chat/priced"]
    assert (rows["alias-*"]["input_per_million"], rows["alias-*"]["output_per_million"]) == (1, 4)
    assert rows["openai-chat/blind"]["input_per_million"] is None
