"""Results as a Markdown table, the widest gap first."""

from benchmarks.features.measure import SCALES, Cost, Result
from benchmarks.report import number, table

_WORSE_THAN_LINEAR = 1.5  # Leaves room for noise, and for inputs that outgrow the processor's cache.


def gap(result: Result) -> float:
    """Dragoman's cost over the peer's, or else over the bare cost, at the size where that is more."""
    return max(cost.ours / _reference(cost) for cost in result.costs)


def grows_too_fast(result: Result) -> bool:
    """Faster than the size, and than the cost of moving the bytes."""
    usual, large = result.costs
    return large.ours / usual.ours > _WORSE_THAN_LINEAR * max(SCALES[1], large.bare / usual.bare)


def as_markdown(results: list[Result], condensed: bool) -> str:
    ranked = sorted((result for result in results if not result.error), key=gap, reverse=True)
    if condensed:
        worst: dict[str, Result] = {}
        for result in ranked:
            worst.setdefault(result.feature, result)
        ranked = list(worst.values())
    interface = "Slowest interface" if condensed else "Interface"
    header = ["Feature", interface, "Usual size", "ms", "At 10x, ms", "Beside", "ms", "At 10x, ms", "Gap"]
    notes = [
        f"- {result.feature}, {result.interface}: {result.error or 'grows faster than its input'}"
        for result in results
        if result.error or grows_too_fast(result)
    ]
    return "\n".join([table(header, "lllrrlrrr", list(map(_row, ranked))), "", *notes]).rstrip()


def _reference(cost: Cost) -> float:
    return cost.peer or cost.bare


def _row(result: Result) -> list[str]:
    return [
        result.feature,
        result.interface.replace(":", " → "),
        f"{result.size} {result.unit}",
        *(number(cost.ours / 1000) for cost in result.costs),
        result.peer or "bare",
        *(number(_reference(cost) / 1000) for cost in result.costs),
        number(gap(result)),
    ]
