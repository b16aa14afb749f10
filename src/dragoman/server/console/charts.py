"""Charts' geometry, in percentages, so that a chart fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct

from dragoman.accounts.periods import DAY
from dragoman.server.admin.views import moment

_TIME_LABELS = 4


class Series(Struct):
    name: str
    colour: str
    values: list[float | None]


class Mark(Struct):
    """A box, or a line from (x, y) that goes `width` to the right and `height` down."""

    colour: str
    x: float
    y: float
    width: float
    height: float


class Column(Struct):
    x: float
    start: int
    label: str  # Empty for most.
    note: str


class Chart(Struct):
    title: str
    lines: bool
    marks: list[Mark]
    columns: list[Column]
    ticks: list[str]  # From the top down.
    daily: bool


def draw(
    title: str, starts: range, series: Sequence[Series], spell: Callable[[float], str], lines: bool = False
) -> Chart:
    """Stacked bars, or lines for values that do not add up."""
    stacks = [[(each, value) for each in series if (value := each.values[at])] for at in range(len(starts))]
    heights = [[value for _, value in stack] for stack in stacks]
    top = _round_up(max(max(each, default=0) if lines else sum(each) for each in heights))
    width, daily = 100 / len(starts), starts.step >= DAY
    marks, columns, every = [], [], math.ceil(len(starts) / _TIME_LABELS)
    ends: dict[str, tuple[float, float]] = {}
    for at, (start, stack) in enumerate(zip(starts, stacks, strict=True)):
        x, floor = at * width, 100.0
        for each, value in stack:
            height = 100 * value / top
            if lines:
                point = x + width / 2, 100 - height
                before, ends[each.colour] = ends.get(each.colour, point), point
                marks.append(Mark(each.colour, *point, before[0] - point[0], before[1] - point[1]))
            else:
                floor -= height
                marks.append(Mark(each.colour, x + width * 0.12, floor, width * 0.76, height))
        when = moment(start)
        label = when.strftime("%d %b" if daily else "%H:%M") if at % every == every // 2 else ""
        heading = when.strftime("%d %b %Y" if daily else "%d %b, %H:%M UTC")
        note = "\n".join([heading, *(f"{each.name}: {spell(value)}" for each, value in stack)])
        columns.append(Column(x, start, label, note))
    ticks = [spell(top * part) for part in (1, 0.5, 0)] if marks else []
    return Chart(title, lines, marks, columns, ticks, daily)


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    if isinstance(value, int) and value <= 10:
        return max(value + value % 2, 2)
    unit = 10.0 ** math.floor(math.log10(value or 1))
    return next(top for factor in (1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if (top := factor * unit) >= value)
