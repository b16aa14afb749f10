"""How much one worker has taken on, and whether it can take more."""

import contextlib
import os
import sys
from pathlib import Path

from dragoman.catalog.config import ServerConfig
from dragoman.core.errors import Fault, GatewayError

_SPARE_DESCRIPTORS = 128  # For the database, files, and connections that are only told to come back.
_MEMORY_PER_BODY_BYTE = 8  # A body is held several times over: as sent, as read and as translated.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BURST_SECONDS = 10.0  # The loop may run late for this long before calls are turned away.


def overloaded(cause: str) -> GatewayError:
    message = f"The gateway is overloaded: {cause}. Try again shortly."
    return GatewayError(Fault.UNAVAILABLE, message, code="overloaded", retry_after=1)


def stopping() -> GatewayError:
    return GatewayError(Fault.UNAVAILABLE, "The gateway is stopping", retry_after=1)


class Load:
    def __init__(self, config: ServerConfig, workers: int) -> None:
        self.calls = 0
        self.connections = 0
        self.body_bytes = 0
        self.draining = False
        self.cutting = False  # The drain is over, and a cancelled call is not its client's doing.
        self._workers = workers
        self._lagging = False
        self._late_for = 0.0
        self.configure(config)

    def configure(self, config: ServerConfig) -> None:
        descriptors, memory = _allowances(self._workers)
        self.config = config
        self.descriptors = descriptors - min(_SPARE_DESCRIPTORS, descriptors // 3)
        self._most_calls = config.max_calls or descriptors
        self._most_body_bytes = (config.max_bodies_mb or 0) << 20 or memory // _MEMORY_PER_BODY_BYTE

    def excess(self) -> str | None:
        """Why one more call cannot be taken. A call needs a socket to its provider, besides its client's."""
        if self.calls >= self._most_calls or self.calls + self.connections >= self.descriptors:
            return "it has too many calls open"
        return "it is short of CPU" if self._lagging else None

    def check_room(self, more: int, own: int) -> None:
        """A body that is alone always has room, or it could never be sent."""
        if self.body_bytes + more > self._most_body_bytes and self.body_bytes > own:
            raise overloaded("it holds too many large requests")

    def note_lag(self, lag: float, interval: float) -> None:
        """One long pause counts for little: the process may only have been suspended."""
        late = lag > self.config.max_lag_seconds
        change = min(lag + interval, _BURST_SECONDS / 4) if late else -interval
        self._late_for = min(max(self._late_for + change, 0), 2 * _BURST_SECONDS)
        self._lagging = late and self._late_for >= _BURST_SECONDS


def _allowances(workers: int) -> tuple[int, int]:
    """One worker's descriptors, and its bytes of memory."""
    if sys.platform == "win32":
        return 2**16, 2**33
    import resource

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            memory = min(memory, int(Path(path).read_text()))
    descriptors, space = (
        sys.maxsize if (limit := resource.getrlimit(kind)[0]) == resource.RLIM_INFINITY else limit
        for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_AS)
    )
    return descriptors, min(memory // workers, space)
