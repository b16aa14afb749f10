"""How help lists commands and options: two columns of plain text, which any terminal can show."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cyclopts.help import HelpPanel
    from rich.console import Console, ConsoleOptions


class PlainHelp:
    def render_usage(self, console: "Console", options: "ConsoleOptions", usage: object) -> None:
        console.print("Usage: ", end="")
        console.print(usage, markup=not isinstance(usage, str))

    def __call__(self, console: "Console", options: "ConsoleOptions", panel: "HelpPanel") -> None:
        from rich.console import Group
        from rich.padding import Padding
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2))
        table.add_column(max_width=28)
        for entry in panel.entries:
            facts = {
                "one of": ", ".join(entry.choices or ()),
                "default": entry.default,
                "variable": ", ".join(entry.env_var or ()),
            }
            notes = "; ".join(f"{name}: {value}" for name, value in facts.items() if value)
            cell = [entry.description or "", *([Text(f"[{notes}]")] if notes else [])]
            table.add_row(Text(" ".join(entry.display_labels_with_metavar)), Group(*cell))
        if panel.entries:
            console.print(Text(f"{panel.title}:"), Padding(table, (0, 0, 1, 2)))
