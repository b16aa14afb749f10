"""Usage, both ways. Anthropic's input count excludes the cache; its output count includes thinking."""

from dragoman.core.usage import Usage
from dragoman.dialects.anthropic import wire
from dragoman.dialects.common.sides import Document

_TIERS = {"default": "standard", "standard": "standard", "priority": "priority", "batch": "batch"}


def update(counts: wire.Usage, later: wire.Usage) -> None:
    """A stream's counts are running totals, and each event may leave some out."""
    for name in later.__struct_fields__:
        value = getattr(later, name)
        if value or (value is not None and (getattr(counts, name) is None or later.input_tokens)):
            setattr(counts, name, value)


def read_usage(counts: wire.Usage) -> Usage:
    written, split = counts.cache_creation_input_tokens or 0, counts.cache_creation or wire.CacheCreation()
    for_an_hour, output = split.ephemeral_1h_input_tokens or 0, counts.output_tokens or 0
    details = counts.output_tokens_details
    thinking = min(details.thinking_tokens or 0, output) if details else 0
    usage = Usage(
        input=counts.input_tokens or 0,
        output=output - thinking,
        reasoning=thinking,
        cache_read=counts.cache_read_input_tokens or 0,
        cache_write=max(written - for_an_hour, 0) if written else split.ephemeral_5m_input_tokens or 0,
        cache_write_1h=for_an_hour,
        searches=counts.server_tool_use.web_search_requests or 0 if counts.server_tool_use else 0,
        service_tier="fast" if counts.speed == "fast" else counts.service_tier,
    )
    for iteration in counts.iterations or ():
        if iteration.type in ("compaction", "advisor_message"):  # Billed, but left out of the counts above.
            extra = read_usage(iteration)
            extra.unlisted_input, extra.unlisted_output = extra.input, extra.completion
            extra.input = extra.output = extra.reasoning = 0
            usage += extra
    return usage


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
