"""Templates, and how they spell numbers and times."""

from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragoman.core.money import price_text
from dragoman.server.admin.views import moment

if TYPE_CHECKING:
    from jinja2 import Environment

_UNKNOWN = "–"


def money(dollars: float | None) -> str:
    """To the cent, or to three figures for less than a dollar."""
    if dollars is None:
        return _UNKNOWN
    size = abs(dollars)
    return "−" * (dollars < 0) + price_text(f"{size:,.2f}" if size >= 1 else f"{float(f'{size:.3g}'):.9f}")


def _scaled(value: float | None, units: dict[str, float]) -> str:
    if value is None:
        return _UNKNOWN
    unit = next((unit for unit, size in reversed(units.items()) if value >= size), next(iter(units)))
    scaled = value / units[unit]
    return (f"{scaled:.3g}" if scaled < 100 else f"{scaled:.0f}") + unit


def compact(value: float | None) -> str:
    return _scaled(value, {"": 1, "k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12})


def duration(milliseconds: float | None) -> str:
    return _scaled(milliseconds, {" ms": 1, " s": 1e3, " min": 6e4, " h": 3.6e6})


def _size(count: int) -> str:
    return _scaled(count, {" B": 1, " KiB": 2**10, " MiB": 2**20, " GiB": 2**30})


def _number(count: int | None) -> str:
    return _UNKNOWN if count is None else f"{count:,}"


def _share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}".removesuffix(".0") + "%" if whole else _UNKNOWN


def _moment(when: float | datetime) -> datetime:
    return when if isinstance(when, datetime) else moment(when)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    spellings: list[Any] = [money, compact, duration, _size, _number, _share, _moment]
    environment.filters |= {each.__name__.lstrip("_"): each for each in spellings}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)
