"""Using cached content: its messages open the prompt, and the provider's own caching stands behind them."""

import time
from collections import OrderedDict

from msgspec import Struct
from msgspec.structs import replace

from dragoman.accounts.purses import Demand
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.core.errors import GatewayError, invalid
from dragoman.core.files import Cache
from dragoman.core.messages import Extras, Message, Text, Thinking, ToolCall, ToolResult, media_in
from dragoman.core.requests import CacheUse, Request
from dragoman.core.usage import Usage
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.turns import is_blank
from dragoman.dialects.common.wire import extend
from dragoman.dialects.gemini.resources import read_cache
from dragoman.gateway.metering import Meter
from dragoman.gateway.planning import Planner
from dragoman.gateway.stored_files import file_name_in, holder_of
from dragoman.providers import gemini_storage
from dragoman.providers.remote import Remote
from dragoman.resources.caches import held_name, missing_cache
from dragoman.resources.copies import Copy
from dragoman.resources.shelf import Shelf
from dragoman.routing.router import Router
from dragoman.store.rows import is_row_id

# The provider's cache is rented for no longer than this at a time, since its storage is billed in advance.
_RENT_SECONDS = 3600
_LEAST_RENT_SECONDS = 60
_RETRY_SECONDS = 300
_LEAST_TOKENS = 1024
_PARSED_BYTES = 32 * 2**20
_A_TURN = Message("user", [Text(".")])


class Backing(Struct):
    """The request for one provider, and what goes into its body besides."""

    request: Request
    additions: Document = {}
    copy: Copy | None = None


class Caching:
    def __init__(self, shelf: Shelf, router: Router, planner: Planner) -> None:
        self._shelf = shelf
        self._router = router
        self._planner = planner
        self._parsed: OrderedDict[str, tuple[Request, int]] = OrderedDict()

    async def expand(self, request: Request, tab: Tab) -> Request:
        """The request with the cache's content in front."""
        assert request.cached is not None
        name = request.cached.name
        cache_id = name.removeprefix("cachedContents/")
        if not is_row_id(cache_id):
            first = self._router.route_named(request.model, tab, request.dialect).targets[0]
            if not (tab.is_admin and first.provider.dialect == request.dialect):
                raise missing_cache()
            # The admin may name a cache that the provider holds.
            extras = request.extras and replace(request.extras, fields=dict(request.extras.fields))
            return replace(
                request, cached=None, extras=extend(extras, request.dialect, ("cachedContent",), name, True)
            )
        cache = await self._shelf.caches.get(tab.project, cache_id)
        self._check_use(request, cache, tab)
        prefix = await self._prefix(cache)
        return replace(
            request,
            messages=prefix.messages + _answering(prefix.messages, request.messages),
            tools=prefix.tools,
            hosted_tools=prefix.hosted_tools,
            tool_choice=prefix.tool_choice,
            extras=_merged(prefix.extras, request.extras),
            cached=CacheUse(name, cache, len(prefix.messages)),
        )

    def _check_use(self, request: Request, cache: Cache, tab: Tab) -> None:
        if (
            request.tools
            or request.hosted_tools
            or request.tool_choice
            or request.messages[0].role == "system"
        ):
            problem = (
                "systemInstruction, tools and toolConfig belong in the cache, not in a request that uses it"
            )
            raise invalid("cachedContent", problem)
        if request.model != cache.model:
            asked, kept = (
                [each.name for each in self._router.route_named(name, tab).targets]
                for name in (request.model, cache.model)
            )
            if asked != kept:
                raise invalid(
                    "cachedContent", f"it was made for models/{cache.model}, and works only with that"
                )

    async def _prefix(self, cache: Cache) -> Request:
        if cache.id not in self._parsed:
            content = await self._shelf.caches.content(cache)
            prefix = read_cache(content).prefix()
            for media in media_in(part for message in prefix.messages for part in message.parts):
                name = file_name_in(media)
                if name and await self._shelf.files.find(cache.project, held_name(cache.id, name), held=True):
                    media.file = held_name(cache.id, name)
            self._parsed[cache.id] = prefix, len(content) + 1000
            while len(self._parsed) > 1 and sum(size for _, size in self._parsed.values()) > _PARSED_BYTES:
                self._parsed.popitem(last=False)
        self._parsed.move_to_end(cache.id)
        return self._parsed[cache.id][0]

    async def back(self, request: Request, target: Target, remote: Remote, tab: Tab) -> Backing:
        use, has = request.cached, target.profile.has
        assert use is not None and use.cache is not None
        cache = use.cache
        if "context_cache" in has and sum(cache.tokens.values()) >= _LEAST_TOKENS:
            prefix = replace(await self._prefix(cache), model=request.model)
            copy = await self._shelf.copies.obtain(
                cache.id,
                holder_of(target.provider, target.model),
                lambda: self._rent(cache, prefix, target, remote, tab),
            )
            if copy.name:
                extras = request.extras and replace(
                    request.extras,
                    fields={
                        path: value
                        for path, value in request.extras.fields.items()
                        if path[0] != "toolConfig"
                    },
                )
                rest = replace(
                    request,
                    messages=request.messages[use.length :],
                    tools=[],
                    hosted_tools=[],
                    tool_choice=None,
                    extras=extras,
                )
                return Backing(rest, {"cachedContent": copy.name}, copy)
        tab.call.losses.emulate("cachedContent")
        if "cache_control" in has:
            return Backing(_marked(request, use.length))
        return Backing(request, {"prompt_cache_key": cache.id} if "cache_key" in has else {})

    async def _rent(
        self, cache: Cache, prefix: Request, target: Target, remote: Remote, tab: Tab
    ) -> tuple[str | None, float]:
        """Makes the provider's cache, as a call of its own. If that fails, the content is sent in full."""
        now, tokens = time.time(), sum(cache.tokens.values())
        seconds = int(min(max(cache.expires_at - now, 0) + _LEAST_RENT_SECONDS, _RENT_SECONDS))
        try:
            with self._shelf.books.ledger.recording(tab.sibling("cache")) as own:
                meter = Meter(own, target)
                try:
                    plan = await self._planner.plan(
                        replace(prefix, messages=[*prefix.messages, _A_TURN]), target, own, remote
                    )
                    document = remote.side.write_request(
                        plan.request, target.model, target.profile, own.call.losses
                    ).document
                    del document["contents"][-1]
                    await meter.reserve(
                        Demand(tokens, 2 * tokens, units=Usage(cache_token_seconds=2 * tokens * seconds))
                    )
                    name, counted = await gemini_storage.create_cache(remote, target.model, document, seconds)
                except GatewayError as error:
                    meter.fail(error)
                    raise
                own.call.estimated = not counted
                meter.succeed(Usage(counted or tokens, cache_token_seconds=(counted or tokens) * seconds))
        except GatewayError:
            return None, now + _RETRY_SECONDS
        return name, now + seconds


def _merged(first: Extras | None, second: Extras | None) -> Extras | None:
    if first and second:
        return Extras(first.dialect, first.fields | second.fields, first.essential + second.essential)
    return first or second


def _answering(prefix: list[Message], messages: list[Message]) -> list[Message]:
    """Results without ids, for calls at the end of the cache."""
    waiting = [part for part in prefix[-1].parts if type(part) is ToolCall] if prefix else []
    parts = []
    for part in messages[0].parts:
        if type(part) is ToolResult and not part.call_id:
            call = next((call for call in waiting if call.name == part.name), None)
            waiting = [other for other in waiting if other is not call]
            part = replace(part, call_id=call.id) if call else part
        parts.append(part)
    return [replace(messages[0], parts=parts), *messages[1:]]


def _marked(request: Request, length: int) -> Request:
    """A cache mark where the cached content ends."""

    def mark(extras: Extras | None) -> Extras | None:
        return _merged(extras, Extras(request.dialect, {("cache_control",): {"type": "ephemeral"}}))

    for at in reversed(range(length)):
        parts = list(request.messages[at].parts)
        for position, part in reversed(list(enumerate(parts))):
            if type(part) is not Thinking and not is_blank(part):
                parts[position] = replace(part, extras=mark(part.extras))
                messages = list(request.messages)
                messages[at] = replace(messages[at], parts=parts)
                return replace(request, messages=messages)
    tools = [replace(tool, extras=mark(tool.extras)) for tool in request.tools[-1:]]
    return replace(request, tools=request.tools[:-1] + tools)
