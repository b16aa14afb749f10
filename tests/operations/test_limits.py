"""Overload, slow clients and huge input."""

import gzip
import json
import resource
import socket
import sys

import psutil
import pytest

from dragoman.catalog.config import ServerConfig
from dragoman.core.errors import GatewayError
from dragoman.server.bodies import MOST_VALUES, check_values
from dragoman.server.load import Load
from tests.operations.support import config_for
from tests.support.dialects import CLIENTS, addressed, ask, chat_chunk, hello, says
from tests.support.gateway import ADMIN_KEY, Gateway
from tests.support.provider import stream
from tests.support.waiting import eventually

MODEL = "openai-chat/m"
SETTINGS = """
max_calls = 3
max_body_mb = 16
max_bodies_mb = 1
header_timeout = 0.5
body_timeout = 1
send_timeout = 0.5
idle_timeout = 2
"""
HEAD = f"POST /v1/messages HTTP/1.1\r\nHost: x\r\nx-api-key: {ADMIN_KEY}\r\nContent-Length: 500\r\n\r\n"
HEALTH = "GET /health HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    with Gateway(
        tmp_path_factory.mktemp("limits"), config_for(running_provider, SETTINGS), workers=1
    ) as gateway:
        running_provider.answer(says("Hi"))
        assert ask(gateway, "openai-chat", MODEL).status == 200
        if sys.platform == "linux":
            process = psutil.Process(gateway.process.pid)
            process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + 300 * 2**20,) * 2)
        yield gateway


def open_stream(gateway, text="Hello"):
    return gateway.open("POST", *addressed("openai-chat", MODEL, hello("openai-chat", text), True))


def test_calls_beyond_the_limit_are_shed_in_their_dialect(gateway, provider):
    provider.answer(says("Hi", 60))
    held = [open_stream(gateway) for _ in range(3)]
    eventually(lambda: len(provider.seen) == 3)
    for client in CLIENTS:
        reply = ask(gateway, client, MODEL)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1") and reply.outcome.error
    assert [gateway.get(path).status for path in ("/health", "/ready", "/admin/keys", "/metrics")] == [
        200
    ] * 4
    for each in held:
        each.close()
    provider.answer(says("Hi"))
    eventually(lambda: ask(gateway, "gemini", MODEL).status == 200)


def test_large_bodies_share_their_room_and_small_ones_need_none(gateway, provider):
    provider.answer(stream(60), says("Hi"))
    held = open_stream(gateway, "x" * 2**21)
    eventually(lambda: provider.seen)
    large = addressed("gemini", MODEL, hello("gemini", "x" * 2**16))
    assert gateway.post(*large).json["error"]["status"] == "UNAVAILABLE"
    assert ask(gateway, "gemini", MODEL).status == 200
    held.close()
    eventually(lambda: gateway.post(*large).status == 200)


def test_only_lasting_lag_sheds_calls():
    load = Load(ServerConfig(), workers=1)
    load.note_lag(3600, 0.5)
    assert load.excess() is None
    for _ in range(5):
        load.note_lag(2, 0.5)
    assert load.excess() == "it is short of CPU"
    load.note_lag(0, 0.5)
    assert load.excess() is None


def test_slow_clients_are_hung_up_on(gateway, provider):
    provider.answer(stream(*[chat_chunk(content="x" * 2**16)] * 400, 60))
    stalled, clients = open_stream(gateway), []
    for sent in ("", HEAD[:30], HEAD + "{", HEALTH):
        clients.append(socket.create_connection(("127.0.0.1", gateway.port), 30))
        clients[-1].sendall(sent.encode())
    heard = []
    for client in clients:
        with client, client.makefile("rb") as file:
            heard.append(file.read())
    assert [each[9:12] for each in heard] == [b"", b"", b"408", b"200"]
    assert json.loads(heard[2].partition(b"\r\n\r\n")[2])["type"] == "error"
    assert provider.seen[0].hung_up.wait(30)
    stalled.close()


@pytest.fixture(scope="module")
def hostile():
    return [
        (b" " * (17 * 2**20), {}, 413),
        (gzip.compress(b" " * 2**24) * 60, {"Content-Encoding": "gzip"}, 413),
        (b'{"x": [' + b"{}," * 5_000_000 + b"{}]}", {}, 413),
        (b'{"x": ' + b"[" * 2**20, {}, 400),
        (gzip.compress(b'{"x":' * 2**20), {"Content-Encoding": "gzip"}, 400),
    ]


@pytest.mark.parametrize("client", CLIENTS)
def test_huge_and_deep_bodies_are_refused_under_a_memory_cap(gateway, provider, hostile, client):
    path, _ = addressed(client, MODEL, {})
    for body, headers, status in hostile:
        reply = gateway.post(path, body, headers)
        assert reply.status in ((400, 422) if status == 400 else (status,)), reply.text
    assert not provider.seen and ask(gateway, client, MODEL).status == 200


@pytest.mark.parametrize("shift", range(4))
def test_commas_in_text_are_not_values(shift):
    text = json.dumps(["x" * shift + '\\",' * 300_000 + "," * MOST_VALUES]).encode()
    check_values(text)
    with pytest.raises(GatewayError, match="JSON values"):
        check_values(text + b"," * MOST_VALUES)
