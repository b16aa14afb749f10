"""Every example in README.md and docs/*.md runs against a real gateway.

- A `python` block runs as a script, and must exit with 0.
- A `sh`, `bash` or `shell` block that calls `curl`, or starts with `dragoman`, runs in bash.
  An HTTP error status fails it.
- A `toml` block is a whole config, from which a gateway must start. Each `${VARIABLE}` gets a dummy value.

Scripts find the key in `DRAGOMAN_ADMIN_KEY`, and `http://127.0.0.1:8400` is replaced by the address of a
gateway that has no config. A page's blocks run in order, each in a process of its own.

A comment on the line before a block changes this:

    <!-- not run: the reason -->        The block is not runnable, and is left out.
    <!-- fails with: some text -->      The script must fail, and print that text.
"""

import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from tests.support.gateway import ROOT, Gateway, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCUMENTED_ORIGIN = "http://127.0.0.1:8400"
_BLOCK = re.compile(
    r"(?:<!-- (?P<mark>not run|fails with): (?P<note>[^\n]+) -->\n+)?"
    r"^ *```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
_STRICT_CURL = 'curl() { command curl --silent --show-error --fail-with-body "$@"; }\n'
_DRAGOMAN = f'dragoman() {{ "{sys.executable}" -m dragoman "$@"; }}\n'


@dataclass
class Example:
    language: str
    code: str
    failure: str | None


def examples(*languages):
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for block in _BLOCK.finditer(text):
            language, code = block["language"], textwrap.dedent(block["code"])
            if language in ("sh", "bash", "shell") and re.search(r"\bcurl\b|\Adragoman (?!serve)", code):
                language = "curl"
            if language in languages and block["mark"] != "not run":
                line = text.count("\n", 0, block.start("code"))
                yield pytest.param(Example(language, code, block["note"]), id=f"{page.name}:{line}")


@pytest.fixture(scope="module")
def plain_gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("examples")) as gateway:
        yield gateway


@pytest.mark.parametrize("example", list(examples("python", "curl")))
def test_a_script_does_what_the_page_says(plain_gateway, tmp_path, example):
    code = example.code.replace(DOCUMENTED_ORIGIN, plain_gateway.url)
    if example.language == "python":
        command = [sys.executable, "-c", code]
    else:
        command = ["bash", "-euo", "pipefail", "-c", _STRICT_CURL + _DRAGOMAN + code]
    variables = environment(tmp_path, DRAGOMAN_ADMIN_KEY=plain_gateway.key, DRAGOMAN_URL=plain_gateway.url)

    result = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, timeout=900)

    output = result.stdout + result.stderr
    if example.failure:
        assert result.returncode != 0 and example.failure in output, output
    else:
        assert result.returncode == 0, output


@pytest.mark.parametrize("example", list(examples("toml")))
def test_a_config_starts_a_gateway(tmp_path, example):
    variables = dict.fromkeys(re.findall(r"\$\{(\w+)}", example.code), "dummy-value")
    with Gateway(tmp_path, example.code, **variables) as gateway:
        assert "default" in [model["id"] for model in gateway.get("/v1/models").json["data"]]


@pytest.mark.parametrize("language", ["python", "curl", "toml"])
def test_examples_are_found(language):
    assert list(examples(language))


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert set(re.findall(r"\]\(docs/([\w-]+\.md)", readme)) == {page.name for page in PAGES[1:]}


def test_the_tour_of_geminis_objects_runs_on_the_embedded_models(plain_gateway, tmp_path):
    variables = environment(tmp_path, DRAGOMAN_ADMIN_KEY=plain_gateway.key, DRAGOMAN_URL=plain_gateway.url)
    command = [sys.executable, ROOT / "examples/gemini_objects.py"]

    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=900)

    assert result.returncode == 0, result.stderr
    for expected in ("1874", "Embedded 1000 texts in 384 dimensions", "Ada Voss", "Sources: history;"):
        assert expected in result.stdout
