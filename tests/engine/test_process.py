"""The child's life: started once, private, restarted, never left behind."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from dragoman.core.errors import Fault, GatewayError
from dragoman.providers.engine import Engine
from tests.engine.support import EMBEDDING_MODEL, MODELS_DIR, Hub, children, embedder, poster

GATEWAY = """
import asyncio, pathlib, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
from dragoman.providers.engine import Engine

async def main():
    await Engine(sys.argv[1], embedding=True, models_dir=pathlib.Path(sys.argv[2])).endpoint()
    print(*sys.modules, flush=True)
    await asyncio.Event().wait()

try:
    asyncio.run(main())
except KeyboardInterrupt:
    pass
"""

pytestmark = pytest.mark.usefixtures("small_gguf")


def start_gateway(source: str = EMBEDDING_MODEL, models_dir: Path = MODELS_DIR) -> psutil.Popen:
    command = [sys.executable, "-c", GATEWAY, source, str(models_dir)]
    return psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def ends_soon(process: psutil.Process) -> bool:
    for _ in range(100):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    process.kill()
    return False


def test_concurrent_callers_share_one_child_even_if_the_first_gives_up():
    async def scenario():
        before = children()
        async with embedder() as engine:
            first, *others = [asyncio.create_task(engine.endpoint()) for _ in range(5)]
            await asyncio.sleep(0.01)
            assert first.cancel()
            assert len(set(await asyncio.gather(*others))) == 1
            assert len(children() - before) == 1
        assert children() == before

    asyncio.run(scenario())


def test_a_child_that_died_is_replaced():
    async def scenario():
        before = children()
        async with embedder() as engine:
            old = await engine.endpoint()
            (children() - before).pop().kill()
            async with asyncio.timeout(20):
                while (new := await engine.endpoint()) == old:
                    await asyncio.sleep(0.01)
            assert (await poster(new)("/v1/embeddings", {"input": "hello"}))["data"]

    asyncio.run(scenario())


def test_the_child_is_private_and_holds_no_provider_key(monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy")

    async def scenario():
        before = children()
        async with embedder() as engine:
            endpoint = await engine.endpoint()
            (child,) = children() - before
            assert {socket.laddr.ip for socket in child.net_connections()} == {"127.0.0.1"}
            assert "OPENAI_API_KEY" not in child.environ()
            assert endpoint.api_key not in f"{child.cmdline()} {child.environ()}"
            with pytest.raises(GatewayError, match="401"):
                await poster(replace(endpoint, api_key="wrong"))("/v1/embeddings", {"input": "hello"})

    asyncio.run(scenario())


@pytest.mark.parametrize(("asked", "given"), [(None, 512), (300, 300), (4096, 512)])
def test_the_window_can_be_narrowed_but_not_widened(asked: int | None, given: int):
    async def scenario():
        engine = Engine(EMBEDDING_MODEL, embedding=True, models_dir=MODELS_DIR, context_window=asked)
        try:
            endpoint = await engine.endpoint()
            reply = await poster(endpoint)("/v1/embeddings", {"input": "word " * (given - 2)})
            assert endpoint.context_window == reply["usage"]["prompt_tokens"] == given
        finally:
            await engine.close()

    asyncio.run(scenario())


def test_closing_during_a_download_ends_the_child_and_fails_the_caller(hub: Hub, tmp_path: Path):
    hub.files = {"model.gguf": b"never sent"}
    hub.may_send.clear()

    async def scenario():
        before = children()
        async with embedder("lab/model", tmp_path) as engine:
            caller = asyncio.create_task(engine.endpoint())
            assert await asyncio.to_thread(hub.download_started.wait, 20)
        assert children() == before
        with pytest.raises(GatewayError, match="shutting down") as raised:
            await caller
        assert raised.value.fault is Fault.UNAVAILABLE

    asyncio.run(scenario())


def test_a_killed_gateway_leaves_no_child_and_had_loaded_nothing_heavy():
    with start_gateway() as gateway:
        modules = set(gateway.stdout.readline().split())
        (child,) = gateway.children()
        gateway.kill()
        assert ends_soon(child)
    assert not modules & {"numpy", "gguf", "huggingface_hub", "xllamacpp", "rich"}


def test_a_gateway_killed_during_a_download_leaves_no_child_and_can_try_again(
    small_gguf: bytes, hub: Hub, tmp_path: Path
):
    hub.files = {"model.gguf": small_gguf}
    hub.may_send.clear()
    with start_gateway("lab/model", tmp_path) as gateway:
        started = hub.download_started.wait(20)
        (child,) = gateway.children()
        gateway.kill()
        assert started and ends_soon(child)

    hub.may_send.set()
    with start_gateway("lab/model", tmp_path) as gateway:
        served = gateway.stdout.readline()
        gateway.kill()
    assert served


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_nothing_reaches_the_terminal_from_start_to_ctrl_c():
    with start_gateway() as gateway:
        gateway.stdout.readline()
        (child,) = gateway.children()
        os.killpg(gateway.pid, signal.SIGINT)
        assert ends_soon(child)
        assert gateway.stderr.read() == ""
