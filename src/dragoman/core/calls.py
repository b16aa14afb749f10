"""The record of one call through the gateway."""

import time
from random import getrandbits

from msgspec import Struct

from dragoman.core.errors import GatewayError
from dragoman.core.losses import Losses
from dragoman.core.usage import Usage

NANOS_PER_USD = 10**9


def new_id(prefix: str) -> str:
    """Unique, but no secret."""
    return f"{prefix}{getrandbits(96):024x}"


class Attempt(Struct, gc=False, omit_defaults=True):
    model: str
    started_ms: float
    duration_ms: float = 0.0
    status: int = 200
    error: str | None = None


class Call:
    """Filled in as the call proceeds. It holds none of the request's content."""

    __slots__ = (
        "_clock",
        "attempts",
        "cost",
        "dialect",
        "error",
        "id",
        "losses",
        "model",
        "provider",
        "reply_losses",
        "requested_model",
        "route",
        "started_at",
        "strict",
        "usage",
    )

    def __init__(self, dialect: str) -> None:
        self.id = new_id("req_")
        self.dialect = dialect
        self.strict = False
        self.started_at = time.time()
        self._clock = time.perf_counter()
        self.requested_model = ""
        self.route: str | None = None
        self.model = ""  # `provider/model`, of the latest attempt
        self.provider = ""
        self.attempts: list[Attempt] = []
        self.losses = Losses()
        self.reply_losses = Losses()
        self.usage: Usage | None = None
        self.cost: int | None = None  # Billionths of a dollar; None when unknown.
        self.error: GatewayError | None = None

    def elapsed_ms(self) -> float:
        return (time.perf_counter() - self._clock) * 1000
