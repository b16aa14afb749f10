"""One turn of a stored conversation."""

from typing import Literal

from msgspec import Struct

# `interrupted` is a turn that was running when the gateway stopped.
Status = Literal["running", "completed", "failed", "cancelled", "interrupted"]


class Turn(Struct, gc=False):
    """Its content is its own dialect's JSON, which outlives releases and carries every signature."""

    id: str
    project: str
    dialect: str
    parent: str | None
    expires_at: float
    input: bytes  # What the client sent, without the earlier turns.
    background: bool = False
    status: Status = "running"
    reply: bytes = b""  # Until a background turn has ended, the document that announced it.
    events: bytes = b""  # Of a background stream, to send again.


class Outcome(Struct, gc=False):
    """What a writer has shown its client, as one document."""

    reply: bytes
    failed: bool = False
    names: tuple[str, ...] = ()  # Providers' ids for parts of it, by which the turn can be found.
