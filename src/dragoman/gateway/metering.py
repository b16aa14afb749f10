"""What one attempt used and cost."""

from dragoman.catalog.catalog import Target
from dragoman.catalog.prices import cost
from dragoman.core.calls import Attempt, Call
from dragoman.core.errors import GatewayError
from dragoman.core.losses import Losses
from dragoman.core.usage import Usage
from dragoman.dialects.common.reader import ReplyReader
from dragoman.gateway.blame import attribute


class Meter:
    """Ends once, by `succeed` or `fail`."""

    __slots__ = ("_attempt", "_call", "_ended", "readers", "target")

    def __init__(self, call: Call, target: Target) -> None:
        self._call = call
        self._attempt = Attempt(target.name, call.elapsed_ms())
        self._ended = False
        self.target = target
        self.readers: list[ReplyReader] = []
        call.model, call.provider, call.error = target.name, target.provider.name, None
        if call.attempts:
            call.losses, call.reply_losses = Losses(), Losses()
        call.attempts.append(self._attempt)

    def succeed(self, usage: Usage | None) -> None:
        self._end()
        call = self._call
        call.usage = usage
        if usage and (price := self.target.pricing.at(call.started_at, usage.service_tier)):
            call.cost = cost(price, usage)

    def fail(self, error: GatewayError) -> None:
        if not self._ended:
            self._end()
            self._call.error = attribute(error, self.target)
            self._attempt.status, self._attempt.error = error.status, error.message

    def _end(self) -> None:
        self._ended = True
        self._attempt.duration_ms = self._call.elapsed_ms() - self._attempt.started_ms
