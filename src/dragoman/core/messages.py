"""Messages and their parts."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from dragoman.core.hosted import Step

Role = Literal["system", "developer", "user", "assistant"]
FieldPath = tuple[str, ...]
# A request's long text may stay the JSON string that it came as: most of an agent's traffic is then
# copied, never decoded. Such text has been checked, and is not empty.
Prose = str | Raw

_decode_string = msgspec.json.Decoder(str).decode


def decoded(text: Prose) -> str:
    return text if isinstance(text, str) else _decode_string(text)


class Extras(Struct, gc=False):
    """Fields that the neutral model has no place for. Their own dialect gets them back."""

    dialect: str
    fields: dict[FieldPath, Any]
    # Those among them that a request must not go ahead without.
    essential: tuple[FieldPath, ...] = ()

    def split_cache_mark(self) -> "tuple[Any, Extras]":
        """Anthropic's `cache_control`, which other dialects borrow, and all the rest."""
        rest = dict(self.fields)
        return rest.pop(("cache_control",), None), Extras(self.dialect, rest, self.essential)


class Signature(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """Reasoning state that only its issuer can verify, so nobody else is sent it."""

    dialect: str
    value: str
    # Empty when a client sent the signature bare: then any provider of its dialect may have it.
    issuer: str = ""
    # It only stands in for a missing signature, so dropping it loses nothing.
    placeholder: bool = False


class BasePart(Struct, kw_only=True, gc=False):
    signature: Signature | None = None
    extras: Extras | None = None
    # Where the part stands in the client's request. Set only on parts that a report could name.
    path: str = ""
    # How its own dialect wrote it, where the rest of that, such as an item's id, means nothing elsewhere.
    native: Any = None


class Text(BasePart):
    text: Prose
    # The block that the text stands for, which its own dialect gets in its place.
    original: "Opaque | None" = None


class Thinking(BasePart):
    text: str


class Media(BasePart):
    """Inline bytes, or a URL. The media type is empty when nothing tells it."""

    media_type: str
    data: bytes | None = None
    url: str | None = None
    filename: str | None = None
    # The block as the client wrote it, where its dialect has several forms for one thing.
    original: "Opaque | None" = None
    file: str | None = None  # A held file, which stands in for the one that the URL names.
    tokens: int | None = None  # An estimate, where more is known than the size.

    @property
    def kind(self) -> Literal["image", "audio", "video", "pdf", "text_file", "file"]:
        family, _, subtype = self.media_type.partition(";")[0].strip().lower().partition("/")
        if family == "image":
            return "image"
        if family == "audio":
            return "audio"
        if family == "video":
            return "video"
        if subtype == "pdf":
            return "pdf"
        if family == "text" or subtype in _TEXT_SUBTYPES or subtype.endswith(("+json", "+xml")):
            return "text_file"
        return "file"


_TEXT_SUBTYPES = frozenset(
    {"json", "jsonl", "x-ndjson", "xml", "yaml", "x-yaml", "toml", "sql", "rtf", "x-sh", "csv"}
    | {"javascript", "x-javascript", "typescript", "x-typescript", "x-python", "x-python-code"}
)


class ToolCall(BasePart):
    id: str
    name: str
    arguments: str  # Kept as written: models do emit invalid JSON.
    # The id is ours, made because the sender gave none.
    minted_id: bool = False


class ToolResult(BasePart):
    call_id: str
    content: "Prose | list[Part]"
    name: str = ""
    # The result as a JSON object, where the client sent one.
    structured: dict[str, Raw] | None = None
    is_error: bool | None = None
    minted_id: bool = False


class Opaque(BasePart):
    """Replayed to its own dialect; no other can take it, unless it is a hosted tool's work."""

    dialect: str  # Empty for a step that no provider can take back in this form.
    label: str
    body: dict[str, Any]
    hosted: bool = False
    # What the work was, for other dialects. Where a use and its result are two parts, one of them has it.
    step: Step | None = None


Part = Text | Thinking | Media | ToolCall | ToolResult | Opaque


def media_in(parts: "Iterable[Part]") -> Iterator[Media]:
    for part in parts:
        if type(part) is Media:
            yield part
        elif type(part) is ToolResult and isinstance(part.content, list):
            yield from media_in(part.content)


class Message(Struct, gc=False):
    """One turn. Tool results are parts of a user turn."""

    role: Role
    parts: list[Part]
    extras: Extras | None = None
    # The client wrote a list of blocks where its dialect would also take a string.
    listed: bool = False
    path: str = ""
