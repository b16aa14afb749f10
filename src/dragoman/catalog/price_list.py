"""Prices and context windows from genai-prices' bundled data, which is imported on first use."""

import time
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from dragoman.catalog.config import ModelConfig
from dragoman.catalog.prices import FREE, Price, Rates, rate

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_MILLION = 10**6
# Its name for a rate -> our bucket, and how many units the rate is for.
_BUCKETS = {
    "input_mtok": ("input", _MILLION),
    "output_mtok": ("output", _MILLION),
    "cache_read_mtok": ("cache_read", _MILLION),
    "cache_write_mtok": ("cache_write", _MILLION),
    "cache_write_1h_mtok": ("cache_write_1h", _MILLION),
    "output_reasoning_mtok": ("reasoning", _MILLION),
    "web_searches_kcount": ("search", 1000),
    "requests_kcount": ("request", 1000),
    **{f"input_{kind}_mtok": (f"input_{kind}", _MILLION) for kind in ("audio", "image", "video")},
    **{f"output_{kind}_mtok": (f"output_{kind}", _MILLION) for kind in ("audio", "image", "video")},
    **{f"cache_{kind}_read_mtok": (f"cache_read_{kind}", _MILLION) for kind in ("audio", "image", "video")},
}
# A configured rate replaces the listed rates that depend on it.
_REPLACES = {"input": ("input", "cache"), "output": ("output", "reasoning")}


@cache
def _providers() -> "dict[str, Provider]":
    from genai_prices.data import providers

    return {provider.id: provider for provider in providers}


def listed_models(provider: str) -> "list[ModelInfo]":
    return _providers()[provider].models if provider else []


def find_listing(provider: str, model: str) -> "ModelInfo | None":
    if not provider:
        return None
    return _providers()[provider].find_model(model, all_providers=list(_providers().values()))


class Pricing:
    """One model's price, which can depend on the date, the hour and the service tier."""

    def __init__(
        self, listing: "ModelInfo | None", config: ModelConfig, default: Price | None = None
    ) -> None:
        self._listing = listing
        self._default = default
        self._overrides = {
            field.removesuffix("_per_million"): rate(dollars, _MILLION)
            for field in config.__struct_fields__
            if field.endswith("_per_million") and (dollars := getattr(config, field)) is not None
        }
        self._minute = -1
        self._by_tier: dict[str | None, Price | None] = {}

    def at(self, timestamp: float | None = None, tier: str | None = None) -> Price | None:
        minute = int((timestamp or time.time()) // 60)  # Listed prices change on whole minutes.
        if minute != self._minute or len(self._by_tier) > 8:
            self._minute, self._by_tier = minute, {}
        if tier not in self._by_tier:
            self._by_tier[tier] = self._look_up(datetime.fromtimestamp(minute * 60, UTC), tier)
        return self._by_tier[tier]

    def _look_up(self, moment: datetime, tier: str | None) -> Price | None:
        price = self._default
        if self._listing:
            context = {"processing": tier} if tier == "batch" else {"service_tier": tier} if tier else None
            price = _convert(self._listing.get_prices(moment, context))
        if not self._overrides:
            return price
        price = price or Price({})
        tiers = tuple((start, self._override(rates)) for start, rates in price.long_context)
        return Price(self._override(price.rates), tiers)

    def _override(self, rates: Rates) -> Rates:
        replaced = tuple(prefix for bucket in self._overrides for prefix in _REPLACES.get(bucket, (bucket,)))
        return {
            name: value for name, value in rates.items() if not name.startswith(replaced)
        } | self._overrides


def _convert(listed: "ModelPrice") -> Price | None:
    given = {key: value for key, value in vars(listed).items() if value is not None}
    if not given:
        return FREE  # How the list marks a free model.
    if "input_mtok" not in given:
        return None

    def rates_above(prompt_tokens: int) -> Rates:
        rates = {}
        for key in given.keys() & _BUCKETS.keys():
            dollars = getattr(given[key], "base", given[key])
            for tier in getattr(given[key], "tiers", ()):
                dollars = tier.price if prompt_tokens >= tier.start else dollars
            bucket, per = _BUCKETS[key]
            rates[bucket] = rate(dollars, per)
        return rates

    starts = sorted({tier.start for value in given.values() for tier in getattr(value, "tiers", ())})
    return Price(rates_above(-1), tuple((start, rates_above(start)) for start in starts))
