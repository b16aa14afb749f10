"""`dragoman serve` and `dragoman ask`."""

import json
import re
import shutil
import stat
import subprocess

import pytest

from tests.support.dialects import provider_config, says
from tests.support.gateway import Gateway, command, environment


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_printed_request_works_when_pasted_and_the_key_is_shown_once(tmp_path):
    def paste(gateway):
        line = re.search(r"curl .*", gateway.output)[0]
        reply = subprocess.run(line, shell=True, env=environment(tmp_path), capture_output=True, check=True)
        assert json.loads(reply.stdout)["candidates"][0]["content"]["parts"][0]["text"]

    with Gateway(tmp_path, admin_key=None) as first:
        paste(first)
        key_file = first.data_dir / "admin.key"
        assert key_file.read_text().strip() in first.output
        assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    with Gateway(tmp_path, admin_key=None) as second:
        paste(second)
        assert key_file.read_text().strip() not in second.output


def test_ask_answers_with_no_server_or_config(tmp_path):
    result = command(tmp_path, "ask", "What is the capital of France?")
    assert result.returncode == 0 and "Paris" in result.stdout


def test_a_models_text_cannot_drive_the_terminal(tmp_path, provider):
    provider.answer(says("a\x1b[2Jb"))
    (tmp_path / "c.toml").write_text(provider_config(provider.url))
    result = command(tmp_path, "ask", "-", "--model", "gemini/m", "--config", "c.toml", stdin="Hi")
    assert result.stdout == "a\\x1b[2Jb\n"


def test_mistakes_end_with_one_line_and_no_traceback(tmp_path, gateway):
    (tmp_path / "typo.toml").write_text("[server]\nmax_body = 1")
    for arguments, cause in [
        (["serve", "--config", "typo.toml"], "server.max_body: unknown setting; did you mean max_body_mb?"),
        (["serve", "--config", "missing.toml"], "missing.toml: cannot be read"),
        (["serve", "--port", gateway.port], "Address already in use"),
        (["ask", "Hi", "--model", "nothing"], "No model is named 'nothing'"),
    ]:
        result = command(tmp_path, *arguments)
        assert result.returncode == 1 and cause in result.stderr and result.stderr.count("\n") == 1
