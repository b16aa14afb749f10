"""Usage, both ways. The input count includes the cache, and the output count the reasoning."""

from dragoman.core.usage import Usage
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.stated_costs import read_stated_cost
from dragoman.dialects.openai_responses import wire


def read_usage(counts: wire.Usage) -> Usage:
    usage = Usage(counts.input_tokens, counts.output_tokens)
    if counts.cost is not None or counts.cost_in_usd_ticks is not None:
        usage.stated_cost = read_stated_cost(counts)
    if given := counts.input_tokens_details:
        usage.cache_read = min(given.cached_tokens or 0, usage.input)
        usage.cache_write = min(given.cache_write_tokens or 0, usage.input - usage.cache_read)
        usage.input -= usage.cache_read + usage.cache_write
    if made := counts.output_tokens_details:
        usage.reasoning = min(made.reasoning_tokens or 0, usage.output)
        usage.output -= usage.reasoning
    usage.unlisted_output = max((counts.total_tokens or 0) - counts.input_tokens - counts.output_tokens, 0)
    return usage


def write_usage(usage: Usage) -> Document:
    return {
        "input_tokens": usage.prompt + usage.tool_prompt,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write + usage.cache_write_1h,
        },
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total,
    }
