"""Printing records as a table, JSON or CSV. Their text is users' text, so it is made harmless for each."""

import csv
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dragoman.cli.options import Common
from dragoman.cli.terminal import CommandError, harmless, one_line
from dragoman.core.cells import csv_cell
from dragoman.core.money import price_text

Row = Mapping[str, Any]
Columns = Mapping[str, Callable[[Row], Any]]  # A table's headings, and how each cell is found.


def check_format(common: Common) -> None:
    if common.json and common.csv:
        raise CommandError("choose one of --json and --csv")


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    return price_text(f"{dollars:,.{2 if dollars >= 100 else 6 if dollars >= 1e-4 else 9}f}")


def when(timestamp: str | None) -> str:
    return timestamp[:19].replace("T", " ") if timestamp else ""


def budgets(row: Row) -> str:
    return "; ".join(
        f"{money(each['spent_usd'])} of {money(each['limit_usd'])}"
        + ("" if each["period"] == "lifetime" else f" a {each['period']}")
        + ("" if each["hard"] else " (soft)")
        for each in row["budgets"]
    )


def print_json(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent), flush=True)


def show_one(common: Common, row: Row, columns: Columns) -> None:
    if common.json:
        print_json(row)
    else:
        show(common, [row], columns, "")


def show(common: Common, rows: Sequence[Row], columns: Columns, if_empty: str) -> None:
    if common.json:
        print_json(rows)
    elif rows:
        Printer(common, columns).add(rows)
    elif not common.csv:
        print(if_empty)


class Printer:
    """Prints its heading once, and rows as they come."""

    def __init__(self, common: Common, columns: Columns) -> None:
        self._common = common
        self._columns = columns
        self._widths: list[int] = []
        self._begun = False

    def add(self, rows: Sequence[Row]) -> None:
        if self._common.json:
            for row in rows:
                print_json(row, indent=None)
        elif rows and self._common.csv:
            heading = [] if self._begun else [list(rows[0])]
            csv.writer(sys.stdout).writerows(heading + [list(map(_csv_cell, row.values())) for row in rows])
        elif rows:
            self._add_to_table(rows)
        self._begun = self._begun or bool(rows)
        sys.stdout.flush()

    def _add_to_table(self, rows: Sequence[Row]) -> None:
        from rich.cells import cell_len

        values = [[cell(row) for cell in self._columns.values()] for row in rows]
        lines = [[heading.upper() for heading in self._columns]] * (not self._begun)
        lines += [list(map(_table_cell, each)) for each in values]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        self._widths = list(map(max, self._widths or widths, widths))
        for line in lines:
            cells = (
                text + " " * (width - cell_len(text)) for text, width in zip(line, self._widths, strict=True)
            )
            print("  ".join(cells).rstrip())


def _table_cell(value: Any) -> str:
    if value is None or value == "":
        return "-"
    return f"{value:,}" if type(value) is int else one_line(str(value))


def _csv_cell(value: Any) -> Any:
    return csv_cell(harmless(value) if isinstance(value, str) else value)
