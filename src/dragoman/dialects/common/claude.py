"""What Claude needs wherever it is served: thinking that fits the output limit, and cache marks."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import Effort, Reasoning, Request

MAX_CACHE_MARKS = 4
LEAST_BUDGET = 1024
THINKING_OFF = ("disabled", "between_tools")
# For a model whose own limit the catalogue does not know.
_ASSUMED_LIMIT = 8192


class Thought(Struct, gc=False):
    """Claude's `max_tokens`, `thinking` and `output_config.effort`."""

    max_tokens: int
    thinking: dict[str, Any] | None = None
    effort: Effort | None = None

    @property
    def on(self) -> bool:
        return self.thinking is not None and self.thinking["type"] not in THINKING_OFF


def fit_thinking(request: Request, profile: Profile, losses: Losses) -> Thought:
    """The client's output limit is never raised: thinking shrinks to fit it, or is dropped."""
    reasoning, path = request.reasoning, request.path("reasoning")
    limit = request.max_output_tokens or profile.max_output_tokens
    if reasoning is None:
        return Thought(limit or _ASSUMED_LIMIT)
    effort = reasoning.as_effort()
    if effort == "none":
        if profile.thinking_can_stop:
            return Thought(limit or _ASSUMED_LIMIT, {"type": profile.thinking_off or "disabled"})
        losses.emulate(path)
        return Thought(limit or _ASSUMED_LIMIT, None, profile.nearest_effort("low"))
    if effort is None and reasoning.budget is None and not reasoning.show:
        return Thought(limit or _ASSUMED_LIMIT)
    if profile.thinking_control == "level":
        # These models keep their thinking to themselves unless asked.
        thinking = {"type": "adaptive", "display": "omitted" if reasoning.show is False else "summarized"}
        level = effort and profile.nearest_effort("low" if effort == "minimal" else effort)
        return Thought(limit or _ASSUMED_LIMIT, thinking, level)
    return _with_budget(reasoning, limit, path, losses)


def _with_budget(reasoning: Reasoning, limit: int | None, path: str, losses: Losses) -> Thought:
    stated = reasoning.budget if reasoning.budget and reasoning.budget > 0 else None
    budget = max(stated or Reasoning(reasoning.effort or "medium").as_budget() or 0, LEAST_BUDGET)
    limit = limit or budget + _ASSUMED_LIMIT
    if limit <= LEAST_BUDGET:
        losses.drop(path)
        return Thought(limit)
    # A budget that is ours to choose leaves room for the answer.
    fitted = budget if stated and budget < limit else max(min(budget, limit * 3 // 4), LEAST_BUDGET)
    if fitted != (stated or budget):
        losses.emulate(path)
    return Thought(limit, {"type": "enabled", "budget_tokens": fitted})


def automatic_marks(roles: Sequence[str]) -> list[int]:
    """The turns at whose end a cache mark goes, for a client that set none; -1 is the system text or tools.

    Writing to the cache costs extra, so only a conversation that has shown that it goes on gets any. The
    turn that ended the previous request is marked too, as Claude looks back only 20 blocks for a hit.
    """
    answer = len(roles) - 2
    while answer >= 0 and roles[answer] != "assistant":
        answer -= 1
    if answer < 1:
        return []
    return [-1, answer - 1, len(roles) - (2 if roles[-1] == "assistant" else 1)]


def fit_marks(marks: Sequence[Any]) -> list[Any]:
    """A client's marks, in the order of tools, system and messages, as Claude takes them.

    Where there are too many, the first and the last ones stay, and the others become None. A mark that
    comes before a one-hour mark must last as long; its content is written for the hour in any case.
    """
    fitted = list(marks)
    for at in range(1, len(fitted) - MAX_CACHE_MARKS + 1):
        fitted[at] = None
    long_lived = False
    for at in reversed(range(len(fitted))):
        if isinstance(mark := fitted[at], dict):
            if mark.get("ttl") == "1h":
                long_lived = True
            elif long_lived:
                fitted[at] = {**mark, "ttl": "1h"}
    return fitted
