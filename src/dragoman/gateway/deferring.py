"""A call in two halves, for a provider's batch API: written and held now, read and billed later."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from dragoman.accounts.purses import Demand
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import MAX_MODEL_NAME, Target
from dragoman.core.calls import Decision
from dragoman.core.errors import GatewayError
from dragoman.core.events import Finish
from dragoman.core.losses import Losses
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest, Request
from dragoman.dialects.common.sides import Outgoing
from dragoman.gateway.adapt import adapt
from dragoman.gateway.demands import generation_demand
from dragoman.gateway.embedding import embed_batches
from dragoman.gateway.generation import Generation
from dragoman.gateway.metering import Meter
from dragoman.gateway.pipeline import Gateway, enforce_strict
from dragoman.providers.bodies import Body, ReadyBody
from dragoman.providers.remote import Remote
from dragoman.resources.reasoning import context_of
from dragoman.resources.shelf import Shelf

_REASON = "Through the provider's batch API"
_NOTHING = Outgoing("", {})

Takes = Callable[[Target, Outgoing], bool]


class Receipt(Struct, gc=False, omit_defaults=True):
    """What the second half needs of the first. It is stored, so later versions must still read it."""

    started_at: float
    demand: Demand
    held: int
    model: str
    customer: str | None = None
    tags: dict[str, str] = {}
    route: str | None = None
    decision: Decision | None = None
    output_cap: int | None = None
    dropped: tuple[str, ...] = ()
    emulated: tuple[str, ...] = ()


async def defer(
    gateway: Gateway, request: Request | EmbedRequest, tab: Tab, takes: Takes
) -> tuple[Target, Remote, Outgoing, Receipt] | None:
    """Leaves the hold on the tab. None, with the tab as it was, if the call must be an ordinary one."""
    if tab.zero_retention or (isinstance(request, Request) and (request.cached or request.stream)):
        return None
    if not any(provider.config.batch_api for provider in gateway.catalog.providers.values()):
        return None
    call = tab.call
    call.requested_model = request.model[:MAX_MODEL_NAME]
    if not any(each.provider.config.batch_api for each in gateway.router.route_for(request, tab)[0].targets):
        return None
    target = gateway.router.itinerary(request, tab).candidates[0]
    if not target.provider.config.batch_api:
        return None
    before = dict(call.losses.dropped), dict(call.losses.emulated)
    meter, remote, outgoing = Meter(tab, target.at_batch_rate), gateway.remote_for(target), None
    try:
        if isinstance(request, Request):
            outgoing = await _write_generation(gateway, request, meter, remote, takes)
        else:
            batches, demand = await gateway.write_embedding(request, meter, remote)
            if len(batches) == 1 and takes(target, batches[0][1]):
                await meter.reserve(demand)
                outgoing = batches[0][1]
    except GatewayError as error:
        if error.final:  # Any other is met again the ordinary way, where a route can move on.
            meter.fail(error)
            raise
    if outgoing is None:
        tab.settle(None, 0)
        call.attempts.clear()
        call.losses.dropped, call.losses.emulated = before
        return None
    receipt = Receipt(
        call.started_at,
        meter.demand,
        tab.held,
        request.model,
        tab.customer,
        tab.tags,
        call.route,
        call.decision,
        call.output_cap,
        tuple(call.losses.dropped),
        tuple(call.losses.emulated),
    )
    return target, remote, outgoing, receipt


async def _write_generation(
    gateway: Gateway, request: Request, meter: Meter, remote: Remote, takes: Takes
) -> Outgoing | None:
    target, call = meter.target, meter.tab.call
    if (request.candidates or 1) > 1 or (request.safety and request.dialect != remote.side.name):
        return None
    if request.service_tier:  # The batch API is a tier of its own.
        call.losses.drop(request.path("service_tier"))
    plan, _ = await gateway.plan_generation(replace(request, service_tier=None), meter, remote)
    write = partial(remote.side.write_request, plan.request, target.model, target.profile, call.losses)
    outgoing = write()
    enforce_strict(call)
    if not takes(target, outgoing):
        return None
    if cap := await meter.reserve(generation_demand(plan, len(outgoing.encoded()), target.profile)):
        plan.request.max_output_tokens = cap
        call.losses.emulate(request.path("max_output_tokens"))
        return write()
    return outgoing


class _Answered(Remote):
    """A provider whose reply is here already."""

    def __init__(self, remote: Remote, reply: bytes | GatewayError) -> None:
        self.side, self.provider, self._reply = remote.side, remote.provider, reply

    async def send(self, target: Target, outgoing: Outgoing) -> Body:
        if isinstance(self._reply, GatewayError):
            raise self._reply
        return ReadyBody(self._reply)


class Returned:
    """Stands in for the gateway in the second half. It waits for nothing, and no limit can refuse it."""

    def __init__(
        self,
        shelf: Shelf,
        tab: Tab,
        receipt: Receipt,
        target: Target,
        remote: Remote,
        reply: bytes | GatewayError,
    ) -> None:
        call = tab.call
        self._meter = Meter(tab, target.at_batch_rate)
        self._meter.demand = receipt.demand
        self._meter.attempt.reason, self._meter.attempt.credential = _REASON, target.provider.credential
        self._remote = _Answered(remote, reply)
        self._recall = shelf.recall
        call.backdate(receipt.started_at)
        tab.customer, tab.tags, call.requested_model = receipt.customer, receipt.tags, receipt.model
        call.route, call.decision, call.output_cap = receipt.route, receipt.decision, receipt.output_cap
        call.losses.dropped = dict.fromkeys(receipt.dropped)
        call.losses.emulated = dict.fromkeys(receipt.emulated)

    async def generate(self, request: Request, tab: Tab, can_write: Callable[[Finish], bool]) -> Generation:
        profile, native = self._meter.target.profile, request.dialect == self._remote.side.name
        generation = Generation(self._meter, can_write)
        if (request.tools or request.hosted_tools) and not tab.zero_retention:
            generation.keep = partial(self._recall.keep, tab.project, profile, context_of(request.messages))
        with self._failing():
            # Adapting is deterministic, and gives back the emulations that the reply must go through.
            plan = adapt(request, profile, native, Losses())
            await generation.begin(
                self._remote, plan, _NOTHING, lambda _: _NOTHING, streaming=False, relay=native
            )
        return generation

    async def embed(self, request: EmbedRequest, tab: Tab) -> Embeddings:
        with self._failing():
            reply = await embed_batches([(request, _NOTHING)], self._meter, self._remote, tab.call.losses)
        self._meter.succeed(reply.usage)
        return reply

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except GatewayError as error:
            self._meter.fail(error)
            raise
