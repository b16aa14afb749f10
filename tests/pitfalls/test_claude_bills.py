"""Claude's calls that do not cost their main counts at the requested model's standard rates."""

import pytest

from tests.support.accounts import log_of
from tests.support.anthropic import events, message
from tests.support.dialects import ask, both_ways
from tests.support.provider import named, stream, whole

TEXT = {"type": "text", "text": "Hi"}
# Dollars a million tokens, in and out: $1 and $5, $5 and $25, and $10 and $50.
HAIKU, OPUS, FABLE = "claude-haiku-4-5", "claude-opus-4-8", "claude-fable-5"


def counts(prompt, output, **more):
    return {"input_tokens": prompt, "output_tokens": output, **more}


@pytest.fixture
def bill(gateway, provider, streamed):
    def bill(model, usage, *blocks, **ending):
        reply = message(*blocks, usage=usage) | ending
        delta = {"stop_reason": reply["stop_reason"], **ending}
        *opening, _, stop = events(reply)
        closing = named("message_delta", delta=delta, usage=usage)
        provider.answer(stream(*opening, closing, stop) if streamed else whole(reply))
        entry = log_of(gateway, ask(gateway, "anthropic", f"anthropic/{model}", streamed))
        assert not entry["unpriced"]
        return round(entry["cost_usd"] * 10**6, 3), entry["input_tokens"], entry["estimated"]

    return bill


@both_ways
@pytest.mark.parametrize(("advisor", "micros", "estimated"), [(OPUS, 5250, False), ("unlisted", 1050, True)])
def test_an_advisor_is_billed_at_its_own_rates(bill, advisor, micros, estimated):
    steps = [
        counts(40, 5, type="message"),
        counts(1000, 10, type="advisor_message", model=advisor),
        counts(60, 5, type="message"),
    ]
    assert bill(HAIKU, counts(100, 10, iterations=steps), TEXT) == (150 + micros, 1100, estimated)


@both_ways
def test_compaction_does_not_make_a_short_prompt_a_long_one(bill):
    steps = [counts(190_000, 0, type="compaction"), counts(20_000, 10, type="message")]
    usage = counts(20_000, 10, iterations=steps)
    assert bill("claude-sonnet-4-5", usage, TEXT) == (210_000 * 3 + 150, 210_000, False)


@both_ways
@pytest.mark.parametrize(
    ("category", "output", "micros"), [("cyber", 0, 0), ("bio", 0, 2000), ("cyber", 2, 2100)]
)
def test_each_attempt_of_a_fallback_is_billed_at_its_models_rates(bill, category, output, micros):
    steps = [
        counts(200, output, type="message", model=FABLE),
        counts(100, 10, type="fallback_message", model=OPUS),
    ]
    trigger = {"type": "refusal", "category": category}
    handover = {"type": "fallback", "from": {"model": FABLE}, "to": {"model": OPUS}, "trigger": trigger}
    assert bill(FABLE, counts(100, 10, iterations=steps), handover, TEXT) == (750 + micros, 300, False)


@both_ways
def test_a_fallback_that_answers_at_once_is_billed_at_its_rates(bill):
    steps = [counts(100, 10, type="fallback_message", model=OPUS)]
    assert bill(FABLE, counts(100, 10, iterations=steps), TEXT) == (750, 100, False)


@both_ways
@pytest.mark.parametrize(
    ("category", "output", "micros"), [(None, 0, 0), ("bio", 0, 1000), ("cyber", 2, 1100)]
)
def test_some_refusals_before_any_output_are_free(bill, category, output, micros):
    details = {"type": "refusal", "category": category}
    assert bill(FABLE, counts(100, output), stop_reason="refusal", stop_details=details) == (
        micros,
        100,
        False,
    )


@both_ways
@pytest.mark.parametrize(
    ("served", "micros"),
    [
        ({"inference_geo": "global", "speed": "standard"}, 750),
        ({"inference_geo": "us"}, 825),
        ({"speed": "fast"}, 1500),
        ({"inference_geo": "us", "speed": "fast"}, 1650),
    ],
)
def test_speed_and_region_raise_the_price(bill, served, micros):
    assert bill(OPUS, counts(100, 10, **served), TEXT) == (micros, 100, False)
