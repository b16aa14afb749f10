"""Help, completion, and users' text in tables and CSV."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest

from dragoman.cli import help_pages, output
from dragoman.cli.options import Common
from dragoman.cli.terminal import CommandError
from dragoman.cli.visits import running_gateway
from tests.support.gateway import command


def test_the_help_pages_are_current():
    assert Path(help_pages.PAGES_FILE).read_text() == help_pages.lay_out(), (
        "run python -m dragoman.cli.help_pages"
    )


def test_help_is_also_a_command():
    assert help_pages.asked_for(["help", "batch"]).startswith("Usage: dragoman batch")


def test_check_takes_its_config_without_the_option(tmp_path):
    (tmp_path / "dragoman.toml").write_text("[rotes]")
    assert "did you mean routes" in command(tmp_path, "check", "dragoman.toml").stderr
    assert "dragoman.toml is read only with --config" in command(tmp_path, "check", "--offline").stdout


@pytest.mark.parametrize(
    ("url", "key", "cause"),
    [
        ("127.0.0.1:9", "k", "such as http://"),
        ("http://me:hunter2@127.0.0.1:9", "k", "no password"),
        ("http://127.0.0.1:9", "hunter2\nmore", "line break"),
    ],
)
def test_an_unusable_address_or_key_is_named_and_not_shown(monkeypatch, tmp_path, url, key, cause):
    monkeypatch.setenv("DRAGOMAN_ADMIN_KEY", key)
    with pytest.raises(CommandError, match=cause) as raised:
        running_gateway(Common(url=url, data_dir=tmp_path))
    assert "hunter2" not in str(raised.value)


def test_help_imports_no_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "dragoman", "keys", "create", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("Usage: dragoman keys create") and "--budget" in result.stdout
    assert "cyclopts" not in result.stderr and "rich" not in result.stderr


def test_wrong_usage_is_one_harmless_line(tmp_path):
    result = command(tmp_path, "keys", "list", "--\x1b[2J[bold]\nx")
    assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert "\x1b" not in result.stderr and "[bold]" in result.stderr


def test_bash_completes_commands_and_options(tmp_path):
    ask = 'COMP_WORDS=(dragoman {}); COMP_CWORD={}; _dragoman; echo "${{COMPREPLY[@]}}"\n'
    script = (
        command(tmp_path, "completion", "bash").stdout + ask.format("imp", 1) + ask.format("batch --ov", 2)
    )
    result = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert result.stdout.split() == ["import-litellm", "--overwrite"]


@pytest.mark.parametrize(
    "text", ["=1+1", " @SUM(A1)", "\t-2", "a;=1", "a\n+1", "\r=1", "\x1b]0;x\x07[red]\u202e\ud800"]
)
def test_text_stays_text_in_tables_and_csv(capsys, text):
    rows, columns = [{"name": text, "tags": {"a": text}}], {"name": lambda row: row["name"]}
    output.show(Common(), rows, columns, "")
    table = capsys.readouterr().out.splitlines()
    output.show(Common(csv=True), rows, columns, "")
    printed = capsys.readouterr().out

    assert len(table) == 2 and table[1].isprintable() and "\x1b" not in printed
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(printed), delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
