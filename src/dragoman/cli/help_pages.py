"""Help that is laid out beforehand, as importing the parser takes longer than help should.

`python -m dragoman.cli.help_pages` writes help.txt again. A test checks that it is current.
"""

import os

PAGES_FILE = os.path.join(os.path.dirname(__file__), "help.txt")
_MARK = "#### dragoman"


def asked_for(arguments: list[str]) -> str | None:
    """The page, if the arguments are a command's name and a help flag. The parser handles all else."""
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    if arguments and arguments[-1] not in ("--help", "-h"):
        return None
    with open(PAGES_FILE, encoding="ascii") as file:
        return file.read().partition(_heading(arguments[:-1]))[2].partition(_MARK)[0]


def _heading(words: list[str]) -> str:
    return " ".join([_MARK, *words]) + "\n"


def lay_out() -> str:
    from cyclopts import App
    from rich.console import Console

    from dragoman.cli.commands import app

    def pages(command: App, words: list[str]) -> str:
        console = Console(width=80, color_system=None)
        with console.capture() as capture:
            app.help_print(words, console=console)
        page = "".join(f"{line.rstrip()}\n" for line in capture.get().rstrip().splitlines())
        inner = (pages(command[name], [*words, name]) for name in command if not name.startswith("-"))
        return _heading(words) + page + "".join(inner)

    return pages(app, [])


if __name__ == "__main__":
    text = lay_out()
    with open(PAGES_FILE, "w", encoding="ascii", newline="\n") as output:
        output.write(text)
