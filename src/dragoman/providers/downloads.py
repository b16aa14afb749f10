"""Fetching a result from the address that its provider gave."""

from collections.abc import AsyncIterator

from yarl import URL

from dragoman.core.errors import bad_upstream
from dragoman.providers.fetching import Fetcher
from dragoman.providers.remote import Remote

_MAX_REDIRECTS = 5


async def download(remote: Remote, fetcher: Fetcher, address: str, most_bytes: int) -> AsyncIterator[bytes]:
    size = 0
    async for piece in _pieces(remote, fetcher, address):
        if (size := size + len(piece)) > most_bytes:
            raise bad_upstream(f"sent a file of more than {most_bytes >> 20} MiB")
        yield piece
    if not size:
        raise bad_upstream("sent an empty file")


async def _pieces(remote: Remote, fetcher: Fetcher, address: str) -> AsyncIterator[bytes]:
    """The provider's own origin gets its key. Any other gets none, and must be a public address."""
    for _ in range(_MAX_REDIRECTS + 1):
        if not remote.owns(address):
            async for piece in fetcher.stream(address):
                yield piece
            return
        async with remote.open("GET", address) as reply:
            if reply.status == 200:
                async for piece in reply.content.iter_any():
                    yield piece
                return
            try:
                address = str(reply.url.join(URL(reply.headers["Location"], encoded=True)))
            except (KeyError, ValueError):
                break
    raise bad_upstream("gave an address that does not lead to a file")
