"""What OpenAI's and Anthropic's batches share. In both, each request names its own model."""

import contextlib
import time

from dragoman.core.batches import Batch
from dragoman.core.errors import GatewayError
from dragoman.server.exchange import Exchange


def only_model(exchange: Exchange, models: set[str]) -> str:
    """Empty if there are several, or if it cannot be used: each result then says why."""
    if len(models) == 1:
        with contextlib.suppress(GatewayError):
            exchange.model_card(model := min(models))
            return model
    return ""


async def cancel(exchange: Exchange, batch: Batch) -> Batch:
    """A batch that has ended stays as it is."""
    runner = exchange.services.batches
    if not (batch.ended_at or batch.ending):
        await runner.cancel(await runner.update(batch, details=batch.details | {"cancelled_at": time.time()}))
    return await runner.store.get(batch.project, [batch.format], batch.id)
