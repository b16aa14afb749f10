"""Gemini CLI, Codex CLI and Claude Code read a file and edit it, through each provider dialect."""

import json
import re

import pytest

from tests.agents.launch import Launcher, needs_agents
from tests.support.model import DIALECTS, MODELS
from tests.support.model.script import Call, Say, Think, fresh
from tests.support.model.serving import model_gateway, scripted

pytestmark = needs_agents

DONE = "The note is edited ✅"


@pytest.fixture(params=[*DIALECTS, "new-claude"])
def dialect(request):
    return request.param


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    with model_gateway(tmp_path_factory.mktemp("agents"), running_provider) as gateway:
        yield gateway


def patch(path, old, new):
    return f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"


def read(tools, path):
    if "read_file" in tools:
        return Call("read_file", {"file_path": path})
    if "Read" in tools:
        return Call("Read", {"file_path": path})
    command = {"cmd": f"cat {path}"}
    if "exec" in tools:
        return Call("exec", {"input": f"text(await tools.exec_command({json.dumps(command)}));"})
    return Call("exec_command", command)


def edit(tools, path, old, new):
    change = {"file_path": path, "old_string": old, "new_string": new}
    if "replace" in tools:
        return Call("replace", {**change, "instruction": "Swap the word."})
    if "Edit" in tools:
        return Call("Edit", {**change, "replace_all": False})
    if "exec" in tools:
        return Call("exec", {"input": f"text(await tools.apply_patch({json.dumps(patch(path, old, new))}));"})
    if "apply_patch" in tools:
        return Call("apply_patch", {"input": patch(path, old, new)})
    return Call("exec_command", {"cmd": f"apply_patch <<'END'\n{patch(path, old, new)}END"})


# Codex picks its tools by the model's name. `offered` tells the formats apart.
@pytest.mark.parametrize(
    ("agent", "name", "offered"),
    [
        ("gemini", None, "replace"),
        ("codex", "gpt-6.3-astra", "exec"),
        ("codex", "gpt-5.5", "apply_patch"),
        ("codex", None, "exec_command"),
        ("claude", "opus", "Edit"),
        ("claude", None, "Edit"),
    ],
)
def test_an_agent_reads_and_edits(gateway, provider, closed_port, tmp_path, dialect, agent, name, offered):
    home, project = tmp_path / "home", tmp_path / "project"
    home.mkdir()
    project.mkdir()
    note, wish, wanted = project / "note.txt", project / "wish.txt", fresh("blå-")
    note.write_text(f"first line\n{fresh('rød-')}\n", encoding="utf-8")
    wish.write_text(f"{wanted}\n", encoding="utf-8")

    def script(prompt):
        """It learns both words from the tools' results."""
        results = prompt.values("result")
        if not results:
            return [
                Think("Read both."),
                Say("Reading."),
                *(read(prompt.tools, str(each)) for each in (note, wish)),
            ]
        if len(results) == 2:
            old, new = (
                re.search(f"{colour}-[0-9a-f]{{24}}|$", "".join(results))[0] for colour in ("rød", "blå")
            )
            return [Think("Swap them."), edit(prompt.tools, str(note), old, new)]
        return [Think("That worked."), Say(DONE)]

    launcher = Launcher(home, project, gateway, closed_port)
    with scripted(provider, script) as model:
        printed = launcher.run(agent, MODELS[dialect], name, "Put the word from wish.txt in note.txt.")

    prompt = model.requests[-1][2]
    assert note.read_text(encoding="utf-8") == f"first line\n{wanted}\n", prompt.values("result")
    assert DONE in printed and len(model.requests) == 3 and offered in prompt.tools
    assert model.unstable_prefix() is None
