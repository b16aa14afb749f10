"""Rules that choose a route's models by a call's tags."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from dragoman.catalog.config import Condition, Rule, Scalar

_ON_NUMBERS: dict[str, Callable[[float, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_ON_TEXT: dict[str, Callable[[str, str], bool]] = {
    "contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}


def applies(rule: Rule, tags: Mapping[str, str]) -> bool:
    return (
        all(name in tags and _equal(tags[name], value) for name, value in rule.tags.items())
        and all(_holds(condition, tags) for condition in rule.all)
        and (not rule.any or any(_holds(condition, tags) for condition in rule.any))
    )


def _holds(condition: Condition, tags: Mapping[str, str]) -> bool:
    actual, op, wanted = tags.get(condition.tag), condition.op, condition.value
    if op == "exists":
        return (actual is not None) == bool(wanted)
    if op in ("eq", "ne", "in", "not_in"):
        options = wanted if isinstance(wanted, tuple) else (wanted,)
        return (actual is not None and any(_equal(actual, each) for each in options)) == (op in ("eq", "in"))
    if actual is None:
        return False
    if op in _ON_TEXT:
        return _ON_TEXT[op](actual, f"{wanted:g}" if isinstance(wanted, float) else str(wanted))
    return (number := _number(actual)) is not None and _ON_NUMBERS[op](number, wanted)


def _equal(actual: str, wanted: Scalar) -> bool:
    """A tag is always text, but a rule may write `2` or `true`."""
    if isinstance(wanted, bool):
        return actual.lower() == str(wanted).lower()
    return actual == wanted if isinstance(wanted, str) else _number(actual) == wanted


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
