"""What a case is, and what it works with: one gateway, the mock behind it, and fresh inputs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import aiohttp
import msgspec

from benchmarks import content
from benchmarks.dialects import CLIENTS
from benchmarks.errors import MALFORMED, WrongMessage
from benchmarks.gateways.dragoman import ADMIN_KEY
from benchmarks.gateways.process import Gateway
from benchmarks.mock_provider import MockProvider
from benchmarks.scripts import json_response

Operation = Callable[[], Awaitable[object]]
Prepare = Callable[["Rig"], Awaitable[Operation]]

ADMIN = "admin"
random = Random()


@dataclass(frozen=True)
class Case:
    """`prepare` is not timed. What it returns does one operation, on new input, and checks the reply."""

    feature: str
    interface: str
    size: int  # The usual one.
    unit: str
    prepare: Prepare
    peer: tuple[str, Prepare] | None = None  # A peer that has the feature, and the nearest that it can do.
    most: int = 10**6  # Operations in a sample, where each adds to the size.
    command: bool = False  # Timed by the clock on the wall, beside an empty Python program.

    def __str__(self) -> str:
        return f"{self.feature}: {self.interface}"


@dataclass
class Moved:
    """The bytes of one request and its reply, and of the provider calls that came before the reply."""

    sent: int
    received: int
    calls: list[tuple[int, int]]


class Provider(MockProvider):
    def __init__(self) -> None:
        super().__init__()
        self.respond: Callable[[str, bytes], bytes] | None = None  # From a path and body, a whole response.
        self.calls: list[tuple[int, int]] = []
        self.fault: Exception | None = None

    async def _answer(self, method: str, path: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        if path.startswith("/bare/"):
            writer.write(json_response("200 OK", bytes(int(path.removeprefix("/bare/")))))
        elif method == "POST" and self.respond:
            try:
                response = self.respond(path, body)
            except (WrongMessage, *MALFORMED) as fault:
                self.fault, response = fault, json_response("400 Bad Request", b"{}")
            self.calls.append((len(body), len(response)))
            writer.write(response)
        else:
            await super()._answer(method, path, body, writer)


@dataclass
class Rig:
    gateway: Gateway
    provider: Provider
    session: aiohttp.ClientSession
    scale: int
    data_dir: Path = Path()
    size: int = 0  # The running case's, at this scale.
    moved: list[Moved] = field(default_factory=list)

    async def send(
        self, client: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> bytes:
        """A GET, or with a body a POST, with a dialect's headers or the admin's."""
        usual = (
            CLIENTS["merge"].headers(ADMIN_KEY)
            if client == ADMIN
            else CLIENTS[client].headers(self.gateway.key)
        )
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        async with self.session.request(
            "GET" if data is None else "POST",
            self.gateway.origin + path,
            data=data,
            headers=usual | (headers or {}),
            allow_redirects=False,
        ) as response:
            received = await response.read()
        fault, self.provider.fault = self.provider.fault, None
        calls, self.provider.calls = self.provider.calls, []
        expect(fault is None, f"the provider was sent something wrong: {fault!r:.300}")
        expect(response.status < 300, f"status {response.status} from {path}: {received[:300]!r}")
        self.moved.append(Moved(len(data or b""), len(received), calls))
        return received

    async def json(
        self, client: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Any:
        return msgspec.json.decode(await self.send(client, path, body, headers))


def expect(right: object, problem: str) -> None:
    if not right:
        raise WrongMessage(problem)


def nonce() -> str:
    return random.randbytes(8).hex()


def text(length: int) -> str:
    """Prose that has never been sent before, quick to make at any length."""
    corpus = _corpus()
    start = random.randrange(len(corpus) // 2)
    piece = corpus[start : start + min(length, len(corpus) // 2)]
    return f"{nonce()} {piece * (length // len(piece) + 1)}"[: length - 1] + "."


@cache
def _corpus() -> str:
    return content.prose(random, 100_000)
