"""`dragoman serve`."""

import contextlib
import os
import shlex
from collections.abc import AsyncIterator
from pathlib import Path

from dragoman.accounts.books import background, open_books
from dragoman.accounts.records import new_secret
from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config
from dragoman.cli import places
from dragoman.cli.setup import load_catalog
from dragoman.cli.terminal import CommandError
from dragoman.core.errors import GatewayError
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.background import Background
from dragoman.jobs.batches import Batches
from dragoman.jobs.videos import open_studio
from dragoman.resources.shelf import open_shelf
from dragoman.server import running
from dragoman.server.app import BATCH_FORMATS, App
from dragoman.server.exchange import Services
from dragoman.server.reloading import Reloader
from dragoman.telemetry.logs import set_up_logs
from dragoman.telemetry.observer import open_telemetry
from dragoman.telemetry.workers import Worker

_FOLDER_WAIT_SECONDS = 6  # Long enough for a gateway that is stopping to drain.


def run_server(config_path: Path | None, host: str, port: int, chosen_dir: Path | None) -> None:
    config, catalog = load_catalog(config_path)
    set_up_logs(config.telemetry.log_format)
    folder = places.data_dir(chosen_dir)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        running.run(_serve(config, catalog, host, port, folder, config_path))
    except GatewayError as error:
        raise CommandError(error.message) from None
    except OSError as error:
        subject = error.filename or f"cannot listen on {host}:{port}"
        raise CommandError(
            f"{subject}: {os.strerror(error.errno) if error.errno and error.errno > 0 else error}"
        ) from None


@contextlib.asynccontextmanager
async def serving(
    config: Config,
    catalog: Catalog,
    host: str,
    port: int,
    folder: Path,
    admin_key: str,
    wait: float,
    source: Path | None = None,
    worker: Worker | None = None,
) -> AsyncIterator[str]:
    """Yields the gateway's URL. Changes to the config file at `source` are taken up."""
    async with contextlib.AsyncExitStack() as stack:
        books = await stack.enter_async_context(open_books(folder, admin_key, config, wait))
        shelf = await stack.enter_async_context(open_shelf(folder, books, config))
        gateway = Gateway(catalog, places.models_dir(), config, shelf)
        stack.push_async_callback(gateway.close)
        telemetry = await stack.enter_async_context(
            open_telemetry(gateway, books, folder, worker or Worker())
        )
        batches = await stack.enter_async_context(Batches(gateway, shelf, BATCH_FORMATS).running())
        studio = await stack.enter_async_context(open_studio(gateway, shelf))
        turns = Background(gateway, shelf)
        stack.push_async_callback(turns.close)
        reloader = Reloader(gateway, source)
        if source:
            running.on_hangup(reloader.reload_and_report)
            stack.enter_context(background(reloader.watch()))
        app = App(Services(gateway, books, shelf, studio, batches, reloader, turns, telemetry))
        port = await stack.enter_async_context(running.listening(app, host, port))
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
        yield f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"


async def _serve(
    config: Config, catalog: Catalog, host: str, port: int, folder: Path, source: Path | None
) -> None:
    stopped = running.stop_signal()
    known_key = places.existing_admin_key(folder)
    admin_key = known_key or new_secret()
    async with serving(
        config, catalog, host, port, folder, admin_key, _FOLDER_WAIT_SECONDS, source
    ) as origin:
        if known_key is None:  # Only now, so that a start that fails does not use up the one showing.
            places.save_admin_key(folder, admin_key)
        places.address_file(folder).write_text(origin)
        running.tune_process()
        print(_welcome(catalog, origin, folder, None if known_key else admin_key), flush=True)
        await stopped.wait()
        places.address_file(folder).unlink(missing_ok=True)


def _welcome(catalog: Catalog, origin: str, folder: Path, new_key: str | None) -> str:
    key_file = places.admin_key_file(folder)
    lines = [
        f"Dragoman is listening on {origin}",
        f"Console: {origin}/console",
        f"Providers: {', '.join(sorted(catalog.providers))}",
    ]
    if new_key:
        key = new_key
        lines.append(f"The admin key is shown below this once, and saved in {key_file}")
    elif os.environ.get(places.ADMIN_KEY_VARIABLE, "").strip():
        key = f"${places.ADMIN_KEY_VARIABLE}"
    else:
        key = f"$(cat {shlex.quote(str(key_file))})"
    body = '{"contents": [{"parts": [{"text": "Why is the sky blue? Answer in one sentence."}]}]}'
    request = (
        f"curl {origin}/v1beta/models/default:generateContent "
        f"""-H "x-goog-api-key: {key}" -H "Content-Type: application/json" -d '{body}'"""
    )
    return "\n".join(
        [*lines, "", "Try it (an embedded model is downloaded on its first use):", "", request, ""]
    )
