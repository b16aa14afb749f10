"""Sends one workload through one gateway in one pair of dialects, and checks all that comes back."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp

from benchmarks.checks import check_reply
from benchmarks.dialects import CLIENTS, PROVIDERS, Pair
from benchmarks.errors import MALFORMED, BenchmarkError, WrongMessage
from benchmarks.gateways.process import Gateway
from benchmarks.mock_provider import MockProvider
from benchmarks.scripts import Script
from benchmarks.workloads import Workload


def client_session() -> aiohttp.ClientSession:
    # Some servers close a connection after five idle seconds, which would race with its reuse.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=120))


class Traffic:
    def __init__(
        self,
        mock: MockProvider,
        gateway: Gateway,
        pair: Pair,
        workload: Workload,
        script: Script | None = None,
    ) -> None:
        self._mock = mock
        self._workload = workload
        self._script = script or Script(PROVIDERS[pair.provider], workload)
        self._dialect = CLIENTS[pair.client]
        model = gateway.models[pair.provider]
        self._url = gateway.origin + self._dialect.path(model, workload.request.stream)
        self._headers = self._dialect.headers(gateway.key)
        self._body = self._dialect.write_request(workload.request, model)
        self._last_whole_reply: bytes | None = None
        self._sent = 0

    async def run(self, session: aiohttp.ClientSession, seconds: float) -> int:
        """Keeps each of the workload's clients busy for at least one request, and counts the answers."""
        sent_before = self._sent
        deadline = time.monotonic() + seconds

        async def keep_asking() -> None:
            await self.finish(await self.start(session))
            while time.monotonic() < deadline:
                await self.finish(await self.start(session))

        # Let every client end before failing, so that none is still calling when the script changes.
        clients = [keep_asking() for _ in range(self._workload.concurrency)]
        for outcome in await asyncio.gather(*clients, return_exceptions=True):
            if outcome is not None:
                raise outcome
        if self._script.calls != self._sent:
            raise WrongMessage(f"{self._sent} requests made {self._script.calls} provider calls")
        return self._sent - sent_before

    async def start(self, session: aiohttp.ClientSession) -> aiohttp.ClientResponse:
        """Sends a request, and returns once its reply has begun."""
        self._mock.script = self._script
        self._sent += 1
        with _transport_errors():
            response = await session.post(
                self._url, data=self._body, headers=self._headers, allow_redirects=False
            )
            if response.status != 200:
                body = await response.read()
                raise self._script.fault or WrongMessage(f"status {response.status}: {body[:300]!r}")
        return response

    async def finish(self, response: aiohttp.ClientResponse) -> None:
        with _transport_errors():
            body = await response.read()
        if self._script.fault:
            raise self._script.fault
        if body == self._last_whole_reply:
            return
        read = self._dialect.read_stream if self._workload.request.stream else self._dialect.read_reply
        try:
            check_reply(read(body), self._workload.answer)
        except MALFORMED as error:
            raise WrongMessage(f"malformed reply ({error!r:.200}), ending {body[-300:]!r}") from error
        self._last_whole_reply = body


@contextmanager
def _transport_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise BenchmarkError(f"the request failed: {error!r}") from error
