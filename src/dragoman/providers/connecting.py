"""Opening connections to providers, so that a burst of calls overwhelms neither them nor the gateway."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

_AT_ONCE = 500  # To one host. More would overflow a usual server's queue.


@dataclass
class _Host:
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))
    connected_at: float = 0


@dataclass
class _Attempt:
    host: _Host
    limit: float
    began_at: float
    queued: bool = True


class Connector(aiohttp.TCPConnector):
    """Its clock is moved by `age`, so a loop that runs late is not taken for a provider that is down."""

    def __init__(self) -> None:
        super().__init__(limit=0)
        self._clock = 0.0
        self._hosts: defaultdict[object, _Host] = defaultdict(_Host)
        self._attempts: dict[asyncio.Timeout, _Attempt] = {}

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        """The limit is `timeout.total`, which aiohttp's connector does not read."""
        host = self._hosts[req.connection_key]
        async with asyncio.timeout(None) as deadline:
            attempt = self._attempts[deadline] = _Attempt(host, timeout.total or 0, self._clock)
            try:
                async with host.turns:
                    attempt.queued, attempt.began_at = False, max(attempt.began_at, host.connected_at)
                    protocol = await super()._create_connection(req, traces, timeout)
                    host.connected_at = self._clock
                    return protocol
            finally:
                del self._attempts[deadline]

    def age(self, seconds: float) -> None:
        """An attempt waits for its turn for as long as others are getting through."""
        for deadline, attempt in self._attempts.items():
            since = max(attempt.began_at, attempt.host.connected_at) if attempt.queued else attempt.began_at
            if self._clock - since >= attempt.limit and not deadline.expired():
                deadline.reschedule(0)
        self._clock += seconds
