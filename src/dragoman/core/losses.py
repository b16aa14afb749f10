"""What translation could not carry as it was."""

from typing import Any

from dragoman.core.errors import Fault, GatewayError
from dragoman.core.messages import Extras


def unsupported(path: str, what: str) -> GatewayError:
    """A refusal. The gateway adds the model's name, and tries the route's next model."""
    return GatewayError(Fault.UNSUPPORTED, what, field=path)


class Losses:
    """Field paths, in the sender's spelling, each listed once and in order."""

    __slots__ = ("dropped", "emulated")

    def __init__(self) -> None:
        self.dropped: dict[str, None] = {}
        self.emulated: dict[str, None] = {}

    def drop(self, path: str) -> None:
        self.dropped[path] = None

    def emulate(self, path: str) -> None:
        self.emulated[path] = None

    def carry(self, extras: Extras, dialect: str, into: dict[str, Any], path: str = "") -> None:
        """Give extras back to their own dialect. For any other, report or refuse them."""
        if extras.dialect != dialect:
            self.discard(extras, path)
            return
        for (*parents, name), value in extras.fields.items():
            holder = into
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder.setdefault(name, value)

    def discard(self, extras: Extras, path: str = "") -> None:
        for field in extras.fields:
            full_path = ".".join((path, *field) if path else field)
            if field in extras.essential:
                raise unsupported(full_path, "this setting")
            self.drop(full_path)
