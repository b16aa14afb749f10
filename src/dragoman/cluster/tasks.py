"""Work that goes on beside the calls."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from dragoman.core.errors import internal_error


@contextlib.contextmanager
def background(work: Coroutine[Any, Any, None]) -> Iterator[None]:
    task = asyncio.create_task(work)
    task.add_done_callback(report_crash)
    try:
        yield
    finally:
        task.cancel()


def report_crash(task: "asyncio.Task[Any]") -> None:
    if not task.cancelled() and (error := task.exception()):
        internal_error(error)


def spawn(work: Coroutine[Any, Any, None], among: set["asyncio.Task[None]"]) -> "asyncio.Task[None]":
    """It stays in `among` until it ends, as the loop keeps only a weak reference."""
    among.add(task := asyncio.create_task(work))
    task.add_done_callback(among.discard)
    task.add_done_callback(report_crash)
    return task


async def wind_down(tasks: set["asyncio.Task[None]"], grace: float) -> None:
    if tasks and (late := (await asyncio.wait(set(tasks), timeout=grace))[1]):
        for task in late:
            task.cancel()
        await asyncio.wait(late)


class Carpool:
    """Runs some work once for all who asked before it began, and never twice at a time."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work
        self._next: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()

    async def __call__(self) -> None:
        if self._next is None:
            self._next = asyncio.create_task(self._run())
            # Its callers see a failure, unless all have left.
            self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._next)

    async def _run(self) -> None:
        async with self._turn:
            self._next = None
            await self._work()
