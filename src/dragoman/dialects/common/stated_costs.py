"""What a provider says that it charged, in the usage of either of OpenAI's APIs."""

from typing import Any

from msgspec import Struct

from dragoman.core.calls import NANOS_PER_USD

_TICKS_PER_USD = 10**10
_MOST_USD = 10**6


class StatedCost(Struct, kw_only=True, gc=False):
    """Untyped, as other providers put other things under these names."""

    cost: Any = None  # OpenRouter's, in dollars.
    cost_details: Any = None
    is_byok: Any = None  # The model's maker bills the account too, and `cost` is only the fee.
    cost_in_usd_ticks: Any = None  # xAI's.


def read_stated_cost(stated: StatedCost) -> int | None:
    if stated.cost_in_usd_ticks is not None:
        return _nanos(stated.cost_in_usd_ticks, _TICKS_PER_USD)
    fee = _nanos(stated.cost)
    if fee is None or stated.is_byok is not True:
        return fee
    details = stated.cost_details
    upstream = _nanos(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    return None if upstream is None else fee + upstream


def _nanos(amount: Any, per_dollar: int = 1) -> int | None:
    if type(amount) in (int, float) and 0 <= amount < _MOST_USD * per_dollar:
        return round(float(amount) * NANOS_PER_USD / per_dollar)
    return None
