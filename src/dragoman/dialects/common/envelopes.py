"""The envelope in which reasoning state crosses to another dialect and comes back.

It is base64, because Google's SDK decodes signatures and encodes them again.
"""

from typing import Any

import msgspec
import pybase64
from msgspec import Struct

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses
from dragoman.core.messages import Opaque, Part, Signature, Thinking, ToolCall
from dragoman.core.profiles import Profile
from dragoman.dialects.common.media import from_base64
from dragoman.dialects.common.wire import checked, decode, encode

# Nine bytes make twelve whole base64 characters, which are the same in both alphabets.
_VERSION_1 = b"dragoman1"
_PREFIX = pybase64.b64encode_as_string(_VERSION_1)
# Put before a signature's dialect, so that no writer takes what it holds for reasoning.
HOSTED_WORK = "hosted:"


class Envelope(Struct, array_like=True, omit_defaults=True):
    signature: Signature | None = None
    # Thinking that came before the signed part, and that the client's dialect has no other way to return.
    thoughts: list[tuple[str, Signature | None]] = []
    # The envelope rides on a block of its own, and belongs to the block before that one.
    detached: bool = False
    # It belongs to the block after its own instead.
    leading: bool = False

    def seal(self) -> str:
        return pybase64.b64encode_as_string(_VERSION_1 + msgspec.msgpack.encode(self))

    def restore_thoughts(self, parts: list[Part], path: str) -> None:
        """Puts the thoughts after the last call in `parts`, in place of any copies that the client sent."""
        if self.thoughts:
            start = max((at + 1 for at, part in enumerate(parts) if type(part) is ToolCall), default=0)
            thinking = [Thinking(text, signature=signature, path=path) for text, signature in self.thoughts]
            parts[start:] = [*thinking, *(part for part in parts[start:] if type(part) is not Thinking)]


_decode = msgspec.msgpack.Decoder(Envelope).decode


def is_sealed(value: str) -> bool:
    return value.startswith(_PREFIX)


def unseal(value: str, dialect: str, path: str) -> Envelope:
    """Reads a client's signature slot, which may also hold a bare signature of its own dialect."""
    if not is_sealed(value):
        return Envelope(Signature(dialect, value))
    try:
        return _decode(from_base64(value, path)[len(_VERSION_1) :])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise invalid(path, "the signature is damaged; send it back exactly as it came") from None


def slot_value(
    dialect: str, signature: Signature | None, thoughts: list[Thinking] | None = None
) -> str | None:
    """What goes in a client's signature slot."""
    if thoughts:
        return Envelope(signature, [(thought.text, thought.signature) for thought in thoughts]).seal()
    if signature is None:
        return None
    return signature.value if signature.dialect == dialect else Envelope(signature).seal()


def own_signature(part: Part, dialect: str, profile: Profile, losses: Losses, slot: str) -> str | None:
    """The part's signature if this provider issued it. Any other is reported as dropped."""
    signature = part.signature
    if signature is None:
        return None
    if signature.dialect == dialect and signature.issuer in ("", profile.issuer):
        return signature.value
    if not signature.placeholder:
        losses.drop(f"{part.path}.{slot}")
    return None


def pack_work(work: list[Opaque], issuer: str) -> Thinking:
    """A hosted tool's blocks as a signature, the one thing that every dialect carries back unchanged."""
    value = encode([part.body for part in work]).decode()
    return Thinking("", signature=Signature(HOSTED_WORK + work[0].dialect, value, issuer))


def unpack_work(signature: Signature, path: str) -> list[Part]:
    """Nothing unless every block is a tool's: a client can write an envelope, and so slip in any other."""
    dialect = signature.dialect.removeprefix(HOSTED_WORK)
    blocks = decode(checked(signature.value.encode(), path), list[dict[str, Any]], path)
    if not all(str(block.get("type")).endswith(("_call", "_tool_use", "_tool_result")) for block in blocks):
        return []
    return [Opaque(dialect, str(block["type"]), block, hosted=True, path=path) for block in blocks]
