"""The way of a call: route it, adapt it to each model in turn, and send it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import MAX_MODEL_NAME, Catalog, Target
from dragoman.catalog.config import Config
from dragoman.catalog.providers import LOCAL, Provider
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError, abandoned
from dragoman.core.events import Finish
from dragoman.core.models import ModelCard
from dragoman.core.replies import Embeddings
from dragoman.core.requests import BaseRequest, EmbedRequest, Request
from dragoman.core.usage import TokenCount
from dragoman.dialects import anthropic, bedrock, gemini, openai_chat, openai_responses
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.gateway.adapt import Plan
from dragoman.gateway.blame import another_model_might_serve, most_telling
from dragoman.gateway.caching import Caching
from dragoman.gateway.counting import count_tokens
from dragoman.gateway.demands import embedding_demand, generation_demand
from dragoman.gateway.embedding import embed_batches, with_stored_files, write_batches
from dragoman.gateway.generation import Generation
from dragoman.gateway.guard import Guard
from dragoman.gateway.history import without_signatures
from dragoman.gateway.metering import Meter
from dragoman.gateway.planning import Planner
from dragoman.gateway.safety.rating import Rater
from dragoman.gateway.safety.screen import Screen
from dragoman.gateway.safety.screened import Screened
from dragoman.providers import gemini_storage
from dragoman.providers.clouds import remote_for
from dragoman.providers.fetching import Fetcher
from dragoman.providers.local import Local
from dragoman.providers.remote import Remote
from dragoman.providers.transport import Transport
from dragoman.resources.reasoning import context_of
from dragoman.resources.shelf import Shelf

T = TypeVar("T")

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
        self.catalog = catalog
        self.config = config
        self._shelf = shelf
        self._fetcher = Fetcher(config.media)
        self._planner = Planner(self._fetcher, shelf)
        rater = config.safety.model
        self.rater = Rater(self, shelf.books.ledger, rater) if shelf and rater else None
        self._caching = shelf and Caching(shelf, catalog, self._planner)
        self._transport = Transport()
        self._remotes = {
            (name, dialect): self._remote(provider.speaking(dialect), models_dir)
            for name, provider in catalog.providers.items()
            for dialect in provider.dialects
        }

    def _remote(self, provider: Provider, models_dir: Path) -> Remote:
        side = PROVIDER_SIDES[provider.dialect]
        if provider.name == LOCAL:
            return Local(provider, side, self._transport, models_dir)
        return remote_for(provider, side, self._transport)

    def remote_for(self, target: Target) -> Remote:
        return self._remotes[target.provider.name, target.provider.dialect]

    async def close(self) -> None:
        for remote in self._remotes.values():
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
        call, recall = tab.call, self._shelf and self._shelf.recall

        async def attempt(meter: Meter, remote: Remote) -> Generation:
            target, screened = meter.target, None
            if request.safety and request.dialect != remote.side.name:
                screened = Screened(Screen(self.rater, self._fetcher, request, tab), request, meter)
            plan, additions = await self._plan_generation(request, meter, remote)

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
            if cap := meter.reserve(demand, plan.request.service_tier):
                plan.request.max_output_tokens = cap
                call.losses.emulate(request.path("max_output_tokens"))
                outgoing = write(plan.request)
            if call.bodies is not None:
                call.keep_body("provider_request", outgoing.encoded(), anew=True)
            generation = Generation(meter, can_write)
            if recall and (request.tools or request.hosted_tools):
                generation.keep = partial(
                    recall.keep, tab.project, target.profile, context_of(request.messages)
                )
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

        return await self.first_to_serve(request, tab, attempt)

    async def expand(self, request: Request, tab: Tab) -> Request:
        """The request with its cached content in place."""
        if request.cached and request.cached.cache is None and self._caching:
            tab.call.requested_model = request.model[:MAX_MODEL_NAME]
            return await self._caching.expand(request, tab)
        return request

    async def _plan_generation(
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
            remote = self._remotes.get((copy.holder.partition(" ")[0], gemini.PROVIDER.name))
            if remote and copy.name:
                with contextlib.suppress(GatewayError, TimeoutError):
                    await asyncio.wait_for(gemini_storage.remove(remote, copy.name), _DISCARD_SECONDS)

    async def embed(self, request: EmbedRequest, tab: Tab) -> Embeddings:
        call = tab.call

        async def attempt(meter: Meter, remote: Remote) -> Embeddings:
            target = meter.target
            stored = self._planner.stored_files(target, tab, remote)
            resolved = await with_stored_files(request, stored) if stored else request
            meter.copies = stored.copies if stored else []
            if not tab.is_admin:
                Guard(target, meter.copies).check_options(resolved)
            batches = write_batches(resolved, target, remote, call.losses)
            enforce_strict(call)
            size = sum(len(outgoing.encoded()) for _, outgoing in batches)
            meter.reserve(embedding_demand(resolved, size, target.profile))
            reply = await embed_batches(batches, meter, remote, call.losses)
            meter.succeed(reply.usage)
            if reply.usage is None and request.dialect != remote.side.name:
                call.losses.drop(request.path("usage"))
            return reply

        return await self.first_to_serve(request, tab, attempt)

    async def first_to_serve(
        self, request: BaseRequest, tab: Tab, attempt: Callable[[Meter, Remote], Awaitable[T]]
    ) -> T:
        call = tab.call
        call.requested_model = request.model[:MAX_MODEL_NAME]
        tab.admit(request.user)
        route = self.catalog.resolve(request.model, request.dialect)
        call.route = route.name
        targets = route.targets if tab.key.models is None else _allowed(route.targets, request.model, tab)
        errors = []
        for target in _of_vendors(targets, request) if request.attribution else targets:
            afresh = False
            for again in (False, True):
                meter = Meter(tab, target, afresh)
                try:
                    return await attempt(meter, self._remotes[target.provider.name, target.provider.dialect])
                except GatewayError as error:
                    meter.fail(error)
                    afresh = error.fault is Fault.STALE_SIGNATURE
                    if not again and (afresh or await self._forgot_lost_copies(meter, error)):
                        continue
                    if not another_model_might_serve(error):
                        raise
                    errors.append(error.with_traceback(None))
                    break
                except asyncio.CancelledError:
                    meter.fail(abandoned())
                    raise
        raise most_telling(errors)

    async def _forgot_lost_copies(self, meter: Meter, error: GatewayError) -> bool:
        """A provider can lose a file or cache before its time. That says nothing about the credential."""
        lost = error.status in (403, 404) or (error.status == 400 and "expired" in error.message)
        if not (lost and error.provider and meter.copies and self._shelf):
            return False
        for copy in meter.copies:
            await self._shelf.copies.forget(copy)
        return True

    def cards_for(self, tab: Tab) -> list[ModelCard]:
        """The models that a key may call."""
        cards = self.catalog.cards
        if tab.key.models is None:
            return cards
        return [card for card in cards if _usable(self.catalog.resolve(card.name).targets, card.name, tab)]

    def card_for(self, name: str, tab: Tab) -> ModelCard:
        _allowed(self.catalog.resolve(name).targets, name, tab)
        return self.catalog.card(name)


def _usable(targets: Sequence[Target], name: str, tab: Tab) -> Sequence[Target]:
    """A key that may use a route by its name may use all of its models that way."""
    return targets if tab.may_use(name) else [target for target in targets if tab.may_use(target.name)]


def _allowed(targets: Sequence[Target], name: str, tab: Tab) -> Sequence[Target]:
    if usable := _usable(targets, name, tab):
        return usable
    message = f"This key may not use {name}. It may use: {', '.join(tab.key.models or ['nothing'])}"
    raise GatewayError(Fault.FORBIDDEN, message, field="model", code="model_not_allowed")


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


def enforce_strict(call: Call) -> None:
    if call.strict and call.losses.dropped:
        first, *others = list(call.losses.dropped)[:20]
        also = f" (nor {', '.join(others)})" if others else ""
        what = f"this{also}, and x-dragoman-strict forbids dropping it"
        raise GatewayError(Fault.UNSUPPORTED, what, field=first)
