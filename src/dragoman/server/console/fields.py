"""The fields of the console's forms, and how their text becomes the admin API's values."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, get_args

from msgspec import Struct

from dragoman.accounts.periods import Period

_TYPE_NAMES = {"int": "a whole number", "float": "a number", "str": "text"}


class Field(Struct, frozen=True):
    name: str
    label: str
    kind: Literal["text", "number", "choice", "switch", "lines", "tags", "percents", "moment", "url"]
    hint: str = ""
    options: Sequence[tuple[str, str]] = ()
    default: Any = None
    required: bool = False

    def text(self, value: Any) -> str:
        if value is None or value is False:
            return ""
        if isinstance(value, datetime):
            return value.isoformat()[:16]
        if isinstance(value, dict):
            return "\n".join(f"{name}={each}" for name, each in value.items())
        if isinstance(value, tuple):
            return (", " if self.kind == "percents" else "\n").join(map(str, value))
        if isinstance(value, float):
            return f"{value:.9f}".rstrip("0").rstrip(".")
        return "on" if value is True else str(value)

    def reworded(self, message: str) -> str:
        """The admin API's complaint about this field, in the form's terms."""
        message = message.replace(self.name, self.label, 1).removesuffix(", got `str`")
        return re.sub(r"`(int|float|str)(?: \| null)?`", lambda found: _TYPE_NAMES[found[1]], message)

    def value(self, text: str) -> Any:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        match self.kind:
            case "switch":
                return bool(text)
            case "tags":
                return {name.strip(): value.strip() for name, _, value in (e.partition("=") for e in lines)}
            case "percents":
                return re.findall(r"[^\s,%]+", text)
            case "lines":
                return lines or None
            case "moment" if text:
                return text + (":00Z" if text.count(":") == 1 else "Z")
            case "number" if text.startswith("."):
                return f"0{text}"
        return text or None


_PERIODS = [(name, "Never" if name == "lifetime" else f"Every {name}") for name in get_args(Period)]
_NAME = Field("name", "Name", "text", required=True)

KEY = (
    _NAME,
    Field("customer", "Customer", "text", "Ties the key to one end customer."),
    Field("models", "Allowed models", "lines", "One name or pattern a line, such as openai/*. Empty: all."),
    Field("tags", "Tags", "tags", "One name=value a line. Every call of this key gets them."),
    Field("requests_per_minute", "Requests a minute", "number"),
    Field("tokens_per_minute", "Tokens a minute", "number"),
    Field("max_concurrent", "Calls at once", "number"),
    Field("expires_at", "Expires (UTC)", "moment"),
)
PROJECT = (
    _NAME,
    Field("store_bodies", "Keep bodies", "switch", "Prompts and replies are logged, and shown here."),
    Field(
        "store_conversations",
        "Store conversations",
        "switch",
        "So that clients can continue from a response's id.",
        default=True,
    ),
    Field(
        "zero_retention",
        "Zero retention",
        "switch",
        "Keeps no content, and uses only providers that keep none.",
    ),
)
FIRST_BUDGET = (
    Field("budget_usd", "Budget (USD)", "number", "Calls are refused once it is spent. Empty: no limit."),
    Field("budget_period", "Budget resets", "choice", options=_PERIODS, default="month"),
)
BUDGET = (
    Field("limit_usd", "Limit (USD)", "number", required=True),
    Field("period", "Resets", "choice", "On calendar boundaries, in UTC.", _PERIODS, "month"),
    Field("alert_at", "Alert at", "percents", "Percentages of the limit.", default=(50, 80, 90, 100)),
    Field("webhook_url", "Webhook", "url", "Where alerts go. It is never shown again."),
    Field(
        "hard",
        "Hard limit",
        "switch",
        "Refuses calls once it is spent. Otherwise it only alerts.",
        default=True,
    ),
)
NO_WEBHOOK = Field(
    "no_webhook", "Remove the webhook", "switch", "An empty field above keeps the present one."
)
