"""`dragoman batch`."""

import json
import signal
from pathlib import Path

import pytest

from dragoman.cli.batch import run_batch
from dragoman.cli.options import Common
from dragoman.cli.terminal import CommandError
from tests.support.dialects import provider_config, says
from tests.support.gateway import command
from tests.support.provider import Answer
from tests.support.waiting import eventually


def chat(text):
    return {"model": "gemini/m", "max_tokens": 9, "messages": [{"role": "user", "content": text}]}


LINES = {
    "gemini": lambda name: {"key": name, "request": {"contents": [{"parts": [{"text": name}]}]}},
    "openai": lambda name: {
        "custom_id": name,
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": chat(name),
    },
    "anthropic": lambda name: {"custom_id": name, "params": chat(name)},
}
MODEL = {"gemini": ["--model", "gemini/m"], "openai": [], "anthropic": []}


def write(folder, form, count, *more):
    lines = [json.dumps(line) for line in (*(LINES[form](f"r{at}") for at in range(count)), *more)]
    (folder / "in.jsonl").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")


def results(folder):
    lines = map(json.loads, (folder / "in.results.jsonl").read_text().splitlines())
    return [line.get("key") or line["custom_id"] for line in lines]


def slowly(seconds):
    def answer(seen):
        reply = says("Hi")(seen)
        return Answer([seconds, *reply.chunks], headers=reply.headers)

    return answer


@pytest.mark.parametrize("form", LINES)
def test_each_form_runs_and_a_failure_shows_in_the_exit_code(tmp_path, remote, provider, form):
    bad = {name: {} if isinstance(value, dict) else value for name, value in LINES[form]("bad").items()}
    write(tmp_path, form, 2, bad | ({"params": {"model": "gemini/m"}} if "params" in bad else {}))

    result = command(tmp_path, "batch", "in.jsonl", *MODEL[form], **remote)

    assert result.returncode == 3 and "2 succeeded, 1 failed" in result.stdout, result.stderr
    assert results(tmp_path) == ["r0", "r1", "bad"] and "3/3" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "in.results.jsonl"]


@pytest.mark.parametrize("form", ["openai", "anthropic"])
def test_the_chosen_model_replaces_that_of_each_line(tmp_path, remote, provider, form):
    write(tmp_path, form, 2)
    result = command(tmp_path, "batch", "in.jsonl", "--model", "openai-chat/other", **remote)
    assert result.returncode == 0 and provider.body["model"] == "other", result.stderr


def test_a_folder_is_no_input():
    with pytest.raises(CommandError, match="not a regular file"):
        run_batch(Path(), None, None, None, Common(), overwrite=False, cancel=False)


@pytest.mark.parametrize("form", LINES)
def test_a_crash_before_the_batch_was_noted_does_not_make_a_second(tmp_path, start, remote, provider, form):
    write(tmp_path, form, 2)
    provider.answer(slowly(0.5))
    process, note = start("batch", "in.jsonl", *MODEL[form], **remote), tmp_path / "in.results.jsonl.resume"
    eventually(lambda: provider.seen, 60)
    process.kill()
    process.wait()
    note.write_text(json.dumps(json.loads(note.read_text()) | {"batch": None}))

    assert command(tmp_path, "batch", "in.jsonl", *MODEL[form], **remote).returncode == 0
    assert results(tmp_path) == ["r0", "r1"] and len(provider.seen) == 2


def test_cancelling_saves_what_there_is_and_a_changed_input_is_refused(tmp_path, start, remote, provider):
    write(tmp_path, "openai", 2)
    provider.answer(says("Hi"), slowly(60))
    process = start("batch", "in.jsonl", **remote)
    eventually(lambda: len(provider.seen) == 2, 60)
    process.kill()
    process.wait()
    write(tmp_path, "openai", 3)

    assert "has another input" in command(tmp_path, "batch", "in.jsonl", **remote).stderr
    assert "1 succeeded, 1 failed" in command(tmp_path, "batch", "in.jsonl", "--cancel", **remote).stdout
    assert sorted(results(tmp_path)) == ["r0", "r1"]


def test_with_no_gateway_an_interrupted_batch_waits_and_pays_once(tmp_path, start, provider):
    write(tmp_path, "openai", 6)
    (tmp_path / "c.toml").write_text(provider_config(provider.url) + "[batches]\nconcurrency = 2")
    provider.answer(slowly(1.8))  # Longer than a gateway that stops would wait.
    arguments = ("batch", "in.jsonl", "--config", "c.toml")
    process = start(*arguments)
    eventually(lambda: len(provider.seen) == 2, 60)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130 and len(provider.seen) == 2

    provider.answer(says("Hi"))
    # A command that has no providers, or others, must leave the rest alone.
    assert json.loads(command(tmp_path, "usage", "--json").stdout)["requests"] == 2
    (tmp_path / "other.jsonl").write_text((tmp_path / "in.jsonl").read_text().replace("gemini/", "lab/"))
    (tmp_path / "other.toml").write_text(
        f'[providers.lab]\ndialect = "openai-chat"\nbase_url = "{provider.url}"'
    )
    assert command(tmp_path, "batch", "other.jsonl", "--config", "other.toml").returncode == 0
    provider.answer(says("Hi"))
    assert command(tmp_path, *arguments).returncode == 0
    assert results(tmp_path) == [f"r{at}" for at in range(6)] and len(provider.seen) == 4
    assert "add --overwrite" in command(tmp_path, *arguments).stderr
