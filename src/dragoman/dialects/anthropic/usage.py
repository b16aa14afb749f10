"""Usage, both ways. Anthropic's input count excludes the cache; its output count includes thinking."""

from collections.abc import Sequence
from copy import copy
from itertools import groupby

from msgspec.structs import replace

from dragoman.core.usage import Charge, Usage
from dragoman.dialects.anthropic import wire
from dragoman.dialects.common.sides import Document

_TIERS = {"default": "standard", "standard": "standard", "priority": "priority", "batch": "batch"}
_REGIONS = ("us",)
_FALLBACK = "fallback_message"
# A refusal of these categories reports its tokens, but costs nothing if it came before any output.
# https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")


def update(counts: wire.Usage, later: wire.Usage) -> None:
    """A stream's counts are running totals, and each event may leave some out."""
    for name in later.__struct_fields__:
        value = getattr(later, name)
        if value or (value is not None and (getattr(counts, name) is None or later.input_tokens)):
            setattr(counts, name, value)


def read_usage(counts: wire.Usage, searches: int, refusals: Sequence[object]) -> Usage:
    """`searches` are those seen so far. `refusals` has the category for each model that declined, in turn."""
    usage = _counted(counts)
    if counts.server_tool_use is None:  # A stream gives the number only at its end.
        usage.searches = searches
    iterations = counts.iterations
    plain = not iterations or (len(iterations) == 1 and iterations[0].type == "message")
    if plain and not refusals and counts.inference_geo not in _REGIONS:
        return usage
    return _itemise(usage, counts, refusals)


def _counted(counts: wire.Usage) -> Usage:
    written, split = counts.cache_creation_input_tokens or 0, counts.cache_creation or wire.CacheCreation()
    for_an_hour, output = split.ephemeral_1h_input_tokens or 0, counts.output_tokens or 0
    details = counts.output_tokens_details
    thinking = min(details.thinking_tokens or 0, output) if details else 0
    return Usage(
        input=counts.input_tokens or 0,
        output=output - thinking,
        reasoning=thinking,
        cache_read=counts.cache_read_input_tokens or 0,
        cache_write=max(written - for_an_hour, 0) if written else split.ephemeral_5m_input_tokens or 0,
        cache_write_1h=for_an_hour,
        searches=counts.server_tool_use.web_search_requests or 0 if counts.server_tool_use else 0,
        service_tier="fast" if counts.speed == "fast" else counts.service_tier,
    )


def _itemise(usage: Usage, counts: wire.Usage, refusals: Sequence[object]) -> Usage:
    """The main counts are the last attempt's. Any other work is only in `iterations`."""
    iterations, regional = counts.iterations or (), counts.inference_geo in _REGIONS
    sampled = (each for each in iterations if each.type in ("message", _FALLBACK))
    attempts = [list(group) for _, group in groupby(sampled, key=lambda each: each.model)] or [[]]
    free = {at for at, category in enumerate(refusals) if category in _FREE_REFUSALS}
    last = attempts[-1][-1] if attempts[-1] else None
    answer = Charge(usage, last.model if last and last.type == _FALLBACK else None, regional)
    charges = [answer] if usage.completion or len(attempts) - 1 not in free else []
    total = copy(usage)

    def add(iteration: wire.Usage, model: str | None, tier: str | None, billed: bool = True) -> None:
        nonlocal total
        used = replace(_counted(iteration), service_tier=tier)
        unlisted = {"unlisted_input": used.input, "unlisted_output": used.completion}
        total += replace(used, input=0, output=0, reasoning=0, **unlisted)
        if billed:
            charges.append(Charge(used, model, regional))

    for at, declined in enumerate(attempts[:-1]):
        billed = at not in free or any(each.output_tokens for each in declined)
        for each in declined:
            add(each, each.model if at else None, usage.service_tier, billed)
    for each in iterations:
        if each.type == "compaction":
            add(each, None, usage.service_tier)
        elif each.type == "advisor_message":
            add(each, each.model, counts.service_tier)
    total.charges = tuple(charges)
    return total


def write_usage(usage: Usage | None) -> Document:
    """The two main counts are required, so they are zero until the provider has given them."""
    known = usage or Usage()
    written: Document = {
        "input_tokens": known.input + known.tool_prompt,
        "output_tokens": known.completion,
        "cache_read_input_tokens": usage and usage.cache_read,
        "cache_creation_input_tokens": usage and usage.cache_write + usage.cache_write_1h,
        "cache_creation": None,
        "output_tokens_details": {"thinking_tokens": known.reasoning} if known.reasoning else None,
        "server_tool_use": None,
        "service_tier": _TIERS.get(known.service_tier or ""),
        "inference_geo": None,
    }
    if known.cache_write or known.cache_write_1h:
        written["cache_creation"] = {
            "ephemeral_5m_input_tokens": known.cache_write,
            "ephemeral_1h_input_tokens": known.cache_write_1h,
        }
    if known.searches:
        written["server_tool_use"] = {"web_search_requests": known.searches, "web_fetch_requests": 0}
    return written
