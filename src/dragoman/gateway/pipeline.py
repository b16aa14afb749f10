"""The way of a call: route it, adapt it to each model in turn, and send it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from dragoman.accounts.purses import Demand
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import MAX_MODEL_NAME, Catalog, Target
from dragoman.catalog.config import Config
from dragoman.catalog.providers import LOCAL, Provider
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.events import Finish
from dragoman.core.replies import Embeddings
from dragoman.core.requests import BaseRequest, EmbedRequest, Request
from dragoman.core.usage import TokenCount
from dragoman.dialects import anthropic, bedrock, gemini, openai_chat, openai_responses
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.gateway.adapt import Plan
from dragoman.gateway.caching import Caching
from dragoman.gateway.counting import count_tokens
from dragoman.gateway.demands import embedding_demand, generation_demand
from dragoman.gateway.dispatch import Dispatch, Dispatcher
from dragoman.gateway.embedding import Batch, embed_batches, with_stored_files, write_batches
from dragoman.gateway.filters import JsonAnswer
from dragoman.gateway.generation import Generation
from dragoman.gateway.guard import Guard
from dragoman.gateway.history import without_signatures
from dragoman.gateway.metering import Meter
from dragoman.gateway.planning import Planner
from dragoman.gateway.response_cache import ResponseCache, key_for
from dragoman.gateway.safety.rating import Rater
from dragoman.gateway.safety.screen import Screen
from dragoman.gateway.safety.screened import Screened
from dragoman.gateway.stored_files import holder_of
from dragoman.providers import gemini_storage
from dragoman.providers.clouds import remote_for
from dragoman.providers.fetching import Fetcher
from dragoman.providers.local import Local
from dragoman.providers.remote import Remote
from dragoman.providers.transport import Transport
from dragoman.resources.reasoning import context_of
from dragoman.resources.shelf import Shelf
from dragoman.routing.router import Itinerary, Router

T = TypeVar("T")
Try = Callable[[Meter, Remote], Awaitable[T]]

_DISCARD_SECONDS = 5

PROVIDER_SIDES = {
    side.name: side for side in (anthropic.PROVIDER, bedrock.PROVIDER, gemini.PROVIDER, openai_chat.PROVIDER)
}
# OpenAI has one embeddings API beside both of its others.
PROVIDER_SIDES[openai_responses.PROVIDER.name] = replace(
    openai_responses.PROVIDER,
    write_embed=openai_chat.PROVIDER.write_embed,
    read_embeddings=openai_chat.PROVIDER.read_embeddings,
)


class Gateway:
    """Make it inside the event loop."""

    def __init__(
        self, catalog: Catalog, models_dir: Path, config: Config, shelf: Shelf | None = None
    ) -> None:
        """Without a shelf there are no files, caches or remembered reasoning."""
        self._shelf = shelf
        self._models_dir = models_dir
        # Wraps a call's attempts, where traces are on.
        self.follow: Callable[[BaseRequest, Tab, Try[Any]], Try[Any]] | None = None
        self._transport = Transport()
        self.router = Router(catalog)
        self._dispatcher = Dispatcher(self.router, config.routing, shelf.copies if shelf else None)
        self.configure(config, catalog)

    def configure(self, config: Config, catalog: Catalog) -> None:
        """Calls under way finish with the models that they began with."""
        shelf, dispatcher, rater = self._shelf, self._dispatcher, config.safety.model
        self.rater = Rater(self, shelf.books.ledger, rater, catalog) if shelf and rater else None
        self.catalog, self.config, dispatcher.config = catalog, config, config.routing
        self.router.use(catalog)
        self.fetcher = Fetcher(config.media)
        self._planner = Planner(self.fetcher, shelf)
        self._caching = shelf and Caching(shelf, self.router, self._planner)
        self._responses = ResponseCache(config.routing.cache_mb << 20)
        dispatcher.remotes = {
            (name, dialect, keyed.credential): self._remote(keyed)
            for name, provider in catalog.providers.items()
            for dialect in provider.dialects
            for keyed in provider.speaking(dialect).with_each_key()
        }

    def _remote(self, provider: Provider) -> Remote:
        side = PROVIDER_SIDES[provider.dialect]
        known = self._dispatcher.remotes.get((provider.name, provider.dialect, provider.credential))
        if provider.name == LOCAL:  # Its engines are running.
            return known or Local(provider, side, self._transport, self._models_dir)
        return known if known and known.provider == provider else remote_for(provider, side, self._transport)

    def remote_for(self, target: Target) -> Remote:
        return self._dispatcher.remotes[
            target.provider.name, target.provider.dialect, target.provider.credential
        ]

    async def close(self) -> None:
        for remote in self._dispatcher.remotes.values():
            await remote.close()
        await self._transport.close()

    async def generate(
        self, request: Request, tab: Tab, can_write: Callable[[Finish], bool], *, relay: bool = True
    ) -> Generation:
        """Returns once some model has begun to answer. The caller must close the generation.

        With `relay`, a provider of the client's own dialect has its frames passed on verbatim.
        """
        if request.cached:
            request = await self.expand(request, tab)
        recall = self._shelf and not tab.zero_retention and self._shelf.recall

        async def attempt(meter: Meter, remote: Remote) -> Generation:
            target, tab, call, screened = meter.target, meter.tab, meter.tab.call, None
            if request.safety and remote.side.name != gemini.PROVIDER.name:
                screened = Screened(Screen(self.rater, self.fetcher, request, tab), request, meter)
            plan, additions = await self.plan_generation(request, meter, remote)
            if plan.json_by_instruction:
                plan.filters.insert(0, JsonAnswer(call))

            def write(adapted: Request) -> Outgoing:
                outgoing = remote.side.write_request(adapted, target.model, target.profile, call.losses)
                if additions:
                    outgoing.document.update(additions)
                return outgoing

            outgoing = write(plan.request)
            enforce_strict(call)
            if screened and not await screened.prompt_passes(plan.request):
                return screened
            demand = generation_demand(plan, len(outgoing.encoded()), target.profile)
            if meter.may_pass:
                meter.check_fit(demand.prompt // (1 if plan.request.candidates else plan.candidates))
            if cap := await meter.reserve(demand, plan.request.service_tier):
                plan.request.max_output_tokens = cap
                call.losses.emulate(request.path("max_output_tokens"))
                outgoing = write(plan.request)
            if target.provider.name != LOCAL:
                outgoing = outgoing.sealed()
            if call.bodies is not None:
                call.keep_body("provider_request", outgoing.encoded(), anew=True)
            generation = Generation(meter, can_write)
            if recall and (request.tools or request.hosted_tools):
                generation.keep = partial(
                    recall.keep, tab.project, target.profile, context_of(request.messages)
                )
                generation.share = recall.shared_with_all if recall.is_shared else None
            verbatim = relay and request.dialect == remote.side.name
            meter.copies = plan.copies
            try:
                await generation.begin(
                    remote, plan, outgoing, write, streaming=request.stream, relay=verbatim
                )
                return await screened.follow(generation) if screened else generation
            except BaseException:
                generation.hang_up()
                raise

        itinerary = await self._itinerary(request, tab)
        seconds = itinerary.route.config.cache_seconds
        cache_key = key_for(request, tab, itinerary) if seconds else None
        if cache_key and (replay := self._responses.find(cache_key, tab)):
            return replay
        followed: Try[Generation] = self.follow(request, tab, attempt) if self.follow else attempt
        dispatch = Dispatch(self._dispatcher, itinerary, tab, followed, repeatable=True)
        generation = await dispatch.run()
        if request.restartable:
            _make_resumable(generation, dispatch)
        if cache_key:
            self._responses.record(cache_key, tab, seconds, generation)
        return generation

    async def expand(self, request: Request, tab: Tab) -> Request:
        """The request with its cached content in place."""
        if request.cached and request.cached.cache is None and self._caching:
            tab.call.requested_model = request.model[:MAX_MODEL_NAME]
            return await self._caching.expand(request, tab)
        return request

    async def plan_generation(
        self, request: Request, meter: Meter, remote: Remote
    ) -> tuple[Plan, Document | None]:
        tab, target, shelf = meter.tab, meter.target, self._shelf
        if meter.afresh:
            messages = without_signatures(request.messages, request.path("signature"), tab.call.losses)
            request = replace(request, messages=messages)
        elif shelf and shelf.recall.holds_any(tab.project, target.profile):
            request = replace(
                request, messages=await shelf.recall.restore(tab.project, target.profile, request.messages)
            )
        if not (request.cached and request.cached.cache and self._caching):
            return await self._planner.plan(request, target, tab, remote), None
        backing = await self._caching.back(request, target, remote, tab)
        plan = await self._planner.plan(backing.request, target, tab, remote)
        if backing.copy:
            plan.copies, plan.cached_tokens = (
                [*plan.copies, backing.copy],
                sum(request.cached.cache.tokens.values()),
            )
        return plan, backing.additions

    async def count(self, request: Request, tab: Tab, exact: bool = True) -> TokenCount:
        """Without `exact`, no provider is asked."""
        request, call = await self.expand(request, tab), tab.call

        async def attempt(meter: Meter, remote: Remote) -> TokenCount:
            target = meter.target
            plan = await self._planner.plan(request, target, tab, remote)
            outgoing = remote.side.write_count(plan.request, target.model, target.profile, call.losses)
            enforce_strict(call)
            meter.copies = plan.copies
            count = await count_tokens(plan, outgoing, target, remote if exact else None, call.losses)
            meter.succeed(None)
            return count

        return await self.first_to_serve(request, tab, attempt)

    async def discard_copies(self, resource: str) -> None:
        """Asks providers to delete what they hold of a file or cache. Failing that, it expires."""
        assert self._shelf is not None
        for copy in await self._shelf.copies.of(resource):
            await self._shelf.copies.forget(copy)
            for remote in self._dispatcher.remotes.values():
                if (
                    copy.name
                    and remote.side is gemini.PROVIDER
                    and copy.holder.startswith(holder_of(remote.provider))
                ):
                    with contextlib.suppress(GatewayError, TimeoutError):
                        await asyncio.wait_for(gemini_storage.remove(remote, copy.name), _DISCARD_SECONDS)

    async def embed(self, request: EmbedRequest, tab: Tab) -> Embeddings:
        async def attempt(meter: Meter, remote: Remote) -> Embeddings:
            call = meter.tab.call
            batches, demand = await self.write_embedding(request, meter, remote)
            await meter.reserve(demand)
            reply = await embed_batches(batches, meter, remote, call.losses)
            meter.succeed(reply.usage)
            if reply.usage is None and not request.dialect == remote.side.name == gemini.PROVIDER.name:
                call.losses.drop(request.path("usage"))
            return reply

        return await self.first_to_serve(request, tab, attempt, repeatable=True)

    async def write_embedding(
        self, request: EmbedRequest, meter: Meter, remote: Remote
    ) -> tuple[list[Batch], Demand]:
        target, tab, call = meter.target, meter.tab, meter.tab.call
        stored = self._planner.stored_files(target, tab, remote)
        resolved = await with_stored_files(request, stored) if stored else request
        meter.copies = stored.copies if stored else []
        if not tab.is_admin:
            Guard(target, meter.copies).check_options(resolved)
        if _is_in_another_space(target, self.router.route_for(request, tab)[0].targets):
            call.losses.drop(request.path("model"))
        batches = write_batches(resolved, target, remote, call.losses)
        enforce_strict(call)
        size = sum(len(outgoing.encoded()) for _, outgoing in batches)
        return batches, embedding_demand(resolved, size, target.profile)

    async def first_to_serve(
        self, request: BaseRequest, tab: Tab, attempt: Try[T], repeatable: bool = False
    ) -> T:
        if self.follow:
            attempt = self.follow(request, tab, attempt)
        return await Dispatch(
            self._dispatcher, await self._itinerary(request, tab), tab, attempt, repeatable
        ).run()

    async def check_route(self, request: BaseRequest, tab: Tab) -> None:
        """Admits a call that will run later, and raises now if its model is unknown or not allowed."""
        await _admit(request, tab)
        self.router.route_named(request.model, tab, request.dialect)

    async def _itinerary(self, request: BaseRequest, tab: Tab) -> Itinerary:
        await _admit(request, tab)
        return self.router.itinerary(request, tab)


async def _admit(request: BaseRequest, tab: Tab) -> None:
    tab.call.requested_model = request.model[:MAX_MODEL_NAME]
    await tab.admit(request.user)


def _is_in_another_space(target: Target, route: Sequence[Target]) -> bool:
    """Vectors of different models cannot be compared, so an index must not take them unawares."""
    first = next((each for each in route if each.embedding), route[0])
    return len({(each.config.base_model or each.model).rpartition("/")[2] for each in (first, target)}) > 1


def _make_resumable(generation: Generation, dispatch: Dispatch[Generation]) -> Generation:
    async def resume(error: GatewayError) -> Generation:
        return _make_resumable(await dispatch.resume(error), dispatch)

    generation.resume = resume if dispatch.has_more else None
    return generation


def enforce_strict(call: Call) -> None:
    if call.strict and call.losses.dropped:
        first, *others = list(call.losses.dropped)[:20]
        also = f" (nor {', '.join(others)})" if others else ""
        what = f"this{also}, and x-dragoman-strict forbids dropping it"
        raise GatewayError(Fault.UNSUPPORTED, what, field=first)
