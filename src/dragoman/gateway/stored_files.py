"""Putting a project's files into a prompt: inline, or as the provider's own copy."""

import re
import time
from hashlib import sha256
from urllib.parse import urlsplit

from msgspec.structs import replace

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.catalog.providers import Provider
from dragoman.core.errors import NOT_READY, Fault, GatewayError, invalid
from dragoman.core.files import FILE_ID, File
from dragoman.core.losses import unsupported
from dragoman.core.messages import Media
from dragoman.gateway.estimates import stored_tokens
from dragoman.providers import gemini_storage
from dragoman.providers.fetching import Fetcher
from dragoman.providers.remote import Remote
from dragoman.resources import registered
from dragoman.resources.copies import Copy
from dragoman.resources.files import missing
from dragoman.resources.shelf import Shelf

MAX_INLINE_BYTES = 100 * 2**20  # In one request.

_LEAST_UPLOADED = 256 * 2**10
_RETRY_SECONDS = 90
_FILE_URL = re.compile(r"(?:https?://[^?#]+/v1(?:beta|alpha)?/)?files/([a-z0-9_-]+)(?::download)?(?:\?.*)?")
_GOOGLE = "generativelanguage.googleapis.com"


def holder_of(provider: Provider, *more: str) -> str:
    """A copy belongs to one credential at one address."""
    credential = sha256(f"{provider.base_url} {provider.api_key}".encode()).hexdigest()[:16]
    return " ".join((provider.name, credential, *more))


def file_name_in(media: Media) -> str | None:
    named = _FILE_URL.fullmatch(media.url or "")
    return named[1] if named else media.url if FILE_ID.fullmatch(media.url or "") else None


async def find_file(shelf: Shelf, project: str, media: Media, target: Target | None = None) -> File | None:
    """None if the URL does not name a file of the gateway's."""
    if media.file is not None:
        return await shelf.files.get(project, media.file, held=True)
    if not (name := file_name_in(media)):
        return None
    file = await shelf.files.find(project, name)
    if file is None:
        host = (media.url or "").partition("://")[2].partition("/")[0]
        if host == _GOOGLE or (target and host and host == urlsplit(target.provider.base_url).netloc):
            return None  # The provider's own, which the guard decides about.
        raise missing(name)
    if file.state != "active":
        problem = (
            f"The File {file.name} is not in an ACTIVE state and usage is not allowed. {file.error or ''}"
        )
        raise GatewayError(
            Fault.INVALID, f"{media.path}: {problem.strip()}", field=media.path, code=NOT_READY
        )
    return file


class StoredFiles:
    """For one attempt."""

    def __init__(self, shelf: Shelf, tab: Tab, target: Target, remote: Remote, fetcher: Fetcher) -> None:
        self._shelf = shelf
        self._tab = tab
        self._target = target
        self._remote = remote
        self._fetcher = fetcher
        self._room = MAX_INLINE_BYTES
        self.copies: list[Copy] = []

    async def resolve(self, media: Media) -> Media:
        file = await find_file(self._shelf, self._tab.project, media, self._target)
        if file is None:
            return media
        stated = media.media_type if not media.media_type.endswith("/*") else ""
        media = replace(media, media_type=stated or file.media_type, url=None, original=None, file=None)
        if file.location:
            return await self._read_registered(file.location, media)
        if not file.size:
            raise invalid(media.path, f"the file {file.name} is empty")
        media.tokens, has = stored_tokens(media, file), self._target.profile.has
        if (
            {"file_upload", media.kind} <= has
            and file.size >= _LEAST_UPLOADED
            and (uri := await self._copy(file))
        ):
            return replace(media, url=uri)
        if media.kind not in ("pdf", "text_file") and not self._target.profile.allows(media.kind, True):
            raise unsupported(media.path, f"{media.media_type} input")
        self._take_room(file.size, media)
        return replace(media, data=await self._shelf.files.read_all(file))

    def _take_room(self, size: int, media: Media) -> None:
        self._room -= size
        if self._room < 0:
            raise unsupported(media.path, f"more than {MAX_INLINE_BYTES >> 20} MiB of files in one request")

    async def _copy(self, file: File) -> str | None:
        async def upload() -> tuple[str | None, float]:
            try:
                return await gemini_storage.upload(self._remote, file, self._shelf.files.read(file))
            except GatewayError:
                if file.size > self._room:
                    raise
                return None, time.time() + _RETRY_SECONDS  # It goes inline meanwhile.

        copy = await self._shelf.copies.obtain(file.blob, holder_of(self._target.provider), upload)
        self.copies += [copy] if copy.name else []
        return copy.name

    async def _read_registered(self, uri: str, media: Media) -> Media:
        """The provider is never given the address, as it could read it with the gateway's credential."""
        if registered.is_allowed(uri, self._shelf.files.config):
            data = await registered.read(uri, media.path, self._room)
        elif self._fetcher.enabled:
            [(served, data)] = (
                await self._fetcher.fetch_all([(registered.public_url(uri), media.path)])
            ).values()
            if media.media_type == "application/octet-stream":
                media.media_type = served.partition(";")[0] or media.media_type
        else:
            raise invalid(
                media.path, "this file is not under files.registered_prefixes, and media.fetch is off"
            )
        self._take_room(self._room + 1 if data is None else len(data), media)
        return replace(media, data=data)
