"""Reasoning items. A provider takes one back only with its id and encrypted content together."""

import msgspec

from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode, encode, present
from dragoman.dialects.openai_responses import wire

BETWEEN_SUMMARIES = "\n\n"

_decode_state = msgspec.json.Decoder(tuple[str | None, str | None, bool]).decode


def read_reasoning(item: wire.Item, path: str) -> tuple[str, str]:
    """Its text, and the value of its signature."""
    content = item.content
    blocks = content if isinstance(content, list) else []
    if isinstance(content, msgspec.Raw) and present(content):
        blocks = decode(content, list[wire.Block], f"{path}.content")
    in_full = "".join(decode(block.text, str, f"{path}.content") for block in blocks if present(block.text))
    text = in_full or BETWEEN_SUMMARIES.join(part.text for part in item.summary or ())
    return text, encode((item.id, item.encrypted_content, bool(in_full))).decode()


def write_reasoning(text: str, signature: str) -> Document | None:
    """None if the signature was not made here."""
    try:
        item_id, encrypted, in_full = _decode_state(signature)
    except msgspec.DecodeError:
        return None
    item: Document = {"type": "reasoning", "id": item_id} if item_id else {"type": "reasoning"}
    item["summary"] = [{"type": "summary_text", "text": text}] if text and not in_full else []
    if in_full:
        item["content"] = [{"type": "reasoning_text", "text": text}]
    if encrypted:
        item["encrypted_content"] = encrypted
    return item


def stands_alone(item: Document) -> bool:
    """Otherwise its id points at reasoning that the provider may hold."""
    return "encrypted_content" in item or "content" in item
