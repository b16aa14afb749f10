"""`dragoman translate` and `features`: what would be sent, with no provider called."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dragoman.catalog.catalog import Catalog, Target
from dragoman.catalog.config import ConfigError, ProviderConfig, nearest
from dragoman.catalog.presets import presets
from dragoman.cli.output import print_json
from dragoman.cli.setup import load_catalog
from dragoman.cli.terminal import CommandError, one_line
from dragoman.core.errors import GatewayError
from dragoman.core.requests import Request
from dragoman.dialects.anthropic import read_request as anthropic
from dragoman.dialects.gemini import read_request as gemini
from dragoman.dialects.merge import read_request as merge
from dragoman.dialects.openai_chat import read_request as openai_chat
from dragoman.dialects.openai_responses import read_request as openai_responses
from dragoman.gateway.features import feature_table
from dragoman.gateway.preview import preview

_READERS: dict[str, Callable[[bytes], Request]] = {
    "anthropic": partial(anthropic.read_request, headers=()),
    "gemini": partial(gemini.read_request, model="MODEL", stream=False),
    "merge": merge.read_request,
    "openai-chat": openai_chat.read_request,
    "openai-responses": openai_responses.read_request,
}


def _target(name: str, model: str, client: str | None, config_path: Path | None) -> Target:
    """`name` is a dialect, a provider, a `provider/model` or a route. It needs no key."""
    config, catalog = load_catalog(config_path)
    provider, known = name.partition("/")[0], presets()
    if provider not in catalog.providers and provider in known.providers.keys() | known.dialects.keys():
        dialect = None if provider in known.providers else provider
        stand_in = ProviderConfig(dialect=dialect, base_url="http://provider.invalid", api_key="unused")
        if not dialect:
            stand_in = replace(stand_in, also_speaks=known.providers[provider].also_speaks)
        try:
            catalog = Catalog(replace(config, providers={provider: stand_in}, models={}, routes={}), {})
        except ConfigError as error:
            raise CommandError(str(error)) from None
    try:
        return catalog.resolve(f"{name}/{model}" if name in catalog.providers else name, client).targets[0]
    except GatewayError as error:
        raise CommandError(
            f"{error.message} A dialect may be named too: {', '.join(known.dialects)}"
        ) from None


def run_translation(file: str, source: str, destination: str, config_path: Path | None) -> None:
    source = source.lower()
    if source not in _READERS:
        raise CommandError(f"--from: unknown dialect {source!r}; {nearest(source, _READERS)}")
    try:
        body = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        request = _READERS[source](body.removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise CommandError(f"{file}: {error.strerror}") from None
    except GatewayError as error:
        raise CommandError(f"{file}: {error.message}") from None
    target = _target(destination, request.model, source, config_path).suited_to(request)
    found = asyncio.run(preview(request, target))
    outgoing = found.outgoing
    print_json(
        {
            "model": target.name,
            "dialect": target.provider.dialect,
            "path": outgoing and outgoing.path,
            "headers": outgoing and dict(outgoing.headers),
            "body": outgoing and msgspec.json.decode(outgoing.encoded()),
            "dropped": list(found.losses.dropped),
            "emulated": list(found.losses.emulated),
            "refused": found.refusal and found.refusal.message,
        }
    )
    if found.refusal:
        raise CommandError(f"refused: {found.refusal.message}")


def show_features(names: list[str], config_path: Path | None) -> None:
    names = names or list(presets().dialects)
    rows = asyncio.run(feature_table([_target(name, "MODEL", None, config_path) for name in names]))
    for row in (["Feature", *(f"`{name}`" for name in names)], ["---"] * (len(names) + 1), *rows):
        print(one_line(f"| {' | '.join(row)} |"))
