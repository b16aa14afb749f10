"""Stored interactions: as history, and as they are read back."""

from msgspec import Raw, Struct

from dragoman.core.errors import Fault, GatewayError
from dragoman.core.messages import Message
from dragoman.core.requests import Request
from dragoman.core.turns import Turn
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode, decode_any
from dragoman.dialects.gemini.interactions.errors import describe
from dragoman.dialects.gemini.interactions.read_steps import StepReader

KEPT_DAYS = 55

_INTERRUPTED = GatewayError(Fault.UNAVAILABLE, "The gateway stopped before this interaction ended")


class _Reply(Struct):
    steps: Raw


def messages_of(turn: Turn) -> list[Message]:
    reader = StepReader()
    reader.read(Raw(turn.input), "previous_interaction_id.input")
    reader.read(decode(turn.reply, _Reply).steps, "previous_interaction_id.steps")
    return reader.messages


def put_history(request: Request, history: list[Message]) -> None:
    messages = request.messages
    opening = 1 if messages[0].path == "system_instruction" else 0
    request.messages = messages[:opening] + history + messages[opening:]


def interaction_of(turn: Turn, include_input: bool = False) -> Document:
    interaction: Document = decode_any(turn.reply)
    if turn.status == "cancelled":
        interaction["status"] = "cancelled"
    elif turn.status == "interrupted":
        interaction |= {"status": "failed", "errors": [describe(_INTERRUPTED)]}
    if include_input:
        interaction["input"] = Raw(turn.input)
    return interaction
