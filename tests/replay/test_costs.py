"""Our cost of every recording, beside genai-prices' own reading and pricing of it."""

import re
import warnings
from collections import Counter
from datetime import UTC, datetime
from urllib.parse import unquote

import genai_prices
import pytest

from dragoman.catalog.config import ModelConfig
from dragoman.catalog.price_list import Pricing, find_listing
from dragoman.catalog.prices import cost
from dragoman.core.events import End
from dragoman.core.losses import Losses
from dragoman.dialects.common.reader import ReadOptions
from dragoman.gateway.pipeline import PROVIDER_SIDES
from tests.replay.exchanges import body_of, check_all, wire_bytes
from tests.support.outcomes import frames
from tests.support.shared import needs_shared, recordings

pytestmark = needs_shared

MOMENT = datetime(2026, 10, 1, 12, tzinfo=UTC)
THEIR_NAMES = {"xai": "x-ai", "vertex": "google", "bedrock": "aws"}
FILES = {
    "openai-chat": ("openai-chat", "chat/completions|/embeddings", ("chat", "embeddings", "default")),
    "openai-responses": ("openai-responses", r"/responses(\?|$)", ("responses",)),
    "anthropic": ("anthropic", r"/messages(\?|$)", ("default",)),
    "gemini": ("gemini", "enerateContent", ("default",)),
    "vertex": ("gemini", "enerateContent", ("default",)),
    "bedrock": ("bedrock", "/converse", ("default",)),
}


def our_usage(dialect, exchange):
    side, data = PROVIDER_SIDES[dialect], wire_bytes(exchange)
    if "/embeddings" in exchange["path"]:
        return side.read_embeddings(data).usage
    reader = side.reader(ReadOptions("", Losses()))
    events = reader.feed(data) if exchange["stream"] else reader.read_whole(data)
    last = (events if reader.done else reader.feed(b""))[-1]
    return last.usage if type(last) is End else None


def closing_document(exchange):
    """A stream as the whole reply that genai-prices reads."""
    document = {}
    for frame in frames(body_of(exchange)):
        frame = next(
            (frame[key] for key in ("response", "message") if isinstance(frame.get(key), dict)), frame
        )
        usage = frame.get("usage") or (frame.get("x_groq") or {}).get("usage") or {}
        usage = document.get("usage", {}) | {
            name: count for name, count in usage.items() if count is not None
        }
        document |= {name: value for name, value in frame.items() if value} | {"usage": usage}
    return document


def their_price(exchange, flavours):
    provider, document = (
        THEIR_NAMES.get(exchange["provider"], exchange["provider"]),
        closing_document(exchange),
    )
    named = re.search(r"models?/(.+?)(:[gs]|/converse)", unquote(exchange["path"]))
    for flavour in flavours:
        try:
            with warnings.catch_warnings(action="ignore"):
                found = genai_prices.extract_usage(document, provider_id=provider, api_flavor=flavour)
                model = found.model or find_listing(provider, named[1] if named else "")
                return found.usage, found.calc_price(model=model, genai_request_timestamp=MOMENT)
        except (ValueError, LookupError):
            continue
    return None, None


def corrected(theirs, ours, document):
    """Each count that genai-prices misses, with the reason. Given these, it must agree exactly."""
    counts, reasons = dict(vars(theirs)), []
    stated = document.get("usage") or {}

    def add(reason, **more):
        if any(more.values()):
            reasons.append(reason)
            counts.update({name: (counts.get(name) or 0) + count for name, count in more.items()})

    if not theirs.output_tokens:
        add("it reads no output count from Perplexity", output_tokens=stated.get("completion_tokens", 0))
    if not theirs.cache_read_tokens:
        add("it misses Mistral's older cache count", cache_read_tokens=stated.get("num_cached_tokens", 0))
    if not theirs.web_searches:
        add("it counts searches only where the usage lists them", web_searches=ours.searches)
    audio = (ours.prompt_modalities or {}).get("audio", 0) if ours.unlisted_input else 0
    add(
        "it ignores tokens that only a total, or Anthropic's list of steps, shows",
        input_tokens=ours.unlisted_input,
        input_audio_tokens=0 if theirs.input_audio_tokens else audio,
        output_tokens=ours.unlisted_output,
    )
    for step in stated.get("iterations") or ():
        if step["type"] != "message":
            written, read = step["cache_creation_input_tokens"], step["cache_read_input_tokens"]
            more = {"input_tokens": written + read, "cache_write_tokens": written, "cache_read_tokens": read}
            add("it ignores the cache use of Anthropic's compaction", **more)
    return genai_prices.Usage(**counts), reasons


@pytest.mark.parametrize("name", [name for name in FILES if FILES[name][0] in PROVIDER_SIDES])
def test_costs_agree_with_genai_prices(name):
    dialect, path, flavours = FILES[name]
    verdicts = Counter()

    def check(exchange):
        ours = our_usage(dialect, exchange)
        theirs, priced = their_price(exchange, flavours) if ours else (None, None)
        if priced is None:
            return
        billed = cost(Pricing(priced.model, ModelConfig()).at(MOMENT.timestamp(), ours.service_tier), ours)
        usage, reasons = corrected(theirs, ours, closing_document(exchange))
        tier = {"service_tier": ours.service_tier} if ours.service_tier else None
        with warnings.catch_warnings(action="ignore"):
            expected = priced.model.calc_price(
                usage, priced.provider, genai_request_timestamp=MOMENT, price_context=tier
            ).total_price
        assert abs(billed - expected * 10**9) <= 0.5, f"{priced.model.id}: {billed} for {expected}, {usage}"
        verdicts[", and ".join(reasons) or "agreed"] += 1

    answered = [each for each in recordings(name) if each["status"] == 200 and re.search(path, each["path"])]
    check_all(answered, check, at_least=100)
    print(name, dict(verdicts))
    assert verdicts["agreed"] > 0.8 * verdicts.total() > 50
