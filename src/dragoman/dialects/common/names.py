"""Stable aliases for names and ids that a provider would refuse."""

import re
from functools import lru_cache
from hashlib import sha256

from dragoman.core.profiles import Profile

_LONGEST_CALL_ID = 40
_UNSAFE = re.compile(r"[^a-zA-Z0-9_]")
_compiled = lru_cache(maxsize=64)(re.compile)


def _digest(text: str, length: int) -> str:
    return sha256(text.encode()).hexdigest()[:length]


def tool_alias(name: str, profile: Profile) -> str:
    # Every provider takes a short identifier.
    if (name.isidentifier() and name.isascii() and len(name) <= 64) or not profile.tool_name_pattern:
        return name
    if _compiled(profile.tool_name_pattern).fullmatch(name):
        return name
    stem = _UNSAFE.sub("_", name)[:54]
    return f"{stem if stem[:1].isalpha() else 't' + stem}_{_digest(name, 8)}"


def call_id_alias(call_id: str, profile: Profile, native: bool) -> str:
    """Nine letters and digits, all that Mistral takes. A long native id may be the provider's own."""
    pattern = profile.call_id_pattern
    if (native or len(call_id) <= _LONGEST_CALL_ID) and (
        not pattern or _compiled(pattern).fullmatch(call_id)
    ):
        return call_id
    return _digest(call_id, 9)
