"""`dragoman ask`."""

import sys
from pathlib import Path

from dragoman.accounts.directory import Directory
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config
from dragoman.cli import places
from dragoman.cli.setup import load_catalog
from dragoman.cli.terminal import CommandError, harmless, warn
from dragoman.core.calls import Call
from dragoman.core.errors import GatewayError
from dragoman.core.events import CandidateEnd, Delta, Event, Failure
from dragoman.core.messages import Message, Text
from dragoman.core.requests import Request
from dragoman.gateway.pipeline import Gateway
from dragoman.server.running import run

_DIALECT = "cli"


def run_question(question: str, model: str, config_path: Path | None) -> None:
    text = sys.stdin.read() if question == "-" else question
    if not text.strip():
        raise CommandError("the question is empty")
    config, catalog = load_catalog(config_path)
    messages = [Message("user", [Text(text.encode(errors="replace").decode())])]
    try:
        run(
            _ask(
                config,
                catalog,
                Request(dialect=_DIALECT, model=model, spelling={}, messages=messages, stream=True),
            )
        )
    except GatewayError as error:
        raise CommandError(error.message) from None


async def _ask(config: Config, catalog: Catalog, request: Request) -> None:
    gateway = Gateway(catalog, places.models_dir(), config)
    try:
        directory = Directory()  # The user's own provider keys pay, and no data folder is needed.
        tab = Tab(directory, directory.admin, Call(_DIALECT))
        generation = await gateway.generate(request, tab, lambda finish: finish.reason != "failed")
        try:
            _show(generation.opening)
            while not generation.done:
                _show(await generation.read())
        finally:
            generation.close()
    finally:
        await gateway.close()


def _show(events: list[Event]) -> None:
    for event in events:
        if type(event) is Delta and event.kind == "text":
            print(harmless(event.text), end="", flush=True)
        elif type(event) is CandidateEnd:
            print(flush=True)
            if event.finish.reason == "content_filter":
                raise CommandError(f"the provider blocked the answer ({event.finish.raw})")
            if event.finish.reason == "length":
                warn("the answer was cut short by the model's output limit")
        elif type(event) is Failure:
            print(flush=True)
            raise event.error
