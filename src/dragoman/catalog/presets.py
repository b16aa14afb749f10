"""The data in presets.toml and clouds.toml, and how its layers make a profile."""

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
    batch_discount: float | None = None  # Set if it has its dialect's batch API.
    profile: Layer = {}
    cloud: str = ""  # Whose addresses, paths and credentials it has; see catalog/clouds.py.
    needs_address: bool = False  # Its key alone does not switch it on.
    like: str | None = None  # A preset whose models it serves, and whose profile and families come first.
    # Further dialects at the same address, each with what differs from `profile` there.
    also_speaks: dict[str, Layer] = {}


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    models: tuple[str, ...]
    profile: Layer = {}
    dialect: str | None = None
    provider: str | None = None
    # A dialect whose families apply here too, and the word at which its names start within these.
    borrows: tuple[str, str] | None = None
    only_in: str | None = None  # The one dialect in which the provider serves these models.


class Presets(Struct, frozen=True, forbid_unknown_fields=True):
    dialects: dict[str, Layer]
    providers: dict[str, Preset]
    families: tuple[Family, ...]

    def layers(self, dialect: str, preset: str | None, model: str) -> list[Layer]:
        layers = [self.dialects[dialect]]
        lineage = self._lineage(preset)
        for name in lineage:
            layers += [self.providers[name].profile, self.providers[name].also_speaks.get(dialect, {})]
        return layers + self._family_layers(dialect, lineage, model)

    def _family_layers(self, dialect: str, lineage: list[str], model: str) -> list[Layer]:
        layers = []
        for family in self.families:
            if (family.dialect == dialect or family.provider in lineage) and matches(model, family.models):
                if family.borrows:
                    lender, word = family.borrows
                    layers += self._family_layers(lender, [], word + model.partition(word)[2])
                layers.append(family.profile)
        return layers

    def _lineage(self, preset: str | None) -> list[str]:
        return [*self._lineage(self.providers[preset].like), preset] if preset else []

    def only_dialect(self, preset: str | None, model: str) -> str | None:
        bound = (each for each in self.families if each.only_in and each.provider in self._lineage(preset))
        return next((family.only_in for family in bound if matches(model, family.models)), None)


@cache
def presets() -> Presets:
    text = b"\n".join(
        files(__package__).joinpath(name).read_bytes() for name in ("presets.toml", "clouds.toml")
    )
    return msgspec.toml.decode(text, type=Presets)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def build_profile(layers: Iterable[Layer]) -> Profile:
    merged: Layer = {"has": set(), "lacks": set()}
    for layer in layers:
        gained, lost = set(layer.get("has", ())), set(layer.get("lacks", ()))
        merged |= {**layer, "has": merged["has"] - lost | gained, "lacks": merged["lacks"] - gained | lost}
    return msgspec.convert(merged, Profile)
