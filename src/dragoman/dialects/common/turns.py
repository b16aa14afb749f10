"""For APIs that take system text apart, and then user and assistant turns in strict alternation."""

import re

from dragoman.core.losses import Losses
from dragoman.core.messages import Message, Part, Prose, Text, ToolCall, ToolResult, decoded

# Encoded text is seldom blank, and its opening shows that without decoding it all.
_soon_has_ink = re.compile(rb'"(?: |\\[nrt])*+[!#-\[\]-~]').match


def is_blank(part: Part) -> bool:
    """Such APIs refuse a text block that holds only white space."""
    return type(part) is Text and is_space(part.text)


def is_space(text: Prose) -> bool:
    if isinstance(text, str):
        return not text or text.isspace()
    return not _soon_has_ink(text) and decoded(text).isspace()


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
        parts, role = message.parts.copy(), message.role
        for part in message.parts:
            if type(part) is Text and is_space(part.text):
                parts = [part for part in parts if not is_blank(part)]
                break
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
        if len(turn.parts) > 1 and turn.role == "user":
            turn.parts.sort(key=lambda part: type(part) is not ToolResult)
    return system, turns
