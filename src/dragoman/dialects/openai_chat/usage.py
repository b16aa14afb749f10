"""Usage, both ways. OpenAI's prompt count includes the cache, and its completion count the reasoning."""

from typing import Any

from dragoman.core.usage import Modalities, Usage
from dragoman.dialects.common.stated_costs import read_stated_cost
from dragoman.dialects.openai_chat import wire

_NO_PROMPT_DETAILS = wire.PromptDetails()
_NO_COMPLETION_DETAILS = wire.CompletionDetails()


def read_usage(counts: wire.Usage, service_tier: str | None = None) -> Usage | None:
    if counts.prompt_tokens is None and counts.completion_tokens is None:
        return None
    prompt, completion = counts.prompt_tokens or 0, counts.completion_tokens or 0
    given = counts.prompt_tokens_details or _NO_PROMPT_DETAILS
    made = counts.completion_tokens_details or _NO_COMPLETION_DETAILS
    usage = Usage(prompt, completion, service_tier=service_tier)
    if counts.cost is not None or counts.cost_in_usd_ticks is not None:
        usage.stated_cost = read_stated_cost(counts)

    cached = (
        given.cached_tokens
        or counts.prompt_cache_hit_tokens
        or counts.cache_read_input_tokens
        or counts.cached_tokens
        or counts.num_cached_tokens
    )
    if cached:
        usage.cache_read = min(cached, prompt)
        usage.input -= usage.cache_read
    if written := given.cache_write_tokens or counts.cache_creation_input_tokens:
        usage.cache_write = min(written, usage.input)
        usage.input -= usage.cache_write

    gap = max((counts.total_tokens or 0) - prompt - completion, 0)
    reasoning = made.reasoning_tokens or counts.reasoning_tokens
    if reasoning and reasoning == gap:  # xAI counts reasoning beside the completion.
        usage.reasoning, gap = reasoning, 0
    elif reasoning:
        usage.reasoning = min(reasoning, completion)
        usage.output -= usage.reasoning
    if gap and gap == given.audio_tokens:  # Mistral counts audio beside the prompt.
        usage.unlisted_input = gap
        prompt += gap
    else:
        usage.unlisted_output = gap

    if given.audio_tokens or given.image_tokens or given.video_tokens:
        media = {"audio": given.audio_tokens, "image": given.image_tokens, "video": given.video_tokens}
        usage.prompt_modalities = _modalities(prompt, media)
    if made.audio_tokens or made.image_tokens:
        media = {"audio": made.audio_tokens, "image": made.image_tokens}
        usage.output_modalities = _modalities(usage.output, media)
    return usage


def _modalities(total: int, media: dict[str, int | None]) -> Modalities:
    counts = {"text": total - sum(count or 0 for count in media.values()), **media}
    return {name: count for name, count in counts.items() if count and count > 0}


def write_usage(usage: Usage) -> dict[str, Any]:
    given, made = {"cached_tokens": usage.cache_read}, {"reasoning_tokens": usage.reasoning}
    if usage.cache_write or usage.cache_write_1h:
        given["cache_write_tokens"] = usage.cache_write + usage.cache_write_1h
    for details, modalities in ((given, usage.prompt_modalities), (made, usage.output_modalities)):
        if modalities:
            details.update({f"{name}_tokens": count for name, count in modalities.items()})
    return {
        "prompt_tokens": usage.prompt + usage.tool_prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.total,
        "prompt_tokens_details": given,
        "completion_tokens_details": made,
    }
