"""Runs a gateway with an empty environment and a scratch home, and leaves nothing of it behind."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from benchmarks.dialects import Pair
from benchmarks.errors import BenchmarkError
from benchmarks.isolation import gateway_core

_START_TIMEOUT = 120
_STOP_TIMEOUT = 10


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]
    directory: Path


@dataclass(frozen=True)
class Contender:
    name: str
    pairs: list[Pair]
    models: dict[str, str]  # The name by which a client reaches the mock in each provider dialect.
    ready_path: str
    prepare: Callable[[Path, int, str], Launch]  # From a scratch home, a port and the mock's origin.
    client_key: Callable[[str], Awaitable[str]]  # From the running gateway's origin.
    stop_signal: signal.Signals = signal.SIGTERM


@dataclass(frozen=True)
class Gateway:
    name: str
    pairs: list[Pair]
    models: dict[str, str]
    origin: str
    key: str
    pid: int
    ready_seconds: float


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@asynccontextmanager
async def running(contender: Contender, mock_origin: str) -> AsyncIterator[Gateway]:
    with tempfile.TemporaryDirectory(prefix="dragoman-benchmark-") as scratch:
        home, port = Path(scratch), free_port()
        origin, log = f"http://127.0.0.1:{port}", home / "output.log"
        launch = contender.prepare(home, port, mock_origin)
        began = time.perf_counter()
        process = _spawn(launch, home, log)
        try:
            if not await _became_ready(process, origin + contender.ready_path):
                output = log.read_text(errors="replace")[-2000:]
                raise BenchmarkError(f"{contender.name} did not start:\n{output}")
            ready_seconds = time.perf_counter() - began
            key = await contender.client_key(origin)
            yield Gateway(
                contender.name, contender.pairs, contender.models, origin, key, process.pid, ready_seconds
            )
        finally:
            await _stop(process, contender.stop_signal)
            _show_last_traceback(contender.name, log)


def _spawn(launch: Launch, home: Path, log: Path) -> subprocess.Popen[bytes]:
    with log.open("wb") as output, gateway_core():
        return subprocess.Popen(
            launch.command,
            env={"HOME": str(home), **launch.environment},
            cwd=launch.directory,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # A process group of its own, so that one signal reaches all of it.
        )


async def _became_ready(process: subprocess.Popen[bytes], url: str) -> bool:
    deadline = time.monotonic() + _START_TIMEOUT
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as session:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(aiohttp.ClientConnectionError, TimeoutError):
                async with session.get(url, allow_redirects=False) as response:
                    if response.status == 200:
                        return True
            await asyncio.sleep(0.01)
    return False


async def _stop(process: subprocess.Popen[bytes], stop_signal: signal.Signals) -> None:
    deadline = time.monotonic() + _STOP_TIMEOUT
    try:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop_signal)
        while process.poll() is None and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _show_last_traceback(name: str, log: Path) -> None:
    """The log is about to be deleted, and may be all that explains a failed request."""
    _, heading, rest = log.read_text(errors="replace").rpartition("Traceback (most recent call last)")
    if heading:
        print(f"{name} logged:\n{heading}{rest[:4000]}", file=sys.stderr)
