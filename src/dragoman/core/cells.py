"""Values as cells of a CSV file, in which users' text stays text."""

import json
import re
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A spreadsheet runs a cell that starts like this. Some also start a cell at a semicolon, tab or line break.
_FORMULA = re.compile(r"(^|[;\t\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if isinstance(value, dict | list):
        value = json.dumps(value) if value else ""
    if not isinstance(value, str):
        return value
    return _FORMULA.sub(r"\1'", _CONTROLS.sub("\ufffd", value))
