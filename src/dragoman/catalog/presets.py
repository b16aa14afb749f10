"""The data in presets.toml, and how its layers make a profile."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from msgspec import Struct

from dragoman.core.profiles import Profile

Layer = dict[str, Any]


class Preset(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    dialect: str
    base_url: str = ""
    key_variables: tuple[str, ...] = ()
    prices: str = ""  # Its name in genai-prices.
    # Which of the price list's entries are names that this API takes, and what goes before them.
    serves: tuple[str, ...] = ("*",)
    model_prefix: str = ""
    limits_url: str | None = None
    profile: Layer = {}
    # Further dialects at the same address, each with what differs from `profile` there.
    also_speaks: dict[str, Layer] = {}


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    models: tuple[str, ...]
    profile: Layer = {}
    dialect: str | None = None
    provider: str | None = None
    only_in: str | None = None  # The one dialect in which the provider serves these models.


class Presets(Struct, frozen=True, forbid_unknown_fields=True):
    dialects: dict[str, Layer]
    providers: dict[str, Preset]
    families: tuple[Family, ...]

    def layers(self, dialect: str, preset: str | None, model: str) -> list[Layer]:
        layers = [self.dialects[dialect]]
        if preset:
            layers += [self.providers[preset].profile, self.providers[preset].also_speaks.get(dialect, {})]
        return layers + [
            family.profile
            for family in self.families
            if (family.dialect == dialect or (preset and family.provider == preset))
            and matches(model, family.models)
        ]

    def only_dialect(self, preset: str | None, model: str) -> str | None:
        bound = (each for each in self.families if each.only_in and each.provider == preset)
        return next((family.only_in for family in bound if matches(model, family.models)), None)


@cache
def presets() -> Presets:
    return msgspec.toml.decode(files(__package__).joinpath("presets.toml").read_bytes(), type=Presets)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def build_profile(layers: Iterable[Layer]) -> Profile:
    merged: Layer = {"has": set(), "lacks": set()}
    for layer in layers:
        gained, lost = set(layer.get("has", ())), set(layer.get("lacks", ()))
        merged |= {**layer, "has": merged["has"] - lost | gained, "lacks": merged["lacks"] - gained | lost}
    return msgspec.convert(merged, Profile)
