"""What a signal does to calls that are open."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.support import needs_fork
from tests.operations.support import config_for, refuses
from tests.support.accounts import admin
from tests.support.dialects import CLIENTS, ask, says
from tests.support.gateway import Gateway
from tests.support.provider import whole
from tests.support.waiting import eventually

MODEL = "openai-chat/m"
BACKGROUND = {"model": MODEL, "input": "Hello", "background": True}

pytestmark = needs_fork


def test_open_work_finishes_and_what_outlasts_the_deadline_is_cut_and_billed(tmp_path, provider):
    config = config_for(provider, "drain_seconds = 2\ndrain_delay_seconds = 0.5")
    with Gateway(tmp_path, config) as gateway, ThreadPoolExecutor(16) as pool:
        assert [gateway.get(path).status for path in ("/ready", "/merge/ready")] == [200, 200]
        provider.answer(says("Hi", 60, " there"))
        cut = [pool.submit(ask, gateway, client, MODEL, True) for client in CLIENTS]
        eventually(lambda: len(provider.seen) == len(CLIENTS))
        slow = whole({})
        slow.chunks.insert(0, 60)
        provider.answer(slow)
        unanswered = pool.submit(ask, gateway, "anthropic", MODEL)
        eventually(lambda: provider.seen)
        provider.answer(says("Hi", 1, " there"))
        finished = pool.submit(ask, gateway, "gemini", MODEL, True)
        eventually(lambda: provider.seen)
        kept = http.client.HTTPConnection("127.0.0.1", gateway.port)
        kept.connect()

        gateway.process.terminate()

        eventually(lambda: refuses(gateway.port))
        kept.request("GET", "/ready")
        reply = kept.getresponse()
        assert (reply.status, reply.headers["Connection"]) == (503, "close")
        reply.close()
        assert finished.result().outcome.text == "Hi there" and not finished.result().outcome.error
        for each in cut:
            assert each.result().outcome.error and "The gateway is stopping" in each.result().text
        assert (unanswered.result().status, unanswered.result().json["type"]) == (503, "error")
        assert gateway.process.wait(30) == 0
    with Gateway(tmp_path, config_for(provider)) as gateway:
        calls = admin(gateway, "GET", "/logs")["data"]
    assert sorted(call["status"] for call in calls) == [200] + [503] * 6
    assert all(call["cost_usd"] > 0 for call in calls)


def test_background_turns_and_images_finish_without_their_clients(tmp_path, provider):
    image = whole({"created": 1, "data": [{"b64_json": "iVBORw0KGgo="}]})
    image.chunks.insert(0, 1.5)
    turn = whole(json.dumps({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}))
    turn.chunks.insert(0, 1)
    provider.answer(lambda seen: image if "images" in seen.path else turn)
    with Gateway(tmp_path, config_for(provider)) as gateway:
        id = gateway.post("/v1/responses", BACKGROUND).json["id"]
        client = gateway.open("POST", "/v1/images/generations", {"model": MODEL, "prompt": "A cat"})
        eventually(lambda: len(provider.seen) == 2)
        client.close()
    with Gateway(tmp_path, config_for(provider)) as gateway:
        assert gateway.get(f"/v1/responses/{id}").json["status"] == "completed"
        assert len(admin(gateway, "GET", "/logs")["data"]) == 2
    assert not any(seen.hung_up.is_set() for seen in provider.seen)


@pytest.mark.parametrize("workers", [1, 2])
def test_the_port_closes_at_the_first_signal_and_calls_at_the_second(tmp_path, provider, workers):
    provider.answer(says("Hi", 60, " there"))
    with Gateway(tmp_path, config_for(provider), workers=workers) as gateway, ThreadPoolExecutor() as pool:
        reply = pool.submit(ask, gateway, "openai-chat", MODEL, True)
        eventually(lambda: provider.seen)
        gateway.process.terminate()
        eventually(lambda: all(refuses(gateway.port) for _ in range(20)))
        assert not reply.done()
        gateway.process.terminate()
        assert "The gateway is stopping" in reply.result().text
        assert gateway.process.wait(30) == 0
