"""A batch of requests, as the dialects show it."""

from typing import Any, Literal

from msgspec import Struct

Ending = Literal["succeeded", "failed", "cancelled", "expired"]
# The codes of the errors that a stopped batch gives its unfinished items.
CANCELLED, EXPIRED = "batch_cancelled", "batch_expired"


class Batch(Struct, frozen=True, kw_only=True):
    id: str
    created_at: float
    updated_at: float
    expires_at: float  # If it has not ended by then.
    ended_at: float | None = None
    kept_until: float | None = None
    deleted: bool = False

    # Whose account its items run on.
    project: str
    key: str
    customer: str | None
    tags: dict[str, str]
    strict: bool

    format: str  # The name of the BatchFormat that reads its lines.
    model: str  # Empty unless all of its requests name one model.
    display_name: str = ""
    priority: int = 0
    input_file: str | None = None  # None if the requests came inline, in which case the results go inline.
    details: dict[str, Any] = {}  # What only its dialect reads.

    state: Literal["pending", "running", Ending] = "pending"
    ending: Ending | None = None  # Set while it is being stopped.
    error: str | None = None
    error_status: int | None = None
    total: int = 0
    # Items that a stopped batch never ran are in neither count.
    succeeded: int = 0
    failed: int = 0
    totals: dict[str, int] = {}  # The sum of its format's tallies, once it has ended.

    @property
    def output_file(self) -> str:
        return f"batch{self.id}"

    @property
    def error_file(self) -> str:
        return f"errors{self.id}"
