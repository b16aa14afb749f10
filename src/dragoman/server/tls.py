"""The gateway's own certificate."""

import contextlib
import logging
import ssl
import time
from pathlib import Path

from dragoman.core.errors import Fault, GatewayError

_LOOK_SECONDS = 1


class Certificate:
    """Without `key`, the key is in the certificate's file."""

    def __init__(self, chain: Path, key: Path | None) -> None:
        self._files = chain, key or chain
        self._version = self._look()
        self.context = self._load(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
        self.context.set_alpn_protocols(["http/1.1"])

    def renew(self) -> None:
        """Takes up changed files, for the connections that follow."""
        if time.monotonic() - self._looked_at > _LOOK_SECONDS and (version := self._look()) != self._version:
            self._version = version
            try:
                # A trial first, as a failure can leave a context with a certificate and no key.
                self._load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
                self._load(self.context)
            except GatewayError as error:
                logging.getLogger("dragoman").error("The old certificate stays in use. %s", error.message)

    def _look(self) -> list[tuple[int, int]] | None:
        self._looked_at = time.monotonic()
        with contextlib.suppress(OSError):
            return [(status.st_ino, status.st_mtime_ns) for status in map(Path.stat, self._files)]
        return None

    def _load(self, context: ssl.SSLContext) -> ssl.SSLContext:
        chain, key = self._files
        try:
            for path in self._files:
                path.open("rb").close()  # OpenSSL would not say which file it lacks.
            context.load_cert_chain(chain, key, password="")
        except ssl.SSLError as error:
            problem = (
                f"{key} is not the key of {chain}"
                if error.reason == "KEY_VALUES_MISMATCH"
                else f"expected a PEM certificate in {chain}, and its key, without a passphrase, in {key}"
            )
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}"
        else:
            return context
        raise GatewayError(Fault.INVALID, f"TLS: {problem}")
