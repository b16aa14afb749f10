"""The CPU time and memory of a process and all its descendants."""

import time
from contextlib import suppress

import psutil

from benchmarks.errors import BenchmarkError


def cpu_seconds(pid: int) -> float:
    total = 0.0
    for process in _tree(pid):
        with suppress(psutil.NoSuchProcess, OSError):  # It has just ended, and its parent will count it.
            times = process.cpu_times()
            total += time.clock_gettime(_cpu_clock(process.pid)) + times.children_user + times.children_system
    return total


def resident_bytes(pid: int) -> int:
    total = 0
    for process in _tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def _tree(pid: int) -> list[psutil.Process]:
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess as error:
        raise BenchmarkError(f"process {pid} has gone") from error


def _cpu_clock(pid: int) -> int:
    """Linux's clock_getcpuclockid(3): all threads, past and present, in nanoseconds, not 10 ms ticks."""
    return (~pid << 3) | 2
