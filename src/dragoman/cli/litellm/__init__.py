"""`dragoman import-litellm`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import tomli_w

from dragoman.catalog.presets import presets
from dragoman.cli.litellm.conversion import convert
from dragoman.cli.litellm.deployments import Table
from dragoman.cli.terminal import PARTLY_DONE, harmless, warn


def _implied_keys(providers: Table) -> Iterator[str]:
    for name, table in providers.items():
        preset = presets().providers.get(table.get("preset", name))
        if preset and not preset.cloud and "api_key" not in table:
            yield from preset.key_variables[:1]


def run_import(file: Path, strict: bool) -> int:
    config, notes = convert(file)
    # In a TOML string, an escape means the same as the character that would drive a terminal.
    text = re.sub(
        r"[^\n -~]",
        lambda found: found[0] if harmless(found[0]) == found[0] else f"\\u{ord(found[0]):04x}",
        tomli_w.dumps(config),
    )
    variables = sorted({*re.findall(r"\$\{(\w+)}", text), *_implied_keys(config.get("providers", {}))})
    heading = "# Converted from a LiteLLM config. Try it with `dragoman check --config FILE`.\n"
    if variables:
        heading += f"# It needs these environment variables: {', '.join(variables)}\n"
    sys.stdout.buffer.write(f"{heading}\n{text}".encode())
    sys.stdout.flush()
    for note in notes:
        warn(note)
    return PARTLY_DONE if strict and notes else 0
