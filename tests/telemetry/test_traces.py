import json
import re
from dataclasses import dataclass

import openai
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from dragoman.catalog.config import TelemetryConfig
from dragoman.telemetry.settings import trace_settings
from tests.support import batches
from tests.support.accounts import admin, new_key, unique
from tests.support.dialects import PROVIDER_KEY, ask, says
from tests.support.gateway import Gateway
from tests.support.provider import Answer, MockProvider, whole
from tests.support.waiting import eventually

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PROMPT, ANSWER = "a private question", "a private answer"
QUESTION = [{"role": "user", "content": PROMPT}]


@dataclass
class Received:
    span: Span
    facts: dict
    service: str


def plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return [plain(each) for each in held.values] if value.HasField("array_value") else held


def as_dict(attributes):
    return {each.key: plain(each.value) for each in attributes}


class Collector(MockProvider):
    def spans(self):
        return [
            Received(span, as_dict(span.attributes), as_dict(batch.resource.attributes)["service.name"])
            for seen in list(self.seen)
            for batch in ExportTraceServiceRequest.FromString(seen.raw).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]

    def call(self, **wanted):
        """A call's span, then those under it."""
        facts = {f"dragoman.{name}": value for name, value in wanted.items()}
        top = eventually(
            lambda: next((each for each in self.spans() if facts.items() <= each.facts.items()), None)
        )
        return [top, *(each for each in self.spans() if each.span.parent_span_id == top.span.span_id)]

    def of(self, response):
        return self.call(request_id=response.headers["x-request-id"])


@pytest.fixture(scope="module")
def running_collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def collector(running_collector):
    running_collector.answer(Answer([b""]))
    return running_collector


@pytest.fixture(scope="module")
def gateway(models, running_collector, tmp_path_factory):
    """Traces are set up by the standard variables alone."""
    with Gateway(
        tmp_path_factory.mktemp("traces"),
        f'{models}\n[safety]\nmodel = "openai-chat/r"\n[telemetry]\nlog_format = "json"\nlog_calls = true',
        OTEL_EXPORTER_OTLP_ENDPOINT=running_collector.url,
        OTEL_EXPORTER_OTLP_HEADERS="x-team=one,a malformed collector secret",
        OTEL_SERVICE_NAME="edge",
        OTEL_BSP_SCHEDULE_DELAY="10",
    ) as gateway:
        yield gateway


def test_a_call_joins_its_clients_trace_and_passes_it_on(gateway, provider, collector):
    provider.answer(says(ANSWER))
    context = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "vendor=1"}
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=gateway.key, default_headers=context) as client:
        reply = client.chat.completions.with_raw_response.create(
            model="sturdy", messages=QUESTION, temperature=0.5
        )
    server, failed, answered = collector.of(reply)
    assert {each.span.trace_id.hex() for each in (server, failed, answered)} == {TRACE}
    assert (server.span.kind, server.span.parent_span_id.hex()) == (Span.SPAN_KIND_SERVER, PARENT)
    assert (server.service, server.facts["http.response.status_code"]) == ("edge", 200)
    assert (failed.span.status.code, failed.facts["error.type"]) == (Status.STATUS_CODE_ERROR, "503")
    assert "gen_ai.usage.input_tokens" not in failed.facts
    assert (answered.span.name, answered.span.kind) == ("chat backup", Span.SPAN_KIND_CLIENT)
    assert (
        answered.facts.items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai-chat",
            "gen_ai.request.model": "backup",
            "gen_ai.request.temperature": 0.5,
            "gen_ai.response.id": "c1",
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.usage.input_tokens": 10,
            "gen_ai.usage.output_tokens": 5,
            "server.address": "127.0.0.1",
        }.items()
    )
    times = [
        server.span.start_time_unix_nano,
        failed.span.start_time_unix_nano,
        answered.span.start_time_unix_nano,
        answered.span.end_time_unix_nano,
        server.span.end_time_unix_nano,
    ]
    assert times == sorted(times)
    sent = provider.seen[-1].headers
    assert (sent["traceparent"], sent["tracestate"]) == (
        f"00-{TRACE}-{answered.span.span_id.hex()}-01",
        "vendor=1",
    )
    assert (collector.seen[0].path, collector.seen[0].headers["x-team"]) == ("/v1/traces", "one")

    [line] = [json.loads(each) for each in gateway.output.splitlines() if TRACE in each]
    assert line.items() >= {"id": reply.headers["x-request-id"], "key": "admin", "status": 200}.items()
    assert (line["model"], line["input_tokens"], line["attempts"]) == ("openai-chat/backup", 10, 2)


@pytest.mark.parametrize("client", ["openai-chat", "openai-responses", "anthropic", "gemini"])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_is_described_alike_relayed_or_translated(gateway, provider, collector, client, streamed):
    def facts(client, model):
        return collector.of(ask(gateway, client, model, streamed))[1].facts

    relayed, translated = facts(client, f"{client}/m"), facts("merge", f"{client}/m")
    assert (relayed.get("gen_ai.response.time_to_first_chunk", 0) > 0) == streamed
    assert (
        relayed.get("gen_ai.request.stream", False) == streamed and relayed["gen_ai.usage.output_tokens"] == 5
    )
    for name in ("id", "model", "finish_reasons"):
        assert relayed.get(f"gen_ai.response.{name}") == translated.get(f"gen_ai.response.{name}")


def test_no_content_or_secret_leaves_by_default(gateway, provider, collector):
    provider.answer(says(ANSWER), whole({"error": {"message": f"Cannot take {PROMPT}"}}, 400))
    for status in (200, 400):
        path, body = (
            f"/v1beta/models/openai-chat/m:generateContent?key={gateway.key}",
            batches.request(PROMPT),
        )
        response = gateway.post(path, body, {"traceparent": "nonsense", "tracestate": "=="})
        assert response.status == status and len(collector.of(response)) == 2
        assert re.fullmatch(r"00-\w{32}-\w{16}-0[13]", provider.seen[-1].headers["traceparent"])
    everything = gateway.output + str([seen.raw for seen in collector.seen])
    for secret in (PROMPT, ANSWER, gateway.key, PROVIDER_KEY, "collector secret"):
        assert secret not in everything


def test_an_unsampled_trace_is_passed_on_but_not_sent(gateway, provider, collector):
    ask(gateway, "openai-chat", "openai-chat/m", headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
    assert re.fullmatch(rf"00-{TRACE}-\w{{16}}-00", provider.seen[-1].headers["traceparent"])
    collector.of(ask(gateway, "openai-chat", "openai-chat/m"))
    assert TRACE not in {each.span.trace_id.hex() for each in collector.spans()}


def test_batch_items_background_turns_and_embeddings_have_spans(gateway, provider, collector):
    batches.ended(
        gateway, gateway.key, batches.start(gateway, gateway.key, ["a"], model="openai-chat/batched")
    )
    item, attempt = collector.call(requested_model="openai-chat/batched")
    assert (item.span.kind, attempt.span.name) == (Span.SPAN_KIND_INTERNAL, "chat batched")
    later = gateway.post("/v1/responses", {"model": "gemini/later", "input": "Hi", "background": True})
    assert [each.span.name for each in collector.of(later)] == ["POST generate", "generate_content later"]
    provider.answer(whole({"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 3}}))
    _, attempt = collector.of(gateway.post("/v1/embeddings", {"model": "openai-chat/embed", "input": "Hi"}))
    assert (attempt.span.name, attempt.facts["gen_ai.usage.input_tokens"]) == ("embeddings embed", 3)


def test_a_rating_goes_under_the_call_that_needed_it(gateway, provider, collector):
    settings = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_LOW_AND_ABOVE"}]
    _, *children = collector.of(ask(gateway, "gemini", "openai-chat/m", safetySettings=settings))
    assert {each.span.name for each in children} == {"safety", "chat m"}


def test_a_wrong_variable_stops_only_the_traces(tmp_path, collector):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "many"}
    with Gateway(tmp_path, **variables) as gateway:
        assert re.search("Traces are off.*OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", gateway.output)


def test_content_is_sent_when_asked_for_unless_retention_is_zero_and_exit_flushes(
    tmp_path, provider, collector
):
    provider.answer(says(ANSWER))
    config = f"""
        [providers.lab]
        dialect = "openai-chat"
        base_url = "{provider.url}/v1"
        zero_retention = true
        [telemetry]
        otlp_endpoint = "{collector.url}"
        otlp_headers = {{ authorization = "Bearer dummy" }}
        capture_content = true
        propagate = false
    """
    with Gateway(tmp_path, config, OTEL_BSP_SCHEDULE_DELAY="600000") as gateway:
        project = admin(gateway, "POST", "/projects", {"name": unique("p"), "zero_retention": True})
        keys = gateway.key, new_key(gateway, project=project["id"])["key"]
        shown, hidden = (ask(gateway, "openai-chat", "lab/m", key=key, messages=QUESTION) for key in keys)
        assert not collector.seen and "traceparent" not in provider.seen[-1].headers
    attempt = collector.of(shown)[1]
    assert json.loads(attempt.facts["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": PROMPT}]}
    ]
    assert json.loads(attempt.facts["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}], "finish_reason": "stop"}
    ]
    assert hidden.status == 200 and "private" not in str(collector.of(hidden))
    assert (attempt.service, collector.seen[0].headers["authorization"]) == ("dragoman", "Bearer dummy")


def test_a_collector_that_fails_or_hangs_breaks_no_call(gateway, provider, collector):
    collector.answer(whole({}, 400))
    ask(gateway, "openai-chat", "openai-chat/m")
    eventually(lambda: "Spans are being lost" in gateway.output)
    collector.answer(Answer([600]))
    ask(gateway, "openai-chat", "openai-chat/m")
    eventually(lambda: collector.seen)
    assert {ask(gateway, "openai-chat", "openai-chat/m").status for _ in range(20)} == {200}
    gateway.process.terminate()
    assert gateway.process.wait(30) == 0 and gateway.output.count("Spans are being lost") == 1


def test_with_nothing_set_nothing_is_imported_or_passed_on(tmp_path, models, provider):
    with Gateway(tmp_path, models, PYTHONPROFILEIMPORTTIME="1") as gateway:
        response = ask(
            gateway, "openai-chat", "openai-chat/m", headers={"traceparent": f"00-{TRACE}-{PARENT}-01"}
        )
    assert (
        "traceparent" not in provider.seen[-1].headers
        and response.headers["x-request-id"] not in gateway.output
    )
    assert "dragoman.telemetry.observer" in gateway.output
    assert not re.search("opentelemetry|prometheus_client", gateway.output)


@pytest.mark.parametrize(
    ("configured", "variables", "expected"),
    [
        (None, {"SERVICE_NAME": "x"}, None),
        (None, {"EXPORTER_OTLP_ENDPOINT": "http://c/"}, "http://c/v1/traces"),
        (
            None,
            {"EXPORTER_OTLP_ENDPOINT": "http://c", "EXPORTER_OTLP_TRACES_ENDPOINT": "http://d/x"},
            "http://d/x",
        ),
        (None, {"EXPORTER_OTLP_ENDPOINT": "http://c", "TRACES_EXPORTER": "none"}, None),
        (None, {"EXPORTER_OTLP_ENDPOINT": "http://c", "EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        (None, {"EXPORTER_OTLP_ENDPOINT": "c:4318"}, None),
        ("http://e/v1/traces", {"EXPORTER_OTLP_ENDPOINT": "http://c"}, "http://e/v1/traces"),
        ("http://e", {"SDK_DISABLED": "TRUE"}, None),
    ],
)
def test_where_traces_go(configured, variables, expected):
    environment = {f"OTEL_{name}": value for name, value in variables.items()}
    settings = trace_settings(TelemetryConfig(otlp_endpoint=configured), environment)
    assert (settings and settings.otlp_endpoint) == expected
