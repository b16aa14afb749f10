"""What the gateway and the engine's process say to each other.

The gateway writes one `Launch` line to the child's stdin and keeps the pipe open for as long as it wants
the child to live. The child answers with one line on stdout: an `Endpoint` or a `Failure`.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

# Posts JSON to a path on a running engine, and raises GatewayError if it answers with an error.
Post = Callable[[str, dict[str, Any]], Awaitable[Any]]


class Launch(Struct, frozen=True):
    source: str
    embedding: bool
    models_dir: str
    context_window: int | None


class Endpoint(Struct, frozen=True, tag=True):
    """Where a running engine listens."""

    url: str  # The origin, without /v1.
    api_key: str
    context_window: int


class Failure(Struct, frozen=True, tag=True):
    reason: str


class StartError(Exception):
    """Raised in the child, with a reason that is fit to show to the user."""
