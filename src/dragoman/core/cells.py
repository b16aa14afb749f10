"""Values as cells of a CSV file, in which users' text stays text."""

import json
import re
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if isinstance(value, dict | list):
        return json.dumps(value) if value else ""
    if not isinstance(value, str):
        return value
    text = _CONTROLS.sub("\ufffd", value)
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") else text
