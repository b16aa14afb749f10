"""Prices and context windows from genai-prices' bundled data, which is imported on first use."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from dragoman.catalog.config import ModelConfig, RatesConfig
from dragoman.catalog.prices import FREE, Price, Rates, highest, rate, scaled
from dragoman.core.usage import SILENT

if TYPE_CHECKING:
    from genai_prices.types import MatchLogic, ModelInfo, ModelPrice, Provider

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
_REPLACES = {"input": ("input", "cache_read", "cache_write"), "output": ("output", "reasoning")}
# Providers have different names for the setting that chooses a tier.
_TIER_SETTINGS = ("service_tier", "processing", "speed")


@cache
def _providers() -> "dict[str, Provider]":
    from genai_prices.data import providers

    return {provider.id: provider for provider in providers}


def listed_models(provider: str) -> "list[ModelInfo]":
    return _providers()[provider].models if provider else []


def find_listing(provider: str, model: str) -> "ModelInfo | None":
    if not provider:
        return None
    listed, name = _providers()[provider], model.lower()
    by_name, patterns = _index(provider)
    first = by_name.get(name, len(listed.models))
    first = next((at for at, pattern in patterns if at < first and pattern.is_match(name)), first)
    if first < len(listed.models):
        return listed.models[first]
    return listed.find_model(model, all_providers=list(_providers().values()))


@cache
def _index(provider: str) -> "tuple[dict[str, int], list[tuple[int, MatchLogic]]]":
    """Models' places in the list, by exact name and by pattern.

    The library tries every model in turn, which takes quadratic time for a list of them all.
    """
    by_name: dict[str, int] = {}
    patterns = []
    for at, model in enumerate(listed_models(provider)):
        for clause in getattr(model.match, "or_", [model.match]):
            if name := getattr(clause, "equals", None):
                by_name.setdefault(name.lower(), at)
            else:
                patterns.append((at, clause))
    return by_name, patterns


class Pricing:
    """One model's price, which can depend on the date, the hour and the service tier."""

    def __init__(
        self,
        listing: "ModelInfo | None",
        config: ModelConfig,
        default: Price | None = None,
        factor: float = 1.0,
        tier_factors: Mapping[str, float] | None = None,
    ) -> None:
        """The factors are on the listed rates, and not on the config's."""
        self._tier_factors = tier_factors or {}
        self._factor = factor
        self._listing = listing
        self._config = config
        self._default = default
        self._minute = -1
        self._by_tier: dict[str | None, tuple[Price | None, Price | None]] = {}

    def at(self, timestamp: float | None = None, tier: str | None = None) -> Price | None:
        return self._prices(timestamp or time.time(), tier)[0]

    def ceiling(self, timestamp: float, tier: str | None) -> Price | None:
        """The most that a call can be billed at: a provider may serve it on the standard tier instead."""
        return self._prices(timestamp, tier)[1]

    def _prices(self, timestamp: float, tier: str | None) -> tuple[Price | None, Price | None]:
        minute = int(timestamp // 60)  # Listed prices change on whole minutes.
        if minute != self._minute or len(self._by_tier) > 8:
            self._minute, self._by_tier = minute, {}
        if tier not in self._by_tier:
            moment = datetime.fromtimestamp(minute * 60, UTC)
            # With `auto`, the account's settings at the provider choose.
            tiers = (tier, None, "priority") if tier == "auto" else (tier, None)
            prices = [self._look_up(moment, each) for each in dict.fromkeys(tiers)]
            self._by_tier[tier] = prices[0], prices[0] and highest([price for price in prices if price])
        return self._by_tier[tier]

    def _look_up(self, moment: datetime, tier: str | None) -> Price | None:
        price, config = self._default, self._config
        if self._listing:
            context = dict.fromkeys(_TIER_SETTINGS, tier) if tier else None
            price = _convert(self._listing.get_prices(moment, context))
            by_tier = self._tier_factors.get(tier or "")
            if price and by_tier and price == _convert(self._listing.get_prices(moment)):
                price = scaled(price, by_tier)
            if price and self._factor != 1:
                price = scaled(price, self._factor)
        price = _overridden(price, config)
        if price and (long := config.long_context):
            price = Price(price.rates, ((long.above_tokens, _override(price.rates, _rates(long))),))
        rates = tier and (config.tiers.get(tier) or config.tiers.get(tier.removesuffix(SILENT)))
        return _overridden(price, rates) if rates else price


class BatchPricing(Pricing):
    """The price through a provider's batch API, whatever tier its replies name."""

    def __init__(self, standard: Pricing, configured: float | None, usual: float | None) -> None:
        """Both are discounts: the operator's, and the one that the provider documents."""
        super().__init__(standard._listing, standard._config, standard._default, standard._factor)
        self._configured = configured
        self._usual = usual

    def _look_up(self, moment: datetime, tier: str | None) -> Price | None:
        standard, batch, config = (
            super()._look_up(moment, None),
            super()._look_up(moment, "batch"),
            self._config,
        )
        if "batch" in config.tiers or standard is None:
            return batch
        repriced = (config.input_per_million, config.output_per_million, config.long_context) != (None,) * 3
        if self._configured is None and not repriced and batch != standard:
            return batch
        discount = self._usual if self._configured is None else self._configured
        return scaled(standard, 1 - Decimal(str(discount or 0)))


def has_own_rates(config: ModelConfig) -> bool:
    return bool(_rates(config) or config.long_context or config.tiers)


def _rates(config: RatesConfig) -> Rates:
    return {
        field.removesuffix("_per_million").removeprefix("per_"): rate(
            dollars, 1 if field[:4] == "per_" else _MILLION
        )
        for field in RatesConfig.__struct_fields__
        if (dollars := getattr(config, field)) is not None
    }


def _overridden(price: Price | None, config: RatesConfig) -> Price | None:
    if not (overrides := _rates(config)):
        return price
    price = price or Price({})
    long_context = tuple((start, _override(rates, overrides)) for start, rates in price.long_context)
    return Price(_override(price.rates, overrides), long_context)


def _override(rates: Rates, overrides: Rates) -> Rates:
    replaced = tuple(prefix for bucket in overrides for prefix in _REPLACES.get(bucket, (bucket,)))
    return {**{name: value for name, value in rates.items() if not name.startswith(replaced)}, **overrides}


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
