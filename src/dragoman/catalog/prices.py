"""The one function that turns usage into money. All in integers."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct

from dragoman.core.usage import Modalities, Usage

# Rates are trillionths of a dollar for one unit, so that $0.0375 a million tokens is a whole number.
PICOS_PER_USD = 10**12
_PICOS_PER_NANO = 1000

_SIDES = (
    ("input", "input"),
    ("cache_read", "input"),
    ("cache_write", "input"),
    ("output", "output"),
    ("reasoning", "output"),
)
# Google bills a PDF's pages as images.
_BILLED_AS = {"document": "image"}
_TOKENS = tuple(prefix for prefix, _ in _SIDES)

Rates = Mapping[str, int]


class Price(Struct, frozen=True):
    """Rates by bucket: `input`, `cache_read`, `input_audio`, ... A missing one takes its parent's."""

    rates: Rates
    # Prompts of more than so many tokens are billed wholly at other rates. Ascending.
    long_context: tuple[tuple[int, Rates], ...] = ()

    def per_million(self, bucket: str) -> float | None:
        return self.rates[bucket] * 10**6 / PICOS_PER_USD if bucket in self.rates else None


FREE = Price({"input": 0, "output": 0})


def rate(dollars: Decimal | float, per: int) -> int:
    return round(Decimal(str(dollars)) * PICOS_PER_USD / per)


def cost(price: Price, usage: Usage) -> int | None:
    """Billionths of a dollar, to the nearest, for holds and bills alike.

    None if tokens were used that have no price. For anything else that has none, see `is_complete`.
    """
    rates = price.rates
    for threshold, higher in price.long_context:
        if usage.billed_input > threshold:
            rates = higher
    fresh = usage.input + usage.tool_prompt + usage.unlisted_input
    produced = usage.output + usage.unlisted_output
    if ("input" not in rates and usage.billed_input) or ("output" not in rates and usage.billed_output):
        return None
    input_rate, output_rate = rates.get("input", 0), rates.get("output", 0)
    read_rate, write_rate = rates.get("cache_read", input_rate), rates.get("cache_write", input_rate)
    total = (
        fresh * input_rate
        + usage.cache_read * read_rate
        + usage.cache_write * write_rate
        + usage.cache_write_1h * rates.get("cache_write_1h", write_rate)
        + produced * output_rate
        + usage.reasoning * rates.get("reasoning", output_rate)
        + rates.get("request", 0)
    )
    if usage.searches or usage.images or usage.video_seconds or usage.cache_token_seconds:
        total += sum(count * rates.get(bucket, 0) // per for bucket, count, per in _units(usage))
    if usage.prompt_modalities or usage.output_modalities:
        cached = usage.cache_modalities or {}
        uncached = {
            name: max(count - cached.get(name, 0), 0)
            for name, count in (usage.prompt_modalities or {}).items()
        }
        total += _surcharge(rates, "input", input_rate, uncached)
        total += _surcharge(rates, "input", input_rate, usage.tool_modalities)
        total += _surcharge(rates, "cache_read", read_rate, cached)
        total += _surcharge(rates, "output", output_rate, usage.output_modalities)
    return (max(total, 0) + _PICOS_PER_NANO // 2) // _PICOS_PER_NANO


def _units(usage: Usage) -> tuple[tuple[str, int, int], ...]:
    """Each bucket, its count, and how many of them its rate is for."""
    return (
        ("search", usage.searches, 1),
        ("image", usage.images, 1),
        ("video_second", usage.video_seconds, 1),
        ("cache_storage", usage.cache_token_seconds, 3600),
    )


def is_complete(price: Price, usage: Usage) -> bool:
    """Whether all that was used besides tokens has a price."""
    if usage.searches or usage.images or usage.video_seconds or usage.cache_token_seconds:
        return all(bucket in price.rates for bucket, count, _ in _units(usage) if count)
    return True


def highest(prices: list[Price]) -> Price:
    """A price at which plain tokens cost at least what any kind of token does at any of these."""

    def merged(prompt_tokens: int) -> Rates:
        rates: dict[str, int] = {}
        for price in prices:
            for each in (
                price.rates,
                *(rates for start, rates in price.long_context if start <= prompt_tokens),
            ):
                for bucket, value in each.items():
                    side = next((side for prefix, side in _SIDES if bucket.startswith(prefix)), bucket)
                    rates[side] = max(rates.get(side, 0), value)
        return rates

    starts = sorted({start for price in prices for start, _ in price.long_context})
    return Price(merged(-1), tuple((start, merged(start)) for start in starts))


def scaled(price: Price, factor: Decimal | float) -> Price:
    """A discount or premium, which is on tokens alone."""
    exact = Decimal(str(factor))

    def changed(rates: Rates) -> Rates:
        return {
            name: round(each * exact) if name.startswith(_TOKENS) else each for name, each in rates.items()
        }

    return Price(changed(price.rates), tuple((at, changed(rates)) for at, rates in price.long_context))


def _surcharge(rates: Rates, bucket: str, base_rate: int, modalities: Modalities | None) -> int:
    """What a bucket's audio, image or video tokens cost beyond the rate that all of it was billed at."""
    return sum(
        count * (rates.get(f"{bucket}_{_BILLED_AS.get(name, name)}", base_rate) - base_rate)
        for name, count in (modalities or {}).items()
    )
