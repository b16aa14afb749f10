"""What the gateway needs of a provider's batch API."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct

from dragoman.core.errors import GatewayError, bad_upstream
from dragoman.dialects.common.sides import Outgoing
from dragoman.dialects.common.wire import encode
from dragoman.jobs.lines import read_items
from dragoman.jobs.provider_batches.chunks import Chunk
from dragoman.providers.remote import Remote
from dragoman.providers.transport import MAX_REPLY_BYTES

T = TypeVar("T")

CLOCK_SLACK_SECONDS = 600  # Between the provider's clock and ours.
Result = tuple[str, bytes | GatewayError]  # A label, and the body that an ordinary call would have had.


class Ended(Struct):
    results: AsyncIterator[Result]
    busy: bool = False  # It was turned away because the provider's queue is full.


def decoded(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise bad_upstream("sent a batch reply that cannot be read") from None


class BatchApi(ABC):
    """Made for one step with one chunk."""

    most_items: ClassVar[int] = 10_000
    headers: ClassVar[Mapping[str, str]] = {}  # For every call.

    def __init__(self, remote: Remote, chunk: Chunk) -> None:
        self.remote = remote
        self.chunk = chunk

    @staticmethod
    def takes(outgoing: Outgoing) -> bool:
        return True

    @abstractmethod
    def line(self, label: str, outgoing: Outgoing) -> bytes: ...

    @abstractmethod
    async def submit(self, lines: list[bytes], headers: Mapping[str, str]) -> str:
        """Returns the handle."""

    @abstractmethod
    async def find(self, taken: Collection[str | None]) -> str | None:
        """The handle, if a submission whose answer was lost did arrive. Raises while it cannot tell."""

    @abstractmethod
    async def poll(self) -> Ended | None: ...

    @abstractmethod
    async def cancel(self) -> None: ...

    @abstractmethod
    async def erase(self) -> None:
        """Deletes all that the provider lets us, whether or not the chunk has a handle."""

    async def ask(
        self, kind: type[T], method: str, path: str, data: Any = None, headers: Mapping[str, str] = {}
    ) -> T:
        async with self.remote.open(method, path, {**self.headers, **headers}, data) as reply:
            if reply.status >= 300:
                raise bad_upstream("answered a batch call with a redirect")
            return decoded(await reply.read() or b"{}", kind)

    async def remove(self, path: str) -> None:
        try:
            await self.ask(object, "DELETE", path)
        except GatewayError as error:
            if error.status != 404:
                raise

    async def lines(self, path: str, kind: type[T]) -> AsyncGenerator[T, None]:
        """A line that cannot be read is left out, so that it costs only its own item."""
        async with self.remote.open("GET", path, self.headers) as reply:
            if reply.status >= 300:
                raise bad_upstream("answered a batch call with a redirect")
            async for items in read_items(reply.content.iter_any(), MAX_REPLY_BYTES):
                for item in items:
                    try:
                        line = decoded(item.line, kind)
                    except GatewayError:
                        continue
                    yield line

    def failure(self, status: int, details: object) -> GatewayError:
        return self.remote.side.read_error(status, encode({"error": details}))
