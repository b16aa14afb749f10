"""The data in knowledge.toml."""

from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from dragoman.catalog.presets import matches


class Vendor(Struct, frozen=True, forbid_unknown_fields=True):
    preset: str | None = None  # Without one, it speaks OpenAI's Chat Completions.
    base_url: str | None = None
    key_variable: str | None = None
    address_variable: str | None = None
    needs_address: bool = False
    any_server: bool = False  # At another address it is only a dialect, and not that vendor.
    endings: tuple[str, ...] = ()  # LiteLLM takes an address with these; we do not.
    suffix: str = ""  # And we need this.
    settings: dict[str, tuple[str, ...]] = {}  # Ours, and LiteLLM's names for it.
    variables: dict[str, str] = {}  # Ours, and the variable that LiteLLM falls back on.
    prefixes: tuple[str, ...] = ()  # Before a model's name, these only choose among LiteLLM's code paths.
    qualifier: str = ""  # What LiteLLM puts before a short name.
    bare: tuple[str, ...] = ()  # Models that are its own when no vendor is named.


class Knowledge(Struct, frozen=True, forbid_unknown_fields=True):
    vendors: dict[str, Vendor]
    synonyms: dict[str, str]
    prices: dict[str, str]
    features: dict[str, str]
    strategies: dict[str, str]
    reasons: dict[str, tuple[str, ...]]

    def reason(self, name: str) -> str:
        found = (reason for reason, names in self.reasons.items() if matches(name, names))
        return next(found, "Dragoman has no such setting")


@cache
def knowledge() -> Knowledge:
    return msgspec.toml.decode(files(__package__).joinpath("knowledge.toml").read_bytes(), type=Knowledge)
