"""Every recorded reply, through every client dialect."""

import re
from dataclasses import replace

import msgspec
import pytest

from dragoman.core.losses import Losses
from dragoman.dialects.common.reader import ReadOptions
from dragoman.gateway.pipeline import PROVIDER_SIDES
from tests.replay.exchanges import body_of, check_all, generations, most, recorded_answer, wire_bytes
from tests.support import anthropic, responses
from tests.support.dialects import CLIENTS, PROVIDERS, TWO_SIDED, ask
from tests.support.outcomes import READERS, frames
from tests.support.shared import needs_shared, recordings
from tests.support.specs import validate

pytestmark = needs_shared


def with_accepted_differences(outcome, client):
    """Each way in which a client's view may differ from the recording, with its reason."""
    # A reply that is whole, with counts, but states no reason: the gateway logs that it inferred one.
    finish = outcome.finish or "stop"
    # Some providers say `stop` after a call. Clients run tools only on the tool finish.
    finish = "tool_calls" if outcome.calls and finish == "stop" else finish
    # These have no finish for tools: a client knows one by its calls, and some providers forget those.
    finish = (
        "stop"
        if client in ("gemini", "openai-responses") and finish == "tool_calls" and not outcome.calls
        else finish
    )
    calls = outcome.calls
    if outcome.usage == (0, 0, 0, 0) and client != "openai-chat":
        # A guardrail's answer uses no tokens, which these dialects cannot tell from no count.
        outcome = replace(outcome, usage=None)
    if client == "anthropic" and (usage := outcome.usage):
        # It has no total, so tokens that a provider lists only in its total do not show.
        outcome = replace(outcome, usage=(*usage[:2], sum(usage[:2]), usage[3]))
    if client not in ("openai-chat", "openai-responses"):
        # These dialects hold arguments as an object, so a call that was cut short cannot be shown.
        calls = [call for call in calls if isinstance(call[1], dict)]
        if calls != outcome.calls and finish == "tool_calls":
            finish = "malformed"
    return replace(outcome, finish=finish, calls=calls)


def check_against_spec(client, response, streamed):
    if client == "openai-responses":
        responses.check_with_specs(response.text)
        responses.check_with_sdk(response.text)
        return
    for frame in frames(response.text):
        if client == "gemini":
            validate("gemini", "GenerateContentResponse", frame)
        elif client == "anthropic":
            # Its description has no block for a generated image, which comes in the form of a request's.
            if frame.get("content_block", {}).get("type") != "image":
                shown = [block for block in frame.get("content", []) if block["type"] != "image"]
                name = "MessageStreamEvent" if streamed else "Message"
                validate("anthropic", name, frame if streamed else {**frame, "content": shown})
        elif client == "openai-chat":
            validate("openai", f"CreateChatCompletion{'Stream' if streamed else ''}Response", frame)
        else:
            assert frame["object"] in (("response.stream", "response.done") if streamed else ("response",))
            if frame["object"] != "response.stream":
                validate("merge", "ResponseResponse", {**frame, "object": "response"})


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("dialect", PROVIDERS)
def test_text_calls_finish_and_usage_arrive_intact(gateway, provider, dialect, client):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        response = ask(gateway, client, f"any-{dialect}/m", exchange["stream"])
        recorded, got = READERS[dialect](body_of(exchange)), response.outcome
        if recorded.finish in ("queued", "in_progress") and client != dialect:
            # A background response, which only a client of its own dialect can ask for and collect.
            assert got.error or got.finish != "stop"
            return
        if recorded.error is not None:
            assert got.error and recorded.error[:100] in got.error, f"{got} hides {recorded.error}"
            return
        if not frames(body_of(exchange)):
            assert "before finishing" in got.error
            return
        expected = with_accepted_differences(recorded, client)
        if expected.finish == "malformed" and client in ("merge", "anthropic"):
            assert "not a JSON object" in got.error
            return
        assert response.status == 200, response.text
        # An Anthropic stream has sent a call's fragments by the time that it is cut short.
        got = with_accepted_differences(got, client) if client in (dialect, "anthropic") else got
        for name in ("error", "finish", "usage", "calls", "text"):
            assert getattr(got, name) == getattr(expected, name), f"{name}: {getattr(got, name)!r:.200}"
        if client != "gemini":  # Gemini shows thoughts only on request.
            assert recorded.thinking in got.thinking, "thinking"
        if client == "anthropic":
            blocks = anthropic.parsed(response.text)["content"]
            assert "".join(block.get("text", "") for block in blocks) == expected.text, "the SDK's text"
        if client != dialect:
            check_against_spec(client, response, exchange["stream"])

    check_all(
        [each for each in generations(dialect) if each["status"] == 200],
        check,
        at_least=200 if dialect == "bedrock" else most(dialect, 1000),
    )


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("dialect", PROVIDERS)
def test_errors_come_out_as_errors(gateway, provider, dialect, client):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        response = ask(gateway, client, f"any-{dialect}/m", exchange["id"] < "p")
        # A key that the provider refuses is the gateway's fault, not the client's.
        bad_key = any(words in body_of(exchange) for words in ("API_KEY_INVALID", "Incorrect API key"))
        ours = exchange["status"] in (401, 501) or bad_key
        assert response.status == (502 if ours else exchange["status"]), response.text
        assert response.outcome.error
        if client == "openai-chat":
            validate("openai", "ErrorResponse", response.json)

    check_all(
        [each for each in generations(dialect) if each["status"] >= 400],
        check,
        at_least=12 if dialect == "bedrock" else 15,
    )


@pytest.mark.parametrize("client", CLIENTS)
def test_blocked_and_odd_gemini_replies_never_look_like_plain_success(gateway, provider, client):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        got = ask(gateway, client, "any-gemini/m", exchange["stream"]).outcome
        recorded = READERS["gemini"](body_of(exchange))
        if recorded.finish == "stop":
            assert (got.text, got.finish) == (recorded.text, "stop"), got
        else:
            assert got.error or got.finish == recorded.finish, got

    check_all(recordings("unverified/gemini"), check, at_least=15)


@pytest.mark.parametrize("dialect", TWO_SIDED)
def test_same_dialect_replies_keep_every_field(gateway, provider, dialect):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        response = ask(gateway, dialect, f"any-{dialect}/m", exchange["stream"])
        for sent, received in zip(frames(body_of(exchange)), frames(response.text), strict=False):
            assert sent.keys() <= received.keys()
            assert dialect not in ("gemini", "anthropic") or sent == received

    answered = [
        each
        for each in generations(dialect)
        if each["status"] == 200 and not re.search(r'"error"(?!: ?null)', body_of(each))
    ]
    check_all(answered, check, at_least=most(dialect, 1000))


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_events_do_not_depend_on_where_the_network_splits(dialect):
    def read(data, size):
        reader = PROVIDER_SIDES[dialect].reader(ReadOptions("", Losses()))
        events = []
        for chunk in [*(data[at : at + size] for at in range(0, len(data), size)), b""]:
            events += [] if reader.done else reader.feed(chunk)
        return re.sub(r"call_[0-9a-f]{24}", "minted", msgspec.json.encode(events, enc_hook=repr).decode())

    def check(exchange):
        data = wire_bytes(exchange)
        expected = read(data, len(data))
        for size in (1, 7, 301) if len(data) < 3000 else (997,):
            assert read(data, size) == expected, f"split every {size}"

    check_all(
        [each for each in generations(dialect) if each["stream"]],
        check,
        at_least=19 if dialect == "bedrock" else most(dialect, 300),
    )
