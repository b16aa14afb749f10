"""Taking up a changed config file while serving."""

import asyncio
import contextlib
import logging
import os
from pathlib import Path

from msgspec import Struct

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config, ConfigError
from dragoman.catalog.config_file import load_config
from dragoman.cluster.membership import Cluster
from dragoman.core.errors import Fault, GatewayError
from dragoman.gateway.pipeline import Gateway

_log = logging.getLogger("dragoman")
_LOOK_SECONDS = 1
_LIVE_SECTIONS = {"server", "media", "safety", "providers", "models", "routes", "routing"}


class Reloaded(Struct):
    warnings: list[str]


class Reloader:
    def __init__(self, gateway: Gateway, path: Path | None, cluster: Cluster) -> None:
        self._cluster = cluster
        self._gateway = gateway
        self._path = path
        self._at_start = gateway.config
        self._read = self._version()

    def reload(self) -> Reloaded:
        """Changes nothing unless the whole file is good."""
        self._read = self._version()
        try:
            config = load_config(self._path, os.environ)
            catalog = Catalog(config, os.environ)
            self._gateway.configure(config, catalog)
        except (ConfigError, GatewayError) as error:
            raise GatewayError(Fault.INVALID, f"The old config stays in use. {self._path}: {error}") from None
        waiting = [
            f"[{name}] takes effect at the next start"
            for name in Config.__struct_fields__
            if name not in _LIVE_SECTIONS and getattr(config, name) != getattr(self._at_start, name)
        ]
        return Reloaded([*catalog.warnings, *waiting])

    def reload_and_report(self) -> None:
        try:
            _log.warning("%s", ". ".join([f"Reloaded {self._path or 'the config'}", *self.reload().warnings]))
        except GatewayError as error:
            _log.error("%s", error.message)

    async def reload_everywhere(self) -> Reloaded:
        reloaded = self.reload()
        if self._cluster.shared:
            await self._cluster.call("config")
        return reloaded

    async def follow_others(self) -> None:
        if self._path and self._version() != self._read:
            self.reload_and_report()

    async def watch(self) -> None:
        """A file is read once it has stood still between two looks, as it may be half written."""
        seen = self._read
        while self._path:
            await asyncio.sleep(_LOOK_SECONDS)
            before, seen = seen, self._version()
            if seen and seen == before and seen != self._read:
                self.reload_and_report()

    def _version(self) -> tuple[int, int, int] | None:
        with contextlib.suppress(OSError):
            if self._path and self._path.is_file() and (status := self._path.stat()).st_size:
                return status.st_ino, status.st_mtime_ns, status.st_size
        return None
