"""Putting streamed tool calls in order. Providers number them badly, and may interleave them."""

from dragoman.core.calls import new_id
from dragoman.core.errors import bad_upstream
from dragoman.core.messages import Part, Text, Thinking, ToolCall
from dragoman.dialects.common.reader import Track
from dragoman.dialects.common.wire import as_object
from dragoman.dialects.openai_chat import wire


class CallSequence:
    """One candidate's calls. While one has unfinished arguments, whatever else arrives waits."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.calls: list[ToolCall] = []
        self._positions: dict[int | None, int] = {}
        self._waiting: list[tuple[Part, list[str]]] = []
        self._waiting_calls: dict[int, list[str]] = {}

    def position(self, fragment: wire.CallFragment) -> int | None:
        """Which call a fragment continues, or None if it starts one."""
        position = self._positions.get(fragment.index)
        if position is None:
            return None
        call, named = self.calls[position], bool(fragment.function and fragment.function.name)
        if fragment.id and not call.minted_id:
            return None if fragment.id != call.id and (named or fragment.index is None) else position
        return None if named and call.name and self._is_finished(call) else position

    def begin(self, fragment: wire.CallFragment, call: ToolCall) -> int:
        if not call.id:
            call.id, call.minted_id = new_id("call_"), True
        position = self._positions[fragment.index] = len(self.calls)
        self.calls.append(call)
        if call.name and not self.busy:
            self.track.start(call)
        else:
            self._waiting.append((call, self._waiting_calls.setdefault(position, [])))
        return position

    def extend(self, position: int, arguments: str) -> None:
        if self.track.open is self.calls[position]:
            self.track.arguments(arguments)
        elif position in self._waiting_calls:
            self._waiting_calls[position].append(arguments)
        elif arguments.strip():
            raise bad_upstream("sent more arguments for a tool call that was complete")

    def add(self, part: Part) -> None:
        """Anything but a call."""
        if self.busy:
            self._waiting.append((part, []))
        else:
            self._emit(part)

    def flush(self) -> None:
        for part, pieces in self._waiting:
            if type(part) is ToolCall:
                if not part.name:
                    raise bad_upstream("sent a tool call without a name")
                part.arguments = "".join(pieces)
            self._emit(part)
        self._waiting.clear()

    @property
    def busy(self) -> bool:
        current = self.track.open
        return bool(self._waiting) or (type(current) is ToolCall and not self._is_finished(current))

    def _is_finished(self, call: ToolCall) -> bool:
        if self.track.open is call:
            return as_object("".join(self.track.pieces)) is not None
        return all(call is not waiting for waiting, _ in self._waiting)

    def _emit(self, part: Part) -> None:
        if isinstance(part, Text | Thinking):
            self.track.prose(part)
        else:
            self.track.whole(part)
