"""The docs' tables and chart, from what `python -m benchmarks --json FILE` saved."""

import argparse
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import chart
from benchmarks.gateways import dragoman
from benchmarks.gateways.peers import BASELINE
from benchmarks.report import number, table
from benchmarks.targets import Figure

_GATEWAYS = {dragoman.NAME: "Dragoman", BASELINE: "SMG", "litellm": "LiteLLM"}
_WORKLOADS = {
    "agent": "Agent, 200 KB",
    "burst": "Burst of 200 events",
    "image": "Image, 4 MB",
    "image-urlsafe": "Image, URL-safe base64",
    "small": "Small, 1 KB",
    "paced": "200 paced events",
}


class _Timing(msgspec.Struct):
    workload: str
    gateway: str
    microseconds: float | None
    ratio: float | None
    target: str
    met: bool | None


class _Run(msgspec.Struct):
    setting: dict[str, object]
    cpu: list[_Timing]
    figures: list[Figure]
    errors: list[str]


def _medians(timings: list[_Timing]) -> dict[str, float]:
    """By gateway, over its pairs of dialects."""
    costs: dict[str, list[float]] = {}
    for timing in timings:
        if timing.microseconds:
            costs.setdefault(_GATEWAYS[timing.gateway], []).append(timing.microseconds)
    return {name: median(each) for name, each in costs.items()}


def _cpu_row(label: str, timings: list[_Timing]) -> list[str]:
    ours, medians = [it for it in timings if it.gateway == dragoman.NAME], _medians(timings)
    ratios = [it.ratio for it in ours if it.ratio]
    return [
        label,
        *(number(medians.get(name)) for name in _GATEWAYS.values()),
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else "",
        max((it.target for it in ours if it.target.startswith("≥")), default=""),
        f"{sum(bool(it.met) for it in ours)} of {len(ours)}" if ratios else "",
    ]


def _figure_rows(figures: list[Figure]) -> list[list[str]]:
    """Figures that differ only in their pair of dialects share a row, which gives their range."""
    kinds: dict[str, list[Figure]] = {}
    for figure in figures:
        opening, *_, unit = figure.name.split(", ")
        kinds.setdefault(f"{opening}, {unit}" if ":" in figure.name else figure.name, []).append(figure)

    def spread(values: list[float]) -> str:
        return " to ".join(dict.fromkeys(map(number, (min(values), max(values))))) if values else ""

    return [
        [
            name,
            *(spread([it.values[gateway] for it in kind if gateway in it.values]) for gateway in _GATEWAYS),
            f"under {kind[0].limit:g}" if kind[0].limit else "",
        ]
        for name, kind in kinds.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.summary", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the CPU times here")
    options = parser.parse_args()
    try:
        run = msgspec.json.decode(options.file.read_bytes(), type=_Run)
    except (OSError, msgspec.DecodeError) as error:
        parser.error(f"{options.file} holds no results: {error}")
    timed = {
        label: timings
        for name, label in _WORKLOADS.items()
        if (timings := [it for it in run.cpu if it.workload == name])
    }
    names = list(_GATEWAYS.values())
    sections = ["; ".join(f"{name}: {value}" for name, value in run.setting.items())]
    if timed:
        costs = [f"{name}, µs" for name in names]
        header = ["Workload", *costs, "SMG ÷ Dragoman (range)", "Target", "Pairs that meet it"]
        sections.append(table(header, "lrrrrrr", [_cpu_row(*each) for each in timed.items()]))
    if run.figures:
        sections.append(table(["", *names, "Target"], "lrrrr", _figure_rows(run.figures)))
    print("\n\n".join([*sections, *(f"- {error}" for error in run.errors)]))
    if options.chart:
        groups, reference = {label: _medians(each) for label, each in timed.items()}, _GATEWAYS[BASELINE]
        if not groups or not all(reference in values for values in groups.values()):
            parser.error(f"the chart needs {reference}'s time for each workload")
        title = "The gateway's CPU time for one request (shorter is better)"
        options.chart.write_text(chart.draw(title, names, groups, reference), encoding="utf-8")


if __name__ == "__main__":
    main()
