"""A finished call, as the journal and the log keep it. Later versions must still read this."""

import time

from msgspec import Struct
from msgspec.structs import replace

from dragoman.accounts.tab import Tab
from dragoman.core.calls import MAX_BODY_BYTES, NANOS_PER_USD, Attempt, Decision
from dragoman.core.usage import Usage

_MAX_PATHS = 200


class Bodies(Struct, omit_defaults=True):
    request: str = ""
    provider_request: str = ""
    reply: str = ""
    truncated: bool = False


class Summary(Struct, gc=False, omit_defaults=True):
    """What the totals and the log's filters need."""

    id: str
    ended_at: float
    key: str
    project: str
    model: str
    status: int = 200
    operation: str = "generate"
    customer: str | None = None
    tags: dict[str, str] = {}
    usage: Usage | None = None
    cost: int | None = None
    estimated: bool = False
    unpriced: bool = False
    bodies: Bodies | None = None
    duration_ms: float = 0.0
    cache_hit: bool | None = None
    saved: int = 0

    @property
    def cost_usd(self) -> float | None:
        return None if self.cost is None else self.cost / NANOS_PER_USD


class Entry(Summary, gc=False, omit_defaults=True):
    dialect: str = ""
    requested_model: str = ""
    route: str | None = None
    streamed: bool = False
    first_output_ms: float | None = None
    attempts: list[Attempt] = []
    error_code: str | None = None
    error: str | None = None
    output_cap: int | None = None
    dropped: list[str] = []
    emulated: list[str] = []
    reply_dropped: list[str] = []
    reply_emulated: list[str] = []
    decision: Decision | None = None


def entry_for(tab: Tab) -> Entry:
    call = tab.call
    entry = Entry(
        call.id,
        time.time(),
        tab.key.id,
        tab.project,
        call.model,
        200,
        call.operation,
        tab.customer,
        tab.tags,
        call.usage,
        call.cost,
        call.estimated,
        call.unpriced,
        None,
        call.elapsed_ms(),
        call.cache_hit,
        call.saved,
        call.dialect,
        call.requested_model,
        call.route,
        call.streamed,
        call.first_output_ms,
        call.attempts,
        output_cap=call.output_cap,
        decision=call.decision,
    )
    if error := call.error:
        entry.status, entry.error_code, entry.error = error.status, error.code, error.message
    if (error or len(call.attempts) > 1) and tab.zero_retention:  # A message can quote the prompt.
        entry.error, entry.attempts = None, [replace(attempt, error=None) for attempt in call.attempts]
    asked, answered = call.losses, call.reply_losses
    if asked.dropped or asked.emulated or answered.dropped or answered.emulated:
        entry.dropped, entry.emulated = _paths(asked.dropped), _paths(asked.emulated)
        entry.reply_dropped, entry.reply_emulated = _paths(answered.dropped), _paths(answered.emulated)
    if call.bodies is not None:
        texts = {name: body[:MAX_BODY_BYTES].decode(errors="replace") for name, body in call.bodies.items()}
        truncated = any(len(body) > MAX_BODY_BYTES for body in call.bodies.values())
        entry.bodies = Bodies(**texts, truncated=truncated)
    return entry


def _paths(paths: dict[str, None]) -> list[str]:
    listed = [path[:200] for path in paths]
    return (
        listed
        if len(listed) <= _MAX_PATHS
        else [*listed[:_MAX_PATHS], f"and {len(listed) - _MAX_PATHS} more"]
    )
