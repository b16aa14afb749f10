"""`dragoman serve`."""

import contextlib
import logging
import os
import shlex
from pathlib import Path

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config
from dragoman.cli import places
from dragoman.cli.setup import load_catalog
from dragoman.cli.terminal import CommandError
from dragoman.gateway.pipeline import Gateway
from dragoman.server import running
from dragoman.server.app import App


def run_server(config_path: Path | None, host: str, port: int, chosen_dir: Path | None) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    config, catalog = load_catalog(config_path)
    folder = places.data_dir(chosen_dir)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        running.run(_serve(config, catalog, host, port, folder))
    except OSError as error:
        subject = error.filename or f"cannot listen on {host}:{port}"
        raise CommandError(
            f"{subject}: {os.strerror(error.errno) if error.errno and error.errno > 0 else error}"
        ) from None


async def _serve(config: Config, catalog: Catalog, host: str, port: int, folder: Path) -> None:
    stopped = running.stop_signal()
    known_key = places.existing_admin_key(folder)
    admin_key = known_key or places.new_admin_key()
    async with contextlib.AsyncExitStack() as stack:
        gateway = Gateway(catalog, places.models_dir())
        stack.push_async_callback(gateway.close)
        port = await stack.enter_async_context(
            running.listening(App(gateway, admin_key, config.server), host, port)
        )
        if known_key is None:  # Only now, so that a start that fails does not use up the one showing.
            places.save_admin_key(folder, admin_key)
        running.tune_process()
        print(_welcome(catalog, host, port, folder, None if known_key else admin_key), flush=True)
        await stopped.wait()


def _welcome(catalog: Catalog, host: str, port: int, folder: Path, new_key: str | None) -> str:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    origin = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
    key_file = places.admin_key_file(folder)
    lines = [f"Dragoman is listening on {origin}", f"Providers: {', '.join(sorted(catalog.providers))}"]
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
