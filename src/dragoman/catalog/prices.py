"""The one function that turns usage into money. All in integers."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct

from dragoman.core.usage import Modalities, Usage

# Rates are trillionths of a dollar for one unit, so that $0.0375 a million tokens is a whole number.
PICOS_PER_USD = 10**12
_PICOS_PER_NANO = 1000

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
    """Billionths of a dollar, to the nearest. None if something that was used has no price."""
    rates = price.rates
    for threshold, higher in price.long_context:
        if usage.prompt + usage.tool_prompt + usage.unlisted_input > threshold:
            rates = higher
    fresh = usage.input + usage.tool_prompt + usage.unlisted_input
    produced = usage.output + usage.unlisted_output
    if "input" not in rates or ("output" not in rates and (produced or usage.reasoning)):
        return None
    input_rate, output_rate = rates["input"], rates.get("output", 0)
    read_rate, write_rate = rates.get("cache_read", input_rate), rates.get("cache_write", input_rate)
    total = (
        fresh * input_rate
        + usage.cache_read * read_rate
        + usage.cache_write * write_rate
        + usage.cache_write_1h * rates.get("cache_write_1h", write_rate)
        + produced * output_rate
        + usage.reasoning * rates.get("reasoning", output_rate)
        + usage.searches * rates.get("search", 0)
        + rates.get("request", 0)
    )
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


def _surcharge(rates: Rates, bucket: str, base_rate: int, modalities: Modalities | None) -> int:
    """What a bucket's audio, image or video tokens cost beyond the rate that all of it was billed at."""
    return sum(
        count * (rates.get(f"{bucket}_{name}", base_rate) - base_rate)
        for name, count in (modalities or {}).items()
    )
