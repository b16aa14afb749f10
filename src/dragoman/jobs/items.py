"""One try at one item of a batch, through the ordinary pipeline."""

import asyncio
import contextlib

from dragoman.accounts.ledger import Ledger
from dragoman.accounts.outcomes import outcome_for
from dragoman.accounts.tab import Tab
from dragoman.core.errors import Fault, GatewayError, internal_error
from dragoman.core.events import Verbatim
from dragoman.core.replies import Reply
from dragoman.core.requests import EmbedRequest
from dragoman.dialects.common.batching import Item
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.runs import Run
from dragoman.store.database import StoreError

_MOST_FAILURES = 4  # Of a provider that is broken, not busy.


async def run_item(run: Run, item: Item, gateway: Gateway, ledger: Ledger) -> None:
    tab = run.open_tab()
    call = tab.call
    if tab.stores_bodies:
        call.bodies = {}
        call.keep_body("request", item.line)
    outcome: bytes | GatewayError
    try:
        outcome = await _answer(run, item, tab, gateway)
    except GatewayError as error:
        outcome = error.with_traceback(None)
    except Exception as error:  # noqa: BLE001 - it fails this item alone
        outcome = internal_error(error)
    except asyncio.CancelledError:
        if run.reason is None:  # The gateway is stopping. The item runs again, and is billed then.
            raise
        outcome = run.reason
    finally:
        tab.release()

    # Nothing awaits between settling and recording, or a budget made in between would miss the cost.
    rider = b""
    if isinstance(outcome, GatewayError):
        call.error = outcome
    else:
        run.speed_up()
    if not (isinstance(outcome, GatewayError) and _is_put_off(run, item, outcome, tab)):
        result = run.format.write_result(run.batch, item, outcome)
        rider = outcome_for(run.batch.id, item.position, isinstance(outcome, GatewayError), result)
        if call.bodies is not None:
            call.keep_body("reply", result)
    elif call.error and call.error.final and not call.usage:
        return  # Waiting for the gateway's own limits is not worth a line in the log.
    with contextlib.suppress(StoreError):  # The line waits in memory, and no item starts until it is written.
        ledger.record(tab, rider)


async def _answer(run: Run, item: Item, tab: Tab, gateway: Gateway) -> bytes:
    if item.too_long:
        limit = gateway.config.server.max_body_mb
        raise GatewayError(Fault.TOO_LARGE, f"The request is larger than the limit of {limit} MiB")
    request = run.format.read(run.batch, item, tab.call)
    if request.attribution:
        tab.attribute(request.attribution)
    tab.admit(request.user)  # Before anything awaits, so that the next item sees the key's slot as taken.
    if isinstance(request, EmbedRequest):
        return run.format.write_embeddings(request, await gateway.embed(request, tab), tab.call)
    writer = run.format.writer(request, tab.call)
    with contextlib.closing(await gateway.generate(request, tab, writer.can_write)) as generation:
        first = generation.opening[0]
        return first.payload if type(first) is Verbatim else writer.whole(Reply(generation.opening))


def _is_put_off(run: Run, item: Item, error: GatewayError, tab: Tab) -> bool:
    """Queues the item again if a later try could do better. One that has been billed has had its turn."""
    if tab.call.usage or error is run.reason:
        return False
    if error.final and error.retry_after is None:
        return False
    if (error.status == 429 and error.code != "insufficient_quota") or isinstance(error, StoreError):
        item.refusals += 1
        run.slow_down(error.retry_after)
    elif error.status >= 500 and error.fault is not Fault.INTERNAL and item.failures + 1 < _MOST_FAILURES:
        item.failures += 1
        if error.retry_after:
            run.slow_down(error.retry_after)
    else:
        return False
    run.try_later(item, error.retry_after, item.refusals + item.failures)
    return True
