"""Running the server in this process."""

import asyncio
import contextlib
import ctypes
import gc
import platform
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def tune_process() -> None:
    if platform.libc_ver()[0] == "glibc":
        # By default glibc maps each large buffer afresh, and page faults then cost more than the copying.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
    gc.freeze()
    gc.set_threshold(10_000)


def release_memory() -> None:
    """The tuning above would keep the memory of the worst moment for good."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def raise_descriptor_limit() -> None:
    if sys.platform != "win32":
        import resource

        # Each stream holds two sockets, and the usual soft limit is 1,024 or less.
        with contextlib.suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            wanted = 2**16 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def on_hangup(action: Callable[[], None]) -> None:
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, action)


def stop_signal(hurry: asyncio.Event | None = None) -> asyncio.Event:
    """The first signal sets what is returned, and the second sets `hurry`."""
    stopped = asyncio.Event()

    def note() -> None:
        (hurry if hurry and stopped.is_set() else stopped).set()

    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):  # On Windows, Ctrl-C cancels the main task.
            asyncio.get_running_loop().add_signal_handler(number, note)
    return stopped
