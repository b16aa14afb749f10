"""The gateway's side of the engine: starts the child, and starts it again if it dies."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from asyncio.subprocess import PIPE, Process
from pathlib import Path

import msgspec

from dragoman.core.errors import Fault, GatewayError
from dragoman.providers.engine.protocol import Endpoint, Failure, Launch

# The child parses downloaded files and clients' prompts, so it is given no provider's key.
_INHERITED_PREFIXES = ("HF_", "LC_", "OMP_", "GGML_", "CUDA_")
_INHERITED_NAMES = {
    *("PATH", "HOME", "LANG", "TERM", "TMPDIR", "XDG_CACHE_HOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("SYSTEMROOT", "WINDIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"),
}

# Outside the terminal's process group, Ctrl-C reaches only the gateway, which can then finish its requests.
if sys.platform == "win32":
    _OWN_GROUP_FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _OWN_GROUP_FLAGS = 0

_EXIT_GRACE_SECONDS = 1.0


class Engine:
    """One model, served by a child process started on first use."""

    def __init__(
        self, source: str, *, embedding: bool, models_dir: Path, context_window: int | None = None
    ) -> None:
        self._launch = Launch(source, embedding, str(models_dir), context_window)
        self._running: tuple[Process, Endpoint] | None = None
        self._starting: asyncio.Task[Endpoint | Failure] | None = None
        self._closed = False

    async def endpoint(self) -> Endpoint:
        """Where the model is served. The first call may have to wait for a download."""
        if self._running:
            child, endpoint = self._running
            if child.returncode is None:
                return endpoint
        if self._closed:
            raise self._unavailable("the gateway is shutting down")
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._start())
        starting = self._starting
        # Unlike awaiting the task, this leaves it running when the caller is cancelled.
        await asyncio.wait([starting])
        if starting.cancelled():
            raise self._unavailable("the gateway is shutting down")
        outcome = starting.result()
        if isinstance(outcome, Failure):
            raise self._unavailable(outcome.reason)
        return outcome

    async def close(self) -> None:
        """Stop the child for good, even in the middle of a download."""
        self._closed = True
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        await self._stop_running()

    async def _start(self) -> Endpoint | Failure:
        await self._stop_running()
        try:
            child = await _spawn()
        except OSError as error:
            return Failure(f"its process could not be started: {error}")
        try:
            outcome = await _handshake(child, self._launch)
            if isinstance(outcome, Endpoint):
                self._running = child, outcome
            return outcome
        finally:
            if self._running is None:
                await _stop(child)

    async def _stop_running(self) -> None:
        running, self._running = self._running, None
        if running:
            await _stop(running[0])

    def _unavailable(self, reason: str) -> GatewayError:
        return GatewayError(
            Fault.UNAVAILABLE, f"The embedded model {self._launch.source} is unavailable: {reason}"
        )


async def _spawn() -> Process:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.upper() in _INHERITED_NAMES or name.startswith(_INHERITED_PREFIXES)
    }
    # -P keeps the working directory off the child's import path.
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "dragoman.providers.engine.child"),
        stdin=PIPE,
        stdout=PIPE,
        # Threads that spin while they wait make the engine several times slower on a busy machine.
        env={"OMP_WAIT_POLICY": "passive", **environment},
        start_new_session=True,
        creationflags=_OWN_GROUP_FLAGS,
    )


async def _handshake(child: Process, launch: Launch) -> Endpoint | Failure:
    assert child.stdin and child.stdout
    child.stdin.write(msgspec.json.encode(launch) + b"\n")
    if answer := await child.stdout.readline():
        outcome: Endpoint | Failure = msgspec.json.decode(answer, type=Endpoint | Failure)
        return outcome
    status = await child.wait()
    if status == -signal.SIGILL:
        return Failure("this processor lacks instructions that llama.cpp was built for (AVX2 on x86-64)")
    ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    return Failure(f"its process {ending} while starting")


async def _stop(child: Process) -> None:
    assert child.stdin
    child.stdin.close()
    try:
        await asyncio.wait_for(child.wait(), _EXIT_GRACE_SECONDS)
    except TimeoutError:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.wait()
