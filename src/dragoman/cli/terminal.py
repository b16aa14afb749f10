"""Writing to a terminal, and stopping with a message."""

import re
import sys
from typing import NoReturn

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class CommandError(Exception):
    """Ends the command with its message and no traceback."""


def harmless(text: str) -> str:
    """Text from models and clients must not be able to drive the terminal."""
    return _CONTROL.sub(
        lambda found: "" if found[0] == "\r" else found[0].encode("unicode_escape").decode(), text
    )


def warn(message: str) -> None:
    print(f"dragoman: {harmless(message)}", file=sys.stderr)


def fail(message: str) -> NoReturn:
    warn(message)
    sys.exit(1)
