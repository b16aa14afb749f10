"""The listed prices of image and video models."""

from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dragoman.catalog.config import ModelConfig
from dragoman.catalog.presets import Preset, matches


class _Listing(Struct, forbid_unknown_fields=True):
    list: str
    models: tuple[str, ...]
    price: ModelConfig
    cloud: str | None = None  # The only one at which this price holds.


@cache
def _listings() -> list[_Listing]:
    text = files(__package__).joinpath("media_prices.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[_Listing]])["prices"]


def find_media_price(preset: Preset, model: str) -> ModelConfig | None:
    for each in _listings() if preset.prices else ():
        if each.list == preset.prices and each.cloud in (None, preset.cloud) and matches(model, each.models):
            return each.price
    return None


def with_media_price(config: ModelConfig, preset: Preset, model: str) -> ModelConfig:
    """A configured price replaces the listed one at every resolution."""
    listed = find_media_price(preset, model)
    if listed is None or config.per_image is not None or config.per_video_second is not None:
        return config
    tiers = listed.tiers | config.tiers
    return replace(config, per_image=listed.per_image, per_video_second=listed.per_video_second, tiers=tiers)
