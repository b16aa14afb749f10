"""Writing to a terminal, and stopping with a message."""

import re
import sys

FAILED, WRONG_USAGE, PARTLY_DONE, INTERRUPTED = 1, 2, 3, 130

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class CommandError(Exception):
    """Ends the command with its message and no traceback."""

    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def harmless(text: str) -> str:
    """Text from models and clients must not be able to drive the terminal."""
    return _CONTROL.sub(
        lambda found: "" if found[0] == "\r" else found[0].encode("unicode_escape").decode(), text
    )


def one_line(text: str) -> str:
    """So that a name with a line break cannot pass for a line of ours."""
    return " ".join(harmless(text).split())


def warn(message: str) -> None:
    print(f"dragoman: {one_line(message)}", file=sys.stderr)
