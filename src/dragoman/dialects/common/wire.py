"""Decoding JSON into wire types without losing the fields that they do not declare.

One pass of msgspec reads a body that has the expected shape. Where it objects, only the objects
around the surprise are taken apart by hand.
"""

import re
from functools import cache
from itertools import accumulate
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Raw, Struct

from dragoman.core.errors import Fault, GatewayError, malformed
from dragoman.core.messages import Extras, FieldPath, Prose

MAX_NESTING = 256
ABSENT = Raw()

T = TypeVar("T")
Size = Annotated[int, Meta(ge=0, le=2**31 - 1)]  # Small enough for the ledger to add up.

encode = msgspec.json.Encoder().encode
# Numbers keep their digits on the way through.
_decode_any = msgspec.json.Decoder(float_hook=Raw).decode
_decode_raw = msgspec.json.Decoder(Raw).decode
decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode

_NULL = Raw(b"null")
_ALL_BUT_OPENERS = bytes(byte for byte in range(256) if byte not in b"[{")
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
_STRING_OR_FILLER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]++')
_HALF_A_PAIR = re.compile(rb"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..", re.IGNORECASE)


class Unknown(dict[str, Raw]):
    """A type that msgspec cannot decode, so that no sender can fill it directly."""


class Wire(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    unknown: Unknown | None = None

    def undeclared(self, name: str) -> Raw | None:
        return self.unknown.get(name) if self.unknown else None


_LARGE_BODY = 2**20


def is_mostly_media(body: bytes) -> bool:
    """Then skipping over it twice would cost more than decoding the text around it. Base64 has no spaces."""
    middle = len(body) // 2
    return len(body) >= _LARGE_BODY and b" " not in body[middle : middle + 1024]


def decode(body: bytes | Raw, kind: type[T], path: str = "", *, protobuf: bool = False) -> T:
    """With `protobuf`, also take snake_case names, numbers in strings, and one item for a list."""
    hint: Any = kind
    try:
        try:
            return _decoder(hint).decode(body)  # type: ignore[no-any-return]
        except msgspec.ValidationError as error:
            return _rebuild(_decode_raw(body), kind, path, protobuf, error)  # type: ignore[no-any-return]
    except RecursionError:
        raise malformed(path, TOO_DEEP) from None
    except UnicodeDecodeError:
        raise malformed(path, "not valid UTF-8") from None
    except msgspec.DecodeError as error:
        raise NotJSON(_syntax_problem(bytes(body), error)) from None


def decode_any(json: bytes | str | Raw) -> Any:
    """For JSON that was only skipped over so far, which can still hold what has no value."""
    try:
        return _decode_any(json)
    except RecursionError:
        raise malformed("", TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise malformed(
            "", f"it holds a value that cannot be read ({str(error).partition(' - at ')[0]})"
        ) from None


class NotJSON(GatewayError):
    def __init__(self, problem: str) -> None:
        super().__init__(Fault.MALFORMED, f"The body is not valid JSON: {problem}")


def _syntax_problem(body: bytes, error: msgspec.DecodeError) -> str:
    if not body.strip():
        return "it is empty"
    if half := _HALF_A_PAIR.search(body):
        return f"{half[0].decode(errors='replace')} (byte {half.start()}) is half of a surrogate pair"
    return str(error).removeprefix("JSON is malformed: ")


@cache
def _decoder(hint: Any, strict: bool = True) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(hint, strict=strict)


def _build(raw: Raw, hint: Any, path: str, protobuf: bool) -> Any:
    try:
        return _decoder(hint).decode(raw)
    except msgspec.ValidationError as error:
        return _rebuild(raw, hint, path, protobuf, error)


def _rebuild(raw: Raw, hint: Any, path: str, protobuf: bool, error: msgspec.ValidationError) -> Any:
    struct, item = _shape(hint)
    opening = bytes(memoryview(raw)[:1])
    if struct and opening == b"{":
        return _build_struct(raw, struct, path, protobuf)
    if str(error).startswith("Expected `array` of length") and " - at " not in str(error):
        raise malformed(path, f"e{str(error)[1:]}") from None
    if item and opening == b"[":
        return [_build(each, item, f"{path}[{at}]", protobuf) for at, each in enumerate(_decode_items(raw))]
    if protobuf and item:
        return [_build(raw, item, f"{path}[0]", protobuf)]
    try:
        if protobuf:
            return _decoder(hint, strict=False).decode(raw)
    except msgspec.ValidationError:
        pass
    problem = str(error)
    raise malformed(path, problem[0].lower() + problem[1:]) from None


def _build_struct(raw: Raw, struct: type[Struct], path: str, protobuf: bool) -> Struct:
    fields, required = _fields(struct)
    prefix = f"{path}." if path else ""
    values: dict[str, Any] = {}
    unknown = Unknown()
    for key, member in decode_members(raw).items():
        field = fields.get(key) or (fields.get(camel_case(key)) if protobuf else None)
        if member == _NULL:
            continue
        if field:
            values[field.name] = _build(member, field.type, prefix + key, protobuf)
        else:
            unknown[key] = Raw(checked(member, prefix + key))
    for field in required:
        if field.name not in values:
            raise malformed(prefix + field.encode_name, "this field is required")
    if unknown and issubclass(struct, Wire):
        values["unknown"] = unknown
    return struct(**values)


@cache
def _fields(
    struct: type[Struct],
) -> tuple[dict[str, msgspec.structs.FieldInfo], list[msgspec.structs.FieldInfo]]:
    fields = [field for field in msgspec.structs.fields(struct) if field.name != "unknown"]
    return {field.encode_name: field for field in fields}, [field for field in fields if field.required]


@cache
def _shape(hint: Any) -> tuple[type[Struct] | None, Any]:
    """The struct that a hint allows, and the item type of the list that it allows."""
    struct = item = None
    for option in get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,):
        if get_origin(option) is Annotated:
            option = get_args(option)[0]
        if get_origin(option) is list:
            item = get_args(option)[0]
        elif isinstance(option, type) and issubclass(option, Struct):
            struct = option
    return struct, item


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def present(raw: Raw) -> bool:
    return bool(raw) and raw != _NULL


def checked(raw: Raw | bytes, path: str) -> bytes:
    """A copy of undecoded JSON, after the checks that skipping over it left out."""
    text = bytes(raw)
    if not text.isascii():
        try:
            text.decode()
        except UnicodeDecodeError:
            raise malformed(path, "not valid UTF-8") from None
    if len(text) > 2 * MAX_NESTING and len(text.translate(None, _ALL_BUT_OPENERS)) > MAX_NESTING:
        steps = (1 if bracket in b"[{" else -1 for bracket in _STRING_OR_FILLER.sub(b"", text))
        if max(accumulate(steps), default=0) > MAX_NESTING:
            raise malformed(path, TOO_DEEP)
    return text


def as_prose(raw: Raw) -> Prose | None:
    """Undecoded JSON as text, or None if it is not a string."""
    try:
        text = str(raw, "utf-8")
    except UnicodeDecodeError:
        raise malformed("", "not valid UTF-8") from None
    if text[:1] != '"':
        return None
    return raw if len(text) > 2 else ""


def required_prose(raw: Raw, path: str) -> Prose:
    text = as_prose(raw)
    if text is None:
        raise malformed(path, "expected a string" if present(raw) else "this field is required")
    return text


def decode_content(raw: Raw, block: Any, path: str) -> Any:
    """Content that `as_prose` did not take: an empty string, a list of blocks, or nothing."""
    return decode(raw, _text_or_list(block), path) if present(raw) else None


@cache
def _text_or_list(block: Any) -> Any:
    return str | list[block]


def checked_object(raw: Raw, path: str) -> bytes | None:
    """An optional JSON object, undecoded."""
    text = checked(raw, path)
    if text[:1] == b"{":
        return text
    if text in (b"", b"null"):
        return None
    raise malformed(path, "expected an object")


def optional_object(raw: Raw, path: str) -> Raw | None:
    return raw if checked_object(raw, path) else None


def as_object(text: str) -> Raw | None:
    """The JSON object that a string holds, if it holds one."""
    try:
        raw = _decode_raw(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    return raw if memoryview(raw)[0] == 0x7B else None


def readable(json: bytes) -> str:
    """JSON as text for a model, which reads `é` more easily than its escape."""
    try:
        return (encode(decode_any(json)) if b"\\u" in json else json).decode()
    except UnicodeDecodeError:
        raise malformed("", "not valid UTF-8") from None


def to_json(value: Any) -> Any:
    """A wire value as it was sent."""
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if type(value) is Raw:
        checked(value, "")
    if not isinstance(value, Wire):
        return value
    members = {
        key: to_json(member)
        for key, field in _fields(type(value))[0].items()
        if (member := getattr(value, field.name)) is not None and member is not ABSENT
    }
    return members | (value.unknown or {})


def gather(dialect: str, *holders: tuple[FieldPath, Wire | None], **declared: Any) -> Extras | None:
    """The unknown fields of some nested objects, and declared ones that have no neutral form."""
    fields: dict[FieldPath, Any] = {}
    for name, value in declared.items():
        if type(value) is not Raw:
            if value is not None:
                fields[name,] = to_json(value)
                if isinstance(value, dict | list):
                    checked(encode(fields[name,]), name)
        elif present(value):
            fields[name,] = Raw(checked(value, name))
    for parents, holder in holders:
        if holder is not None and holder.unknown:
            fields.update({(*parents, name): value for name, value in holder.unknown.items()})
    return Extras(dialect, fields) if fields else None


def mark_essential(extras: Extras | None, names: tuple[str, ...]) -> None:
    if extras:
        extras.essential += tuple((name,) for name in names if (name,) in extras.fields)


def extend(
    extras: Extras | None, dialect: str, path: FieldPath, value: Any, essential: bool = False
) -> Extras:
    extras = extras or Extras(dialect, {})
    extras.fields[path] = value
    if essential:
        extras.essential += (path,)
    return extras
