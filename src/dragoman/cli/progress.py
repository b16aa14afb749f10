"""Progress on standard error: a bar in a terminal, and an occasional line anywhere else."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from dragoman.cli.terminal import warn

_LINE_SECONDS = 5

Show = Callable[[int, int, int], None]  # Is given how many are done, of how many, and how many failed.


def progress() -> contextlib.AbstractContextManager[Show]:
    return _bar() if sys.stderr.isatty() else _lines()


@contextlib.contextmanager
def _bar() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, "{task.description}", console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, failed: bar.update(
            task, completed=done, total=total, description=f"{failed:,} failed" if failed else ""
        )


@contextlib.contextmanager
def _lines() -> Iterator[Show]:
    shown, due = -1, 0.0

    def show(done: int, total: int, failed: int) -> None:
        nonlocal shown, due
        if done != shown and (done == total or time.monotonic() >= due):
            warn(f"{done:,}/{total:,} done" + (f", {failed:,} failed" if failed else ""))
            shown, due = done, time.monotonic() + _LINE_SECONDS

    yield show
