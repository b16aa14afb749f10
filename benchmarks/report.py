"""A run's results as Markdown and as JSON."""

import os
import platform
from collections.abc import Sequence

import msgspec

from benchmarks.gateways.peers import PEERS
from benchmarks.options import Options
from benchmarks.results import Results
from benchmarks.targets import CpuVerdict, Figure, Verdicts

_MET = {True: "yes", False: "**no**", None: ""}


def as_markdown(verdicts: Verdicts, options: Options) -> str:
    setting = "; ".join(f"{name}: {value}" for name, value in _setting(options).items())
    sections = [setting]
    if verdicts.cpu:
        header = [
            "Workload",
            "Gateway",
            "Client → provider",
            "CPU µs",
            "Range",
            "SMG ÷ this",
            "Target",
            "Met",
        ]
        sections.append(table(header, "lllrrrrl", [_cpu_row(verdict) for verdict in verdicts.cpu]))
    if verdicts.figures:
        gateways = list(dict.fromkeys(gateway for figure in verdicts.figures for gateway in figure.values))
        rows = [_figure_row(figure, gateways) for figure in verdicts.figures]
        sections.append(table(["Figure", *gateways, "Target", "Met"], f"l{'r' * len(gateways)}rl", rows))
    if verdicts.errors:
        sections.append("\n".join(f"- {error}" for error in verdicts.errors))
    unjudged = sum(bool(verdict.target) and verdict.met is None for verdict in verdicts.cpu)
    summary = f"Targets missed: {verdicts.misses()}. Not judged: {unjudged}. Errors: {len(verdicts.errors)}."
    return "\n\n".join([*sections, summary])


def as_json(results: Results, verdicts: Verdicts, options: Options) -> bytes:
    cpu = [
        {
            **msgspec.to_builtins(verdict.result),
            "microseconds": verdict.result.microseconds(),
            "ratio": verdict.ratio,
            "target": verdict.target,
            "met": verdict.met,
        }
        for verdict in verdicts.cpu
    ]
    document = {
        "setting": _setting(options),
        "cpu": cpu,
        "footprints": results.footprints,
        "stalled_readers": results.stalled_readers,
        "figures": verdicts.figures,
        "errors": verdicts.errors,
    }
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _setting(options: Options) -> dict[str, object]:
    return {
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: PEERS[name].version for name in options.peers},
        "rounds": options.rounds,
        "seconds": options.seconds,
        "seed": options.seed,
    }


def _cpu_row(verdict: CpuVerdict) -> list[str]:
    result = verdict.result
    rounds = result.round_microseconds()
    return [
        result.workload,
        result.gateway,
        " → ".join(result.pair),
        f"{result.microseconds():,.0f}" if rounds else "**error**",
        f"{min(rounds):,.0f} to {max(rounds):,.0f}" if rounds else "",
        number(verdict.ratio),
        verdict.target,
        _MET[verdict.met],
    ]


def _figure_row(figure: Figure, gateways: list[str]) -> list[str]:
    values = [number(figure.values.get(gateway)) for gateway in gateways]
    return [figure.name, *values, "" if figure.limit is None else f"< {figure.limit:g}", _MET[figure.met]]


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def table(header: list[str], alignment: str, rows: list[list[str]]) -> str:
    """Padded to read well in a terminal too. `alignment` has an l or an r for each column."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        columns = zip(cells, widths, alignment, strict=True)
        return (
            f"| {' | '.join(cell.rjust(n) if side == 'r' else cell.ljust(n) for cell, n, side in columns)} |"
        )

    rule = ["-" * (n - 1) + (":" if side == "r" else "-") for n, side in zip(widths, alignment, strict=True)]
    return "\n".join(map(line, [header, rule, *rows]))
