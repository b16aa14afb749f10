"""`dragoman run`, with a script in an agent's place. tests/agents runs the real ones."""

import json
import signal
import sys

import pytest

from tests.support.dialects import provider_config
from tests.support.gateway import command
from tests.support.waiting import eventually

AGENT = """
import json, os, signal, sys, urllib.request
signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
print(json.dumps([sys.argv[1:], dict(os.environ)]), flush=True)
for line in sys.stdin:
    path, body = json.loads(line)
    key = {"Authorization": "Bearer " + os.environ["ANTHROPIC_AUTH_TOKEN"]}
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + path, json.dumps(body).encode(), key)
    print(urllib.request.urlopen(request).headers["x-dragoman-model"], flush=True)
sys.exit(7)
"""
HI = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 5, "model": "claude-haiku-5-5"}


@pytest.fixture
def agent(tmp_path):
    (path := tmp_path / "claude").write_text(f"#!{sys.executable}\n{AGENT}")
    path.chmod(0o755)
    return path


def served(process, path="/v1/messages", body=HI):
    print(json.dumps([path, body]), file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def test_an_agent_gets_one_model_and_a_narrow_key_that_ends_with_it(start, agent, gateway, remote, provider):
    own = {"ANTHROPIC_API_KEY": "mine", "COPY": gateway.key, "EDITOR": "ed"}
    own |= {"DEEPSEEK_API_KEY": "mine", "DRAGOMAN_DATABASE_URL": "mine"}
    process = start(
        "run", "--model", "gemini/m", "--", agent, "--help", "--model", "x", "--", **remote, **own
    )
    arguments, variables = json.loads(process.stdout.readline())
    key = variables["ANTHROPIC_AUTH_TOKEN"]

    assert arguments == ["--help", "--model", "x", "--"] and variables["EDITOR"] == "ed"
    assert not {gateway.key, "mine"} & set(variables.values())
    assert served(process) == "gemini/m"
    contents = {"contents": [{"parts": [{"text": "Hi"}]}]}
    assert served(process, "/v1beta/models/gemini-3-flash-preview:generateContent", contents) == "gemini/m"
    assert gateway.get("/admin/keys", key=key).status == 403
    assert gateway.post("/v1/messages", HI | {"model": "openai/m"}, key=key).status == 403
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 42
    assert gateway.get("/v1/models", key=key).status == 401


def test_a_gateway_that_was_started_lasts_until_its_last_agent_ends(start, agent, tmp_path, provider):
    (tmp_path / "c.toml").write_text(provider_config(provider.url) + '[telemetry]\nmetrics_key = "${OWN}"')
    arguments = ("--data-dir", "data", "--model", "gemini/m", "--", agent)
    first, second = (start("run", "--config", "c.toml", *arguments, OWN="hunter2") for _ in range(2))
    assert first.stdout.readline() and second.stdout.readline()
    # One that is not given the config hides its variables all the same.
    third = start("run", *arguments, OWN="hunter2")
    assert "hunter2" not in third.communicate(timeout=60)[0] and third.returncode == 7

    first.communicate(timeout=60)
    assert first.returncode == 7 and served(second) == "gemini/m"
    second.kill()
    eventually(lambda: not (tmp_path / "data/gateway.url").exists(), 60)


def test_mistakes_stop_before_the_agent_starts(tmp_path, agent, remote):
    for arguments, code, cause in [
        (["--", "vim"], 2, "name one of gemini, codex, claude"),
        (["--", tmp_path / "codex"], 127, "npm install -g @openai/codex"),
        (["--model", "nothing", "--", agent], 1, "No model is named 'nothing'"),
    ]:
        result = command(tmp_path, "run", *arguments, **remote)
        assert (result.returncode, result.stdout) == (code, "") and cause in result.stderr
