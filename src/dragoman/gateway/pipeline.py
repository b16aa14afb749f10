"""The way of a call: route it, adapt it to each model in turn, and send it."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from dragoman.catalog.catalog import Catalog, Target
from dragoman.catalog.providers import LOCAL, Provider
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.events import Finish
from dragoman.core.replies import Embeddings
from dragoman.core.requests import BaseRequest, EmbedRequest, Request
from dragoman.core.usage import TokenCount
from dragoman.dialects import gemini, openai_chat
from dragoman.dialects.common.reader import as_provider_fault
from dragoman.gateway.adapt import Plan, adapt
from dragoman.gateway.blame import another_model_might_serve, most_telling
from dragoman.gateway.embedding import embed_batches, write_batches
from dragoman.gateway.estimates import estimate_prompt
from dragoman.gateway.generation import Generation
from dragoman.gateway.media import MediaAdapter, has_media
from dragoman.gateway.metering import Meter
from dragoman.providers.local import Local
from dragoman.providers.remote import Remote
from dragoman.providers.transport import Transport

T = TypeVar("T")

PROVIDER_SIDES = {side.name: side for side in (gemini.PROVIDER, openai_chat.PROVIDER)}


class Gateway:
    """Make it inside the event loop."""

    def __init__(self, catalog: Catalog, models_dir: Path) -> None:
        self.catalog = catalog
        self._transport = Transport()
        self._remotes = {name: self._remote(each, models_dir) for name, each in catalog.providers.items()}

    def _remote(self, provider: Provider, models_dir: Path) -> Remote:
        side = PROVIDER_SIDES[provider.dialect]
        if provider.name == LOCAL:
            return Local(provider, side, self._transport, models_dir)
        return Remote(provider, side, self._transport)

    async def close(self) -> None:
        for remote in self._remotes.values():
            await remote.close()
        await self._transport.close()

    async def generate(
        self, request: Request, call: Call, can_write: Callable[[Finish], bool], *, relay: bool = True
    ) -> Generation:
        """Returns once some model has begun to answer. The caller must close the generation.

        With `relay`, a provider of the client's own dialect has its frames passed on verbatim.
        """

        async def attempt(meter: Meter, remote: Remote) -> Generation:
            target = meter.target
            plan = await _plan(request, target, call)
            outgoing = remote.side.write_request(plan.request, target.model, target.profile, call.losses)
            _enforce_strict(call)
            generation = Generation(meter, can_write)
            verbatim = relay and request.dialect == remote.side.name
            try:
                await generation.begin(remote, plan, outgoing, call, streaming=request.stream, relay=verbatim)
            except BaseException:
                generation.close()
                raise
            return generation

        return await self._first_to_serve(request, call, attempt)

    async def count(self, request: Request, call: Call) -> TokenCount:
        async def attempt(meter: Meter, remote: Remote) -> TokenCount:
            target = meter.target
            adapted = (await _plan(request, target, call)).request
            outgoing = remote.side.write_count(adapted, target.model, target.profile, call.losses)
            _enforce_strict(call)
            if "count_tokens" in target.profile.has:
                data = await (await remote.send(target, outgoing)).read_all()
                try:
                    count = remote.side.read_count(data)
                except GatewayError as error:
                    raise as_provider_fault(error) from None
            else:
                call.losses.emulate(request.path("count"))
                count = TokenCount(estimate_prompt(adapted))
            meter.succeed(None)
            return count

        return await self._first_to_serve(request, call, attempt)

    async def embed(self, request: EmbedRequest, call: Call) -> Embeddings:
        async def attempt(meter: Meter, remote: Remote) -> Embeddings:
            batches = write_batches(request, meter.target, remote, call.losses)
            _enforce_strict(call)
            reply = await embed_batches(batches, meter.target, remote, call.losses)
            meter.succeed(reply.usage)
            if reply.usage is None and request.dialect != remote.side.name:
                call.losses.drop("usage")
            return reply

        return await self._first_to_serve(request, call, attempt)

    async def _first_to_serve(
        self, request: BaseRequest, call: Call, attempt: Callable[[Meter, Remote], Awaitable[T]]
    ) -> T:
        call.requested_model = request.model
        route = self.catalog.resolve(request.model)
        call.route = route.name
        errors = []
        for target in _of_vendors(route.targets, request) if request.attribution else route.targets:
            meter = Meter(call, target)
            try:
                return await attempt(meter, self._remotes[target.provider.name])
            except GatewayError as error:
                meter.fail(error)
                if not another_model_might_serve(error):
                    raise
                errors.append(error.with_traceback(None))
        raise most_telling(errors)


def _of_vendors(targets: Sequence[Target], request: BaseRequest) -> Sequence[Target]:
    vendors = request.attribution.vendors if request.attribution else ()
    if not vendors:
        return targets
    chosen = [
        target for vendor in dict.fromkeys(vendors) for target in targets if target.provider.name == vendor
    ]
    if not chosen:
        serving = ", ".join(dict.fromkeys(target.provider.name for target in targets))
        raise GatewayError(
            Fault.INVALID, f"vendor: {request.model} is served only by {serving}", field="vendor"
        )
    return chosen


async def _plan(request: Request, target: Target, call: Call) -> Plan:
    native = request.dialect == target.provider.dialect
    plan = adapt(request, target.profile, native, call.losses)
    if has_media(request.messages):
        adapter = MediaAdapter(target.profile, native, call.losses)
        plan.request.messages = await adapter.messages(plan.request.messages)
    return plan


def _enforce_strict(call: Call) -> None:
    if call.strict and call.losses.dropped:
        first, *others = list(call.losses.dropped)[:20]
        also = f" (nor {', '.join(others)})" if others else ""
        what = f"this{also}, and x-dragoman-strict forbids dropping it"
        raise GatewayError(Fault.UNSUPPORTED, what, field=first)
