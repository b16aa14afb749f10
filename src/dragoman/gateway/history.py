"""Making a conversation from one API acceptable to another."""

from collections import deque

from msgspec.structs import replace

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses
from dragoman.core.messages import Message, Opaque, Part, Text, Thinking, ToolCall, ToolResult
from dragoman.core.profiles import Profile
from dragoman.dialects.common.envelopes import HOSTED_WORK

_NO_RESULT = "This call was not run, so it has no result."
_CONTINUE = "Continue your last message from exactly where it stops, without repeating any of it."


def survey(messages: list[Message]) -> tuple[list[int], bool]:
    """Which messages hold more than plain text, thinking and tool use; and whether calls and results pair up.

    One pass does both, as it is made over every message of every request.
    """
    unusual: list[int] = []
    pending: list[str] = []
    paired = True
    for at, message in enumerate(messages):
        odd, awaited, others = message.extras is not None, len(pending), False
        for part in message.parts:
            if type(part) is Text or type(part) is Thinking:
                others = True
            elif type(part) is ToolCall:
                pending.append(part.id)
                others = True
            elif type(part) is ToolResult:
                if others or part.call_id not in pending:
                    paired = False
                else:
                    pending.remove(part.call_id)
                odd = odd or type(part.content) is list
            else:
                odd = others = True
            if part.extras is not None:
                odd = True
        if awaited and pending and others:
            paired = False
        if odd:
            unusual.append(at)
    return unusual, paired and not pending


def pair_up(messages: list[Message], losses: Losses) -> list[Message]:
    """Each call's result comes right after its turn. One that is missing is made up, and says so."""
    turns: list[Message] = []
    awaiting: dict[str, deque[tuple[list[Part], int]]] = {}
    results: Message | None = None  # The turn for the results of the latest calls.
    for message in messages:
        calls = (
            [part for part in message.parts if type(part) is ToolCall] if message.role == "assistant" else []
        )
        rest = [part for part in message.parts if type(part) is not ToolResult]
        for part in message.parts:
            if type(part) is ToolResult:
                if not awaiting.get(part.call_id):
                    call = (
                        f"has the id {part.call_id!r}"
                        if part.call_id
                        else f"of {part.name!r} awaits this result"
                    )
                    raise invalid(part.path, f"no earlier tool call {call}")
                slots, at = awaiting[part.call_id].popleft()
                slots[at] = part
                if slots is not turns[-1].parts:
                    losses.emulate(part.path)
        unanswered = results is not None and results is turns[-1] and all(map(_is_made_up, results.parts))
        if (
            message.role == "assistant" and unanswered and not message.extras
        ):  # One step, in several messages.
            turns[-2] = replace(turns[-2], parts=turns[-2].parts + rest)
        elif rest or not message.parts:
            turns.append(replace(message, parts=rest))
            if calls:
                turns.append(results := Message("user", []))
                for made in calls:  # Some providers use the same ids on every turn.
                    awaiting.pop(made.id, None)
        elif message.extras:
            losses.discard(message.extras, message.path)
        for made in calls:
            assert results is not None
            awaiting.setdefault(made.id, deque()).append((results.parts, len(results.parts)))
            results.parts.append(
                ToolResult(made.id, _NO_RESULT, made.name, minted_id=made.minted_id, path=made.path)
            )
    for part in (part for turn in turns for part in turn.parts if _is_made_up(part)):
        losses.emulate(part.path)
    return turns


def _is_made_up(part: Part) -> bool:
    return type(part) is ToolResult and part.content is _NO_RESULT


def without_prefill(messages: list[Message], path: str, losses: Losses) -> list[Message]:
    """For a model that will not go on from an unfinished turn of its own."""
    losses.emulate(messages[-1].path or f"{path}[-1]")
    return [*messages, Message("user", [Text(_CONTINUE)])]


def retell(part: Opaque, losses: Losses) -> list[Part]:
    """Another provider's hosted tool use. Code and output are kept; the answer has what a search found."""
    step = part.step
    if step and step.kind in ("code", "code_result") and step.text:
        losses.emulate(part.path)
        label = step.language if step.kind == "code" else "output"
        return [Text(f"\n```{label}\n{step.text}\n```\n", path=part.path)]
    losses.drop(part.path)
    return []


def without_signatures(messages: list[Message], slot: str, losses: Losses) -> list[Message]:
    """For a second try, after a provider has refused state that it may once have issued."""

    def unsigned(part: Part) -> list[Part]:
        if part.signature is None:
            return [part]
        losses.drop(part.path if type(part) is Thinking else f"{part.path}.{slot}")
        return [] if type(part) is Thinking else [replace(part, signature=None)]

    return [
        replace(each, parts=[kept for part in each.parts for kept in unsigned(part)]) for each in messages
    ]


def loop_lacks_thinking(messages: list[Message], profile: Profile, native: bool) -> bool:
    """Whether a tool loop is open that has none of this model's signed thinking.

    A client of the provider's own dialect knows the rule, and breaks it only by a change of provider.
    """
    in_loop = foreign = False
    for message in reversed(messages):
        if message.role == "user":
            if any(type(part) is ToolResult for part in message.parts):
                in_loop = True
            elif in_loop:
                break
        elif message.role == "assistant":
            if not in_loop:
                break
            for part in message.parts:
                if type(part) is Thinking and part.signature and _is_own(part, profile, native):
                    return False
                foreign = foreign or type(part) is Thinking or part.signature is not None
    return in_loop and (foreign or not native)


def _is_own(part: Part, profile: Profile, native: bool) -> bool:
    assert part.signature is not None
    if part.signature.dialect.startswith(HOSTED_WORK):
        return False
    return part.signature.issuer == profile.issuer or (native and not part.signature.issuer)
