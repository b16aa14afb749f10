"""The most that an attempt can use, which is what a hard budget holds for it."""

from dragoman.accounts.purses import Demand
from dragoman.core.messages import Media
from dragoman.core.profiles import Profile
from dragoman.core.requests import EmbedRequest
from dragoman.core.usage import Usage
from dragoman.gateway.adapt import Plan
from dragoman.gateway.estimates import BYTES_PER_TOKEN, media_tokens

# No tokenizer makes more than a token of each byte. Providers add templates and instructions of their own.
_HIDDEN_PROMPT_TOKENS = 2048
_ASSUMED_CONTEXT_WINDOW = 2**20
_MOST_SEARCHES = 20


def generation_demand(plan: Plan, size: int, profile: Profile) -> Demand:
    """`size` is that of the provider's request, in bytes."""
    request, window = plan.request, profile.context_window or _ASSUMED_CONTEXT_WINDOW
    prompt, most_prompt = (
        _prompt(size, plan.media, profile) if plan.media else (size // BYTES_PER_TOKEN, size)
    )
    prompt += plan.cached_tokens
    most_prompt = min(most_prompt + 2 * plan.cached_tokens + _HIDDEN_PROMPT_TOKENS, window)
    asked, limit, count = request.max_output_tokens, profile.max_output_tokens, plan.candidates
    demand = Demand(
        prompt if request.candidates else prompt * count,
        most_prompt * count,  # A provider that ignores the number of candidates is called again.
        count,
        min(asked, limit) if asked and limit else asked or limit,
        profile.min_output_tokens,
    )
    if request.hosted_tools:  # What they find becomes part of the prompt.
        demand.most_prompt = window * count
        if any(tool.kind == "web_search" for tool in request.hosted_tools):
            demand.units = Usage(searches=_MOST_SEARCHES * count)
    return demand


def embedding_demand(request: EmbedRequest, size: int, profile: Profile) -> Demand:
    media = [
        part
        for item in request.inputs
        if isinstance(item.content, list)
        for part in item.content
        if type(part) is Media
    ]
    text = sum(len(item.content) for item in request.inputs if isinstance(item.content, str))
    prompt, most_prompt = _prompt(size, media, profile)
    plain = all(isinstance(item.content, str) for item in request.inputs)
    return Demand(text // BYTES_PER_TOKEN + 1 if plain else prompt, most_prompt + 16 * len(request.inputs))


def _prompt(size: int, media: list[Media], profile: Profile) -> tuple[int, int]:
    """An estimate, and an upper bound."""
    text = max(size - sum(len(each.data or b"") * 4 // 3 for each in media), 0)
    return (
        text // BYTES_PER_TOKEN + sum(map(media_tokens, media)),
        text + sum(_most_tokens(each, profile) for each in media),
    )


def _most_tokens(media: Media, profile: Profile) -> int:
    if media.kind == "image":
        return profile.max_image_tokens
    if media.data is not None and media.kind in ("audio", "text_file"):
        return len(media.data)
    return profile.context_window or _ASSUMED_CONTEXT_WINDOW  # A small file can hold many pages or frames.
