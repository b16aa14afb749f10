"""The process's log on standard error, as text or JSON lines."""

import json
import logging
import re
import traceback
from datetime import UTC, datetime
from typing import Any

from dragoman.accounts.entries import Entry
from dragoman.catalog.config import LogFormat

_BARE = re.compile(r"[\w./:@-]+", re.ASCII)

_calls = logging.getLogger("dragoman.calls")


def set_up_logs(form: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if form == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler])  # Libraries stay at warnings: below that, they log headers.
    logging.captureWarnings(True)
    _calls.setLevel(logging.INFO)


def log_call(entry: Entry, trace_id: str | None) -> None:
    """Without the error's message, which can quote the prompt."""
    usage = entry.usage
    fields = {
        "id": entry.id,
        "key": entry.key,
        "project": entry.project,
        "dialect": entry.dialect,
        "operation": entry.operation,
        "requested_model": entry.requested_model,
        "model": entry.model or None,
        "status": entry.status,
        "error_code": entry.error_code,
        "attempts": len(entry.attempts),
        "input_tokens": usage and usage.billed_input,
        "output_tokens": usage and usage.billed_output,
        "cost_usd": entry.cost_usd,
        "estimated": entry.estimated or None,
        "cache_hit": entry.cache_hit,
        "duration_ms": entry.duration_ms,
        "first_output_ms": entry.first_output_ms,
        "trace_id": trace_id,
    }
    _calls.info(
        "call", extra={"fields": {name: value for name, value in fields.items() if value is not None}}
    )


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(head | {"message": _message(record)} | getattr(record, "fields", {}))


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that no text can pass for a record of its own.
        message = "\n  ".join(map(_printable, _message(record).split("\n")))
        fields = (f"{name}={_word(value)}" for name, value in getattr(record, "fields", {}).items())
        return " ".join((self.formatTime(record), record.levelname, message, *fields))


def _message(record: logging.LogRecord) -> str:
    """An exception's own text is left out, as it could hold a secret or a prompt."""
    message = record.getMessage()
    if record.exc_info and (kind := record.exc_info[0]):
        message += f": {kind.__name__}\n{''.join(traceback.format_tb(record.exc_info[2]))}"
    return message.rstrip("\n")


def _printable(line: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def _word(value: Any) -> str:
    return value if isinstance(value, str) and _BARE.fullmatch(value) else json.dumps(value)
