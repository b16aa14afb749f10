"""Tables in the docs that the code makes."""

import json
import re

from tests.support.gateway import ROOT, command


def test_the_feature_table_is_what_the_command_prints(tmp_path):
    page = (ROOT / "docs/translation.md").read_text(encoding="utf-8")
    table = re.search(r"(?s)<!-- dragoman features -->\n(.*?)<!-- end -->", page)[1]
    assert table == command(tmp_path, "features").stdout


def test_translate_shows_the_request_and_its_losses_or_the_refusal(tmp_path):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "seed": 1, "n": 2}
    arguments = ("translate", "--from", "openai-chat", "--to", "anthropic", "-")
    shown = json.loads(command(tmp_path, *arguments, stdin=json.dumps(body)).stdout)
    assert (shown["path"], shown["dropped"], shown["emulated"]) == ("/v1/messages", ["seed"], ["n"])
    assert shown["body"]["messages"][0]["content"][0]["text"] == "Hi"
    refused = command(tmp_path, *arguments, stdin=json.dumps(body | {"logprobs": True}))
    assert refused.returncode == 1 and "does not support logprobs" in json.loads(refused.stdout)["refused"]
