"""Schema patterns for llama.cpp, which silently ignores any that are not in its own plain form."""

import re
from typing import Any

from msgspec import Raw

from dragoman.core.losses import unsupported
from dragoman.dialects.common.wire import decode_any, encode

_CLASSES = {"d": "0-9", "w": "A-Za-z0-9_", "s": " "}
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*]|\(\?.|.", re.DOTALL)
_CLASS = re.compile(r"\\(.)")


def with_plain_patterns(schema: Raw, path: str) -> Raw | None:
    """None if the schema has no patterns."""
    if b'"pattern"' not in bytes(schema):
        return None
    return Raw(encode(_rewrite(decode_any(schema), path)))


def _rewrite(node: Any, path: str) -> Any:
    if isinstance(node, list):
        return [_rewrite(item, path) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: _plain(value, path) if key == "pattern" and isinstance(value, str) else _rewrite(value, path)
        for key, value in node.items()
    }


def _plain(pattern: str, path: str) -> str:
    """The result may match fewer strings than the pattern does, but never one that it would not."""
    tokens = _TOKEN.findall(pattern)
    opening = "" if tokens[:1] == ["^"] else ".*"
    closing = "" if tokens[-1:] == ["$"] else ".*"
    body = [_plain_token(token) for token in tokens[not opening : len(tokens) - (not closing)]]
    if None in body:
        raise unsupported(path, f"the schema pattern {pattern!r}")
    return f"^{opening}({''.join(filter(None, body))}){closing}$"


def _plain_token(token: str) -> str | None:
    if token[0] == "[" and len(token) > 1:
        spelled = _CLASS.sub(lambda escape: _CLASSES.get(escape[1], escape[0]), token)
        return None if re.search(r"\\[DWSpP]", spelled) else spelled
    if token[0] == "\\" and token[1:].isalnum() and token[1] not in "ntr":
        members = _CLASSES.get(token[1].lower())
        return members and f"[{'^' if token[1].isupper() else ''}{members}]"
    if token.startswith("(?"):
        return "(" if token == "(?:" else None
    return None if token in "^$" else token
