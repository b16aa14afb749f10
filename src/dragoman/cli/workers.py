"""Running several workers as child processes, and replacing one that dies."""

import asyncio
import contextlib
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from dragoman.cli.terminal import CommandError
from dragoman.server import running

# Is given its slot, and what to call once it serves.
Work = Callable[[int, Callable[[], None]], None]

_RESTART_SECONDS = 1
_logger = logging.getLogger("dragoman")


def stop_signals() -> tuple[asyncio.Event, asyncio.Event]:
    """One event that says to drain, and one that says to stop at once."""
    hurry = asyncio.Event()
    if not (parent := multiprocessing.parent_process()):
        return running.stop_signal(hurry), hurry
    # Only the first process counts signals: a service manager may send the same one to every process.
    stopped, loop = running.stop_signal(), asyncio.get_running_loop()

    def stop_now() -> None:
        loop.remove_reader(parent.sentinel)
        stopped.set()
        hurry.set()

    loop.add_signal_handler(signal.SIGUSR1, stop_now)
    loop.add_reader(parent.sentinel, stop_now)  # Killing the first process leaves no worker behind.
    return stopped, hurry


class Supervisor:
    """It has no threads and no event loop, so it can fork at any time."""

    def __init__(self, count: int, work: Work) -> None:
        if not hasattr(os, "fork"):
            raise CommandError("--workers: this system runs only one; start several nodes on PostgreSQL")
        self._count = count
        self._work = work
        self._context = multiprocessing.get_context("fork")
        self._children: dict[int, BaseProcess] = {}
        self._stopping = False
        self._woken, self._wake = os.pipe()

    def run(self, on_ready: Callable[[], None], on_stop: Callable[[], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._pass_on)
        try:
            # The first migrates the database and takes in what an earlier start left.
            for slots in ([0], range(1, self._count)):
                for report in [self._start(slot) for slot in slots if not self._stopping]:
                    if (problem := _outcome(report)) and not self._stopping:
                        raise CommandError(problem)
            if not self._stopping:
                on_ready()
            self._keep_replacing()
        finally:
            if not self._stopping:
                self._pass_on(signal.SIGTERM, None)
            on_stop()
            for child in self._children.values():
                child.join()

    def _keep_replacing(self) -> None:
        while not self._stopping:
            wait([self._woken, *(child.sentinel for child in self._children.values())])
            for slot, child in list(self._children.items()):
                if not self._stopping and not child.is_alive():
                    _logger.error("Worker %d ended with code %s, and is started again", slot, child.exitcode)
                    if problem := _outcome(self._start(slot)):
                        _logger.error("%s", problem)
                        time.sleep(_RESTART_SECONDS)

    def _pass_on(self, number: int, _: object) -> None:
        if number != signal.SIGHUP:
            number, self._stopping = signal.SIGUSR1 if self._stopping else number, True
            os.write(self._wake, b".")
        for child in self._children.values():
            if child.pid and child.is_alive():
                os.kill(child.pid, number)

    def _start(self, slot: int) -> Connection:
        reports, report = self._context.Pipe(duplex=False)
        with report:
            child = self._context.Process(target=self._be_worker, args=(slot, report))
            child.start()
        self._children[slot] = child
        if self._stopping:  # The signal came during the fork.
            child.terminate()
        return reports

    def _be_worker(self, slot: int, report: Connection) -> None:
        os.setpgid(0, 0)  # Ctrl-C then reaches it once, through the first process.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        try:
            self._work(slot, lambda: report.send(""))
        except CommandError as error:
            with contextlib.suppress(OSError):
                report.send(str(error))


def _outcome(reports: Connection) -> str:
    """Empty once the worker serves."""
    with reports:
        try:
            return str(reports.recv())
        except EOFError:
            return "a worker ended before it was ready"
