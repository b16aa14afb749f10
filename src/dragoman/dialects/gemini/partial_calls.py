"""Vertex can stream a call's arguments, as values at JSON paths."""

import re
from itertools import pairwise
from typing import Any

from msgspec import Struct

from dragoman.core.errors import bad_upstream
from dragoman.core.messages import ToolCall
from dragoman.dialects.common.wire import MAX_NESTING, Unknown, decode, decode_any, encode
from dragoman.dialects.gemini import wire

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})]|\[['"](.*?)['"]]""")


class _Piece(Struct):
    jsonPath: str
    stringValue: str | None = None
    numberValue: int | float | None = None
    boolValue: bool | None = None
    willContinue: bool = False


def is_partial(call: wire.FunctionCall) -> bool:
    return bool(call.unknown and call.unknown.keys() & {"willContinue", "partialArgs"})


class PartialCall:
    def __init__(self, call: ToolCall) -> None:
        self.call = call
        self._arguments = decode_any(call.arguments)
        self._unfinished: set[str] = set()  # The paths of strings that will go on.

    def add(self, fragment: wire.FunctionCall) -> bool:
        """Returns whether the call is now whole."""
        fields = fragment.unknown or Unknown()
        for piece in decode(fields.get("partialArgs", b"[]"), list[_Piece], "partialArgs"):
            try:
                self._set(piece)
            except (LookupError, TypeError, AttributeError):
                raise bad_upstream(f"sent an argument that has no place at {piece.jsonPath[:100]}") from None
        if decode(fields.get("willContinue", b"false"), bool, "willContinue"):
            return False
        self.call.arguments = encode(self._arguments).decode()
        return True

    def _set(self, piece: _Piece) -> None:
        steps = [int(at) if at else name or quoted for name, at, quoted in _STEP.findall(piece.jsonPath)]
        if len(steps) > MAX_NESTING:
            raise LookupError
        holder = self._arguments
        for step, following in pairwise(steps):
            holder = _member(holder, step, [] if isinstance(following, int) else {})
        earlier = _member(holder, steps[-1], "")
        value: object = piece.boolValue if piece.numberValue is None else piece.numberValue
        if piece.stringValue is not None or piece.jsonPath in self._unfinished:
            value = (earlier if piece.jsonPath in self._unfinished else "") + (piece.stringValue or "")
        holder[steps[-1]] = value
        (self._unfinished.add if piece.willContinue else self._unfinished.discard)(piece.jsonPath)


def _member(holder: Any, step: str | int, default: Any) -> Any:
    if isinstance(step, str):
        return holder.setdefault(step, default)
    if step == len(holder):
        holder.append(default)
    return holder[step]
