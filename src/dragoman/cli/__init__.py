"""The command line's entry."""

import sys


def main() -> None:
    from dragoman.cli.help_pages import asked_for

    if page := asked_for(sys.argv[1:]):
        print(page, end="")
        return
    from dragoman.cli.dispatch import dispatch

    dispatch()
