"""For APIs that take system text apart, and then user and assistant turns in strict alternation."""

from dragoman.core.losses import Losses
from dragoman.core.messages import Message, Part, Text, ToolCall, ToolResult, decoded


def is_blank(part: Part) -> bool:
    """Such APIs refuse a text block that holds only white space."""
    if type(part) is not Text:
        return False
    text = part.text
    if not isinstance(text, str) and 32 < (first := memoryview(text)[1]) < 128 and first != 0x5C:
        return False
    return not decoded(text).strip()


def unparsed_arguments(call: ToolCall, losses: Losses) -> dict[str, str]:
    """An object for arguments that are not one. Dropping the call would orphan its result."""
    if call.arguments.strip() in ("", "null"):
        return {}
    losses.emulate(call.path)
    return {"unparsed_arguments": call.arguments}


def alternating(
    messages: list[Message], losses: Losses, late_system: bool
) -> tuple[list[Part], list[Message]]:
    """The opening system parts, and the turns, with blank text left out and results first in theirs.

    Later system text keeps its place, since moving it to the front would change the cached prefix: it
    stays a system turn if the API has `late_system` ones, and is otherwise the user's. The caller deals
    with the messages' own extras.
    """
    system: list[Part] = []
    turns: list[Message] = []
    for message in messages:
        parts, role = [part for part in message.parts if not is_blank(part)], message.role
        if not parts:
            continue
        if role not in ("user", "assistant"):
            if not turns:
                system += parts
                continue
            role = "system" if late_system else "user"
            if not late_system:
                losses.emulate(message.path)
        if turns and turns[-1].role == role and role != "system":
            turns[-1].parts += parts
        else:
            turns.append(Message(role, parts, path=message.path))
    for turn in turns:
        if turn.role == "user" and len(turn.parts) > 1:
            turn.parts.sort(key=lambda part: type(part) is not ToolResult)
    return system, turns
