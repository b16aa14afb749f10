"""The two sides that a dialect can fill: facing clients, and facing providers."""

from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from msgspec import Struct

from dragoman.core.errors import GatewayError
from dragoman.core.events import Event, Finish
from dragoman.core.losses import Losses, unsupported
from dragoman.core.profiles import Profile
from dragoman.core.replies import Embeddings, Reply
from dragoman.core.requests import EmbedRequest, Request
from dragoman.core.turns import Outcome
from dragoman.core.usage import TokenCount
from dragoman.dialects.common.media_side import MediaSide
from dragoman.dialects.common.reader import ReadOptions, ReplyReader
from dragoman.dialects.common.wire import encode

Document = dict[str, Any]


class ReplyWriter(Protocol):
    """Made for one call. It keeps nothing of the request but its options."""

    content_type: str
    # Seconds until `stream` should be called again even if no event has come.
    flush_in: float | None

    def can_write(self, finish: Finish) -> bool:
        """False where the dialect could show this finish only as a success. It then becomes an error."""

    def whole(self, reply: Reply) -> bytes: ...

    def stream(self, events: list[Event]) -> bytes: ...


class StorableWriter(ReplyWriter, Protocol):
    def outcome(self) -> Outcome:
        """Asked after `whole`, or after `stream` has been given an `End` or a `Failure`."""


class BackgroundWriter(StorableWriter, Protocol):
    """`stream` is given a `Failure` even where the client does not stream."""

    def announce(self) -> bytes:
        """The document of a turn that has yet to run. A stream's first events come with the next `stream`."""


class ErrorReply(Struct):
    status: int
    body: Document


class ClientSide(Struct, frozen=True, kw_only=True):
    name: str
    write_error: Callable[[GatewayError], ErrorReply]


class Outgoing(Struct, gc=False):
    """A request for a provider. The path follows its base URL."""

    path: str
    document: Document
    headers: tuple[tuple[str, str], ...] = ()
    _encoded: bytes | None = None

    def encoded(self) -> bytes:
        if self._encoded is None:
            self._encoded = encode(self.document)
        return self._encoded

    def sealed(self) -> "Outgoing":
        """The bytes alone. A document costs far less to free now than once it has left the CPU's cache."""
        return Outgoing(self.path, {}, self.headers, self.encoded())


def _cannot_embed(*_: object) -> NoReturn:
    raise unsupported("model", "embeddings")


class ProviderSide(Struct, frozen=True, kw_only=True):
    name: str
    auth_headers: Callable[[str], dict[str, str]]
    write_request: Callable[[Request, str, Profile, Losses], Outgoing]
    reader: Callable[[ReadOptions], ReplyReader]
    read_error: Callable[[int, bytes], GatewayError]
    write_count: Callable[[Request, str, Profile, Losses], Outgoing]
    read_count: Callable[[bytes], TokenCount]
    write_embed: Callable[[EmbedRequest, str, Profile, Losses], Outgoing] = _cannot_embed
    read_embeddings: Callable[[bytes], Embeddings] = _cannot_embed
    media: MediaSide | None = None
