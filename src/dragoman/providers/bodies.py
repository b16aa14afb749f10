"""A reply's bytes, wherever they come from."""

from typing import Protocol


class Body(Protocol):
    """A provider's successful reply."""

    async def read(self) -> bytes:
        """Whatever has arrived; no bytes at the end."""

    async def read_all(self) -> bytes: ...

    def close(self, finished: bool = False) -> None: ...


class ReadyBody:
    """A reply that is already complete."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    async def read(self) -> bytes:
        data, self._data = self._data, b""
        return data

    read_all = read

    def close(self, finished: bool = False) -> None:
        self._data = b""
