"""Finding out whether a provider can be reached and takes its key, and what to do if not."""

import asyncio
import time
from pathlib import Path
from typing import Literal

import aiohttp
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dragoman.catalog.catalog import Target
from dragoman.catalog.config import setting
from dragoman.catalog.providers import LOCAL, Provider
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.losses import Losses
from dragoman.core.messages import Message, Text
from dragoman.core.requests import Request
from dragoman.dialects.common.failures import redact, refused_key
from dragoman.gateway.pipeline import Gateway

_LISTS = {
    "openai-chat": "/models",
    "openai-responses": "/models",
    "anthropic": "/v1/models?limit=1000",
    "gemini": "/v1beta/models?pageSize=1000",
}
# Where a preset differs. With no list, tokens are counted, which is free too.
_PRESET_LISTS = {"azure": "/openai/v1/models", "vertex": None}
_COUNTED = {"gemini": "gemini-2.5-flash", "bedrock": "anthropic.claude-sonnet-4-5-20250929-v1:0"}
_KEY_PATHS = {"openrouter": "/key"}  # Its list of models is open to all.
_CAUSES = {
    aiohttp.ClientSSLError: "its TLS certificate or handshake failed",
    aiohttp.ClientConnectorDNSError: "its name does not resolve",
    aiohttp.ClientConnectorError: "nothing accepts connections there",
}
_ADDRESS = "check {path}.base_url ({url}), and that the server is running and can be reached from here"
_KEY = "check {path}.api_key{variable}, and what that credential may do"
_HINTS = {
    Fault.FORBIDDEN: _KEY,
    Fault.INVALID: _KEY,
    Fault.NOT_FOUND: "check {path}.base_url ({url}): only OpenAI's dialects take the /v1 in it",
    Fault.RATE_LIMITED: "the key is at a limit; wait, or check the account's quota",
    Fault.BUDGET_SPENT: "add credit to the account",
}


class Finding(Struct):
    subject: str
    status: Literal["ok", "warning", "failed"]
    message: str
    hint: str | None = None


class _Entry(Struct):
    id: str | None = None
    name: str | None = None


class _Listing(Struct):
    data: list[_Entry] | None = None
    models: list[_Entry] | None = None


class Probe:
    """Of one provider, with one of its keys."""

    def __init__(self, gateway: Gateway, provider: Provider) -> None:
        self._gateway, self._provider = gateway, provider
        self._subject = provider.name + (
            f" (key {provider.credential + 1})" if provider.config.api_keys else ""
        )
        self._listed: set[str] = set()
        catalog = gateway.catalog
        routed = (
            member for name, route in catalog.routes.items() for member in catalog.check(name, route, [])
        )
        names = dict.fromkeys([*routed, *gateway.config.models])
        self._named = [name.partition("/")[2] for name in names if name.startswith(f"{provider.name}/")]

    async def run(self, spend: bool, timeout: float) -> list[Finding]:
        if self._provider.name == LOCAL:
            return self._embedded()
        try:
            async with asyncio.timeout(timeout):
                findings = await self._free()
                return [*findings, await self._paid()] if spend else findings
        except TimeoutError:
            return [self._failure(GatewayError(Fault.TIMEOUT, f"gave no answer within {timeout:g} s"))]
        except GatewayError as error:
            return [self._failure(error)]

    def _embedded(self) -> list[Finding]:
        sources = [model.source or "" for model in self._gateway.config.models.values()]
        return [
            Finding(LOCAL, "failed", f"{source} does not exist", "correct that model's source")
            for source in sources
            if source.startswith(("/", ".", "~")) and not Path(source).expanduser().exists()
        ] or [Finding(LOCAL, "ok", "embedded models; each is downloaded and started on its first use")]

    def _target(self, model: str) -> Target:
        target = self._gateway.catalog.target(f"{self._provider.name}/{model}")
        return target.with_each_key[self._provider.credential]

    async def _free(self) -> list[Finding]:
        provider, began = self._provider, time.monotonic()
        path = _PRESET_LISTS.get(provider.preset_name or "", _LISTS.get(provider.dialect))
        if path is None:
            return [await self._count()]
        if key_path := _KEY_PATHS.get(provider.preset_name or ""):
            await self._get(key_path)
        try:
            listing = msgspec.json.decode(await self._get(path), type=_Listing | list[_Entry])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise GatewayError(
                Fault.NOT_FOUND, "answered with something that is not a list of models"
            ) from None
        except GatewayError as error:
            if error.status not in (404, 405):
                raise
            problem = "was reached, but has no list of models at this address"
            hint = f"{self._hint(_HINTS[Fault.NOT_FOUND])}; if it is right, --spend makes a real call"
            return [Finding(self._subject, "warning", problem, hint)]
        entries = listing if isinstance(listing, list) else listing.data or listing.models or []
        listed = self._listed = {(entry.id or entry.name or "").removeprefix("models/") for entry in entries}
        took = f"answered in {(time.monotonic() - began) * 1000:,.0f} ms"
        findings = [Finding(self._subject, "ok", f"{took}; models listed: {len(listed):,}")]
        # An alias may be the start of a dated or tagged name. A cloud's deployments are not listed.
        absent = [name for name in self._named if not any(each.startswith(name) for each in listed)]
        if absent and listed and not provider.preset.cloud:
            hint = "check the spelling, and that this key may use it"
            findings.append(Finding(self._subject, "warning", f"does not list {', '.join(absent)}", hint))
        return findings

    async def _get(self, path: str) -> bytes:
        remote = self._gateway.remote_for(replace(self._target("any"), provider=self._provider))
        async with remote.open("GET", path) as reply:
            if reply.status >= 300:
                raise GatewayError(Fault.UNAVAILABLE, "answered with a redirect, which is never followed")
            return await reply.read()

    async def _count(self) -> Finding:
        target = self._target(_COUNTED[self._provider.dialect])
        remote = self._gateway.remote_for(target)
        outgoing = remote.side.write_count(_greeting(target), target.model, target.profile, Losses())
        try:
            await (await remote.send(target, outgoing)).read_all()
        except GatewayError as error:
            if error.fault not in (Fault.INVALID, Fault.NOT_FOUND):
                raise
            problem = f"was reached, but counted no tokens for {target.model}"
            return Finding(self._subject, "warning", problem, "--spend makes a real call")
        return Finding(self._subject, "ok", "took the credential and counted tokens")

    async def _paid(self) -> Finding:
        catalog, name = self._gateway.catalog, self._provider.name
        cards = [card for card in catalog.cards if card.name.startswith(f"{name}/") and not card.deprecated]
        cheapest = sorted(cards, key=lambda card: card.output_per_million or float("inf"))
        # The catalogue also has models that are retired, or that this key may not use.
        served = (card.version for card in cheapest if card.version in self._listed)
        targets = map(self._target, [*self._named, *served])
        target = next((each for each in targets if not (each.embedding or each.medium)), None)
        if target is None:
            return Finding(self._subject, "warning", "has no known chat model to call", "name one in a route")
        remote = self._gateway.remote_for(target)
        outgoing = remote.side.write_request(_greeting(target), target.model, target.profile, Losses())
        await (await remote.send(target, outgoing)).read_all()
        return Finding(self._subject, "ok", f"{target.model} answered a real call")

    def _failure(self, error: GatewayError) -> Finding:
        provider = self._provider
        redact(error, [provider.api_key, *provider.config.headers.values()])
        cause = next((text for kind, text in _CAUSES.items() if isinstance(error.__context__, kind)), None)
        if error.message == refused_key().message:
            return Finding(self._subject, "failed", "refused the key", self._hint(_KEY))
        hint = _KEY if "credential" in error.message else _HINTS.get(error.fault, _ADDRESS)
        message = f"could not be reached: {cause}" if cause else error.message[:300]
        return Finding(self._subject, "failed", message, self._hint(hint))

    def _hint(self, template: str) -> str:
        provider = self._provider
        variable = "".join(f" or {name}" for name in provider.preset.key_variables[:1])
        return template.format(
            path=setting("providers", provider.name), url=provider.base_url, variable=variable
        )


def _greeting(target: Target) -> Request:
    messages = [Message("user", [Text("Say OK.")])]
    return Request(dialect="cli", model=target.name, spelling={}, messages=messages, max_output_tokens=16)
