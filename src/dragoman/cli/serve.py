"""`dragoman serve`."""

import contextlib
import logging
import os
import shlex
import socket
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from dragoman.accounts.books import AdminKey
from dragoman.accounts.records import digest, new_secret
from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config
from dragoman.cli import places
from dragoman.cli.services import open_services
from dragoman.cli.setup import load_catalog
from dragoman.cli.sites import locked, site_for
from dragoman.cli.terminal import CommandError
from dragoman.cli.workers import Supervisor, stop_signals
from dragoman.core.errors import GatewayError
from dragoman.server import running, sockets
from dragoman.server.listening import listening
from dragoman.server.tls import Certificate
from dragoman.store.database import StoreError
from dragoman.store.site import Site
from dragoman.telemetry.logs import set_up_logs

_FOLDER_WAIT_SECONDS = 6  # For a gateway that is about to be told to stop.
_CLOSING_SECONDS = 30  # What may follow a drain: storing the journal, and handing over jobs.


def run_server(
    config_path: Path | None,
    host: str,
    port: int,
    chosen_dir: Path | None,
    workers: int,
    tls_cert: Path | None,
    tls_key: Path | None,
) -> None:
    config, catalog = load_catalog(config_path)
    set_up_logs(config.telemetry.log_format)
    folder = places.data_dir(chosen_dir)
    with _explained(host, port):
        certificate = _certificate(config, config_path, tls_cert, tls_key)
        with _folder_taken_over(folder):
            site = replace(site_for(folder, config), workers=workers)
            bound = sockets.bind(host, port, workers)
            launch = _Launch(site, config, catalog, config_path, host, bound, certificate)
            try:
                if workers == 1:
                    launch.work(0, launch.announce)
                else:
                    Supervisor(workers, launch.work).run(launch.announce, launch.close_sockets)
            finally:
                places.address_file(folder).unlink(missing_ok=True)
                places.stopping_file(folder).unlink(missing_ok=True)


def _certificate(
    config: Config, source: Path | None, chain: Path | None, key: Path | None
) -> Certificate | None:
    def named(path: str | None) -> Path | None:
        return source.parent / Path(path).expanduser() if source and path else None

    if not chain:
        chain, key = named(config.server.tls_cert), key or named(config.server.tls_key)
    if key and not chain:
        raise CommandError("TLS: a key needs its certificate; give --tls-cert, or server.tls_cert")
    return Certificate(chain, key) if chain else None


@contextlib.contextmanager
def _folder_taken_over(folder: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(folder, _FOLDER_WAIT_SECONDS))
        except CommandError:
            left = 0.0
            with contextlib.suppress(OSError, ValueError):
                left = float(places.stopping_file(folder).read_text()) - time.time()
            if left > 0:
                logging.getLogger("dragoman").warning("Waiting for the gateway on %s to drain", folder)
            stack.enter_context(locked(folder, max(left, 0)))
        places.stopping_file(folder).unlink(missing_ok=True)
        yield


@contextlib.contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        raise CommandError(error.for_operator if isinstance(error, StoreError) else error.message) from None
    except OSError as error:
        subject = error.filename or f"cannot listen on {host}:{port}"
        raise CommandError(
            f"{subject}: {os.strerror(error.errno) if error.errno and error.errno > 0 else error}"
        ) from None


class _Launch:
    """One start of the gateway, on this machine."""

    def __init__(
        self,
        site: Site,
        config: Config,
        catalog: Catalog,
        source: Path | None,
        host: str,
        bound: list[list[socket.socket]],
        certificate: Certificate | None,
    ) -> None:
        self._site, self._config, self._catalog, self._source = site, config, catalog, source
        self._host, self._bound, self._certificate = host, bound, certificate
        # The certificate is for a public name, so this machine's commands get a plain port of their own.
        self._plain = sockets.bind("127.0.0.1", 0, site.workers) if certificate else bound
        self._known_key = places.existing_admin_key(site.folder)
        chosen = bool(places.chosen_admin_key())
        self._admin = AdminKey(self._known_key or new_secret(), chosen)
        self._run = time.time_ns()
        self._announced = False

    def close_sockets(self, kept: Collection[socket.socket] = ()) -> None:
        """A port stays open for as long as any process holds its socket."""
        for group in (*self._bound, *self._plain):
            for each in set(group).difference(kept):
                each.close()

    def work(self, slot: int, ready: Callable[[], None]) -> None:
        self.close_sockets(kept=self._bound[slot] + self._plain[slot])
        with _explained(self._host, self._bound[slot][0].getsockname()[1]):
            running.run(self._serve(replace(self._site, slot=slot), ready))

    async def _serve(self, site: Site, ready: Callable[[], None]) -> None:
        (stopped, hurry), config, catalog = stop_signals(), self._config, self._catalog
        running.raise_descriptor_limit()
        async with (
            open_services(site, config, catalog, self._admin, self._source, self._run) as services,
            contextlib.AsyncExitStack() as stack,
        ):
            if self._announced and self._source:  # It replaces a worker, and the file may have changed.
                services.reloader.reload_and_report()
            listener = await stack.enter_async_context(listening(services, self._plain[site.slot]))
            if self._certificate:
                await listener.listen(self._bound[site.slot], self._certificate)
            # Only now, so that a start that fails does not use up the one showing.
            is_in_use = services.books.directory.admin.digest == digest(self._admin.secret)
            if self._known_key is None and is_in_use and not site.slot:
                places.save_admin_key(site.folder, self._admin.secret)
            running.tune_process()
            ready()
            await stopped.wait()
            server = services.gateway.config.server
            gone_by = time.time() + server.drain_delay_seconds + server.drain_seconds + _CLOSING_SECONDS
            with contextlib.suppress(OSError):  # A full disk must not cut the drain short.
                places.stopping_file(site.folder).write_text(str(gone_by))
            await listener.drain(hurry)

    def announce(self) -> None:
        folder = self._site.folder
        origin = sockets.origin_of(self._bound[0], self._host, "https" if self._certificate else "http")
        local = sockets.origin_of(self._plain[0], "127.0.0.1") if self._certificate else origin
        places.note_config(folder, self._source)
        places.address_file(folder).write_text(local)
        new_key = None if self._known_key else places.existing_admin_key(folder)
        print(_welcome(self._catalog, origin, folder, new_key), flush=True)
        self._announced = True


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
    elif places.chosen_admin_key():
        key = f"${places.ADMIN_KEY_VARIABLE}"
    elif not key_file.exists():
        key = f"${places.ADMIN_KEY_VARIABLE}"
        lines.append("The admin key is the one that the cluster's first node was given, or showed")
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
