"""The record of one call through the gateway."""

import time
from random import getrandbits

from msgspec import Struct

from dragoman.core.errors import GatewayError
from dragoman.core.losses import Losses
from dragoman.core.usage import Usage

NANOS_PER_USD = 10**9
MAX_BODY_BYTES = 4 * 2**20


def new_id(prefix: str) -> str:
    """Unique, but no secret."""
    return f"{prefix}{getrandbits(96):024x}"


class Attempt(Struct, gc=False, omit_defaults=True):
    model: str
    started_ms: float
    duration_ms: float = 0.0
    status: int = 200
    error: str | None = None
    reason: str | None = None  # Why this model was chosen, where there was a choice.
    credential: int = 0


class Decision(Struct, gc=False, omit_defaults=True):
    """How a route or policy ordered its models."""

    policy_id: str
    strategy: str
    lookup_ms: float = 0.0
    decision_ms: float = 0.0
    complexity: float | None = None
    adjusted: float | None = None
    tier: int | None = None
    tiers: int | None = None


class Call:
    """Filled in as the call proceeds. It holds the request's content only where a project stores bodies."""

    operation = ""  # Empty unless it is a model call.
    requested_model = ""
    route: str | None = None
    decision: Decision | None = None
    cache_hit: bool | None = None  # None unless its route has a response cache.
    model = ""  # `provider/model`, of the latest attempt
    provider = ""
    strict = False
    streamed = False
    first_output_ms: float | None = None
    output_cap: int | None = None  # Set by a budget.
    # What is billed, over all attempts. The cost is billionths of a dollar, and None when unknown.
    usage: Usage | None = None
    cost: int | None = None
    saved = 0  # By the provider's prompt cache, less what writing to it cost.
    estimated = False
    unpriced = False  # Something that was used has no known price.
    error: GatewayError | None = None
    bodies: dict[str, bytearray] | None = None

    def __init__(self, dialect: str) -> None:
        self.started_at = time.time()
        self._clock = time.perf_counter()
        # In order of time, so that the log's index of ids grows only at its end.
        self.id = "req_%011x%013x" % (int(self.started_at * 1000), getrandbits(52))  # noqa: UP031
        self.dialect = dialect
        self.attempts: list[Attempt] = []
        self.losses = Losses()
        self.reply_losses = Losses()

    def backdate(self, started_at: float) -> None:
        """For a call that began before a restart."""
        self._clock -= self.started_at - started_at
        self.started_at = started_at

    def keep_body(self, name: str, data: bytes, anew: bool = False) -> None:
        """Keeps one byte more than is stored, to show that the body was longer."""
        assert self.bodies is not None
        if anew or name not in self.bodies:
            self.bodies[name] = bytearray()
        self.bodies[name] += data[: MAX_BODY_BYTES + 1 - len(self.bodies[name])]

    def elapsed_ms(self, since_ms: float = 0.0) -> float:
        """To the microsecond, without `round`, which goes through decimal text."""
        return ((time.perf_counter() - self._clock) * 1_000_000 - since_ms * 1000) // 1 / 1000
