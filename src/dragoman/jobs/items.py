"""One try at one item of a batch, through the ordinary pipeline."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from dragoman.accounts.ledger import Ledger
from dragoman.accounts.outcomes import outcome_for
from dragoman.accounts.tab import Tab
from dragoman.core.errors import Fault, GatewayError, internal_error
from dragoman.core.events import Verbatim
from dragoman.core.replies import Reply
from dragoman.core.requests import EmbedRequest, Request
from dragoman.dialects.common.batching import Item
from dragoman.gateway.deferring import Returned
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.runs import Run
from dragoman.store.database import StoreError

_MOST_FAILURES = 4  # Of a provider that is broken, not busy.

# Offers an item to a provider's batch API, and says whether it was taken.
Offer = Callable[[Run, Item, Request | EmbedRequest, Tab], Awaitable[bool]]


def open_item(run: Run, item: Item) -> Tab:
    tab = run.open_tab()
    if tab.stores_bodies:
        tab.call.bodies = {}
        tab.call.keep_body("request", item.line)
    return tab


async def run_item(run: Run, item: Item, gateway: Gateway, ledger: Ledger, offer: Offer) -> None:
    tab = open_item(run, item)
    outcome: bytes | GatewayError
    try:
        request = await _admit(run, item, tab, gateway)
        if await offer(run, item, request, tab):
            return
        outcome = await write_answer(run, request, tab, gateway)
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
    if not isinstance(outcome, GatewayError):
        run.speed_up()
    if not (isinstance(outcome, GatewayError) and _is_put_off(run, item, outcome, tab)):
        record_result(run, item, tab, outcome, ledger)
    elif not outcome.final:  # Waiting for the gateway's own limits is not worth a line in the log.
        tab.call.error = outcome
        with contextlib.suppress(StoreError):
            ledger.record(tab)


def record_result(run: Run, item: Item, tab: Tab, outcome: bytes | GatewayError, ledger: Ledger) -> None:
    call, result = tab.call, run.format.write_result(run.batch, item, outcome)
    if isinstance(outcome, GatewayError):
        call.error = outcome
    if call.bodies is not None:
        call.keep_body("reply", result)
    tab.release()
    with contextlib.suppress(StoreError):  # The line waits in memory, and no item starts until it is written.
        ledger.record(
            tab, outcome_for(run.batch.id, item.position, isinstance(outcome, GatewayError), result)
        )


async def _admit(run: Run, item: Item, tab: Tab, gateway: Gateway) -> Request | EmbedRequest:
    if item.too_long:
        limit = gateway.config.server.max_body_mb
        raise GatewayError(Fault.TOO_LARGE, f"The request is larger than the limit of {limit} MiB")
    request = run.format.read(run.batch, item, tab.call)
    if request.attribution:
        tab.attribute(request.attribution)
    await tab.admit(request.user)  # Before anything else, so that the next item sees the key's slot as taken.
    return request


async def write_answer(
    run: Run, request: Request | EmbedRequest, tab: Tab, gateway: Gateway | Returned
) -> bytes:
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
