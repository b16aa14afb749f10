"""The command line's entry."""

import gc
import sys


def main() -> None:
    from dragoman.cli.help_pages import asked_for

    if page := asked_for(sys.argv[1:]):
        print(page, end="")
        return
    # Most of a short command is imports, which leave no garbage for the collector to find.
    gc.set_threshold(100_000)
    from dragoman.cli.dispatch import dispatch

    try:
        dispatch()
    finally:
        gc.freeze()  # Or it would go through every module again as the process ends.
