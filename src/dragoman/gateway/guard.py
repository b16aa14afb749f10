"""Projects share a provider's credential, so only the admin may point at what the provider holds."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Raw

from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.messages import Extras, Media, Message, Opaque, Part, ToolResult
from dragoman.core.requests import BaseRequest, EmbedRequest, Request
from dragoman.dialects.common.wire import decode_any
from dragoman.resources.copies import Copy

# What lies under these names is the client's own data or schema, where any word may be a key.
_FREE_FORM = {"metadata", "parameters", "inputschema", "schema", "args", "labels", "clientmetadata"}


def _plain(name: str) -> str:
    """Providers take several spellings, and some ignore letter case."""
    return name.replace("_", "").casefold()


class Guard:
    """Looks at what passes through unread. The rest of a request is written anew, and points at nothing."""

    def __init__(self, target: Target, copies: Iterable[Copy] = ()) -> None:
        self._own_urls = {copy.name for copy in copies}
        self._target = target
        self._dialect = target.provider.dialect
        guarded = [_plain(field) for field in target.profile.guarded_fields]
        self._whole_paths = {field for field in guarded if field[0] == "."}
        self._endings = tuple(f".{field}" for field in guarded if field[0] != ".")

    def check_options(self, request: BaseRequest) -> None:
        if isinstance(
            request, EmbedRequest
        ):  # Dialects share embeddings APIs, and so pass each other's fields.
            self._dialect = request.dialect
        self._extras(request.extras, "")
        if isinstance(request, Request):
            for hosted in request.hosted_tools:
                if hosted.dialect == self._dialect:
                    self._walk(hosted.body, hosted.path)
        elif isinstance(request, EmbedRequest):
            for item in request.inputs:
                if isinstance(item.content, list):
                    self._parts(item.content)

    def check_messages(self, messages: list[Message]) -> None:
        for message in messages:
            self._extras(message.extras, message.path or "message")
            self._parts(message.parts)

    def _parts(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self._extras(part.extras, part.path or "part")
            if type(part) is Opaque and part.dialect == self._dialect:
                self._walk(part.body, part.path or "part")
            elif type(part) is ToolResult and isinstance(part.content, list):
                self._parts(part.content)
            elif type(part) is Media:
                if part.url and part.url not in self._own_urls and not self._is_public(part.url):
                    raise self._refusal(part.path)
                if part.original:
                    self._parts([part.original])

    def _is_public(self, url: str) -> bool:
        """Anything else, such as `gs://`, the provider would read with the gateway's credential."""
        try:
            address, own = urlsplit(url), urlsplit(self._target.provider.base_url)
        except ValueError:
            return False
        host = (address.hostname or "").rstrip(".")
        at_provider = host == own.hostname or host in self._target.profile.file_hosts
        return address.scheme in ("http", "https") and not (at_provider and "files/" in unquote(address.path))

    def _extras(self, extras: Extras | None, path: str) -> None:
        if extras and extras.dialect == self._dialect:
            for field, value in extras.fields.items():
                self._walk({".".join(field): value}, path)

    def _walk(self, value: Any, path: str) -> None:
        if isinstance(value, Raw):
            value = decode_any(value) if bytes(memoryview(value)[:1]) in b"{[" else None
        if isinstance(value, list):
            for item in value:
                self._walk(item, path)
        elif isinstance(value, dict):
            for name, item in value.items():
                inner = f"{path}.{name}"
                if _plain(inner) in self._whole_paths or _plain(inner).endswith(self._endings):
                    raise self._refusal(inner.removeprefix("."))
                if _plain(name) not in _FREE_FORM:
                    self._walk(item, inner)

    def _refusal(self, path: str) -> GatewayError:
        problem = (
            f"this points at something that {self._target.provider.name} holds for all projects, or changes"
            " what it bills, so only the admin key may send it"
        )
        return GatewayError(Fault.FORBIDDEN, f"{path}: {problem}", field=path, final=True)
