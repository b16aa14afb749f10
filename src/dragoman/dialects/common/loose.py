"""Picking through JSON whose shape nobody promised."""

from typing import Any


def objects_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
