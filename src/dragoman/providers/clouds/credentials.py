"""A provider whose credential comes from a cloud's own library, and expires."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from dragoman.catalog.catalog import Target
from dragoman.catalog.providers import Provider
from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.failures import redact
from dragoman.dialects.common.sides import Outgoing, ProviderSide
from dragoman.providers.bodies import Body
from dragoman.providers.remote import Remote
from dragoman.providers.transport import Address, Transport

T = TypeVar("T")

# The libraries renew a credential minutes before it expires, so it is safe to keep for one.
_KEEP_SECONDS = 60.0
_WAIT_SECONDS = 20.0


class CloudRemote(Remote, ABC, Generic[T]):
    extra: str  # The optional extra that installs the library.
    library: str  # The name of its logger.
    advice: str

    def __init__(self, provider: Provider, side: ProviderSide, transport: Transport) -> None:
        super().__init__(provider, side, transport)
        self._fetching: asyncio.Future[T | str] | None = None
        self._fetched_at = 0.0
        # Its warnings quote what credential helpers and token endpoints said.
        logging.getLogger(self.library).setLevel(logging.CRITICAL + 1)

    @abstractmethod
    def fetch(self) -> T:
        """Runs in a thread, one call at a time, as it may read files, run programs and use the network."""

    @abstractmethod
    def secrets(self, credential: T) -> tuple[str | None, ...]: ...

    @abstractmethod
    async def authorisation(self, credential: T, address: Address, data: bytes) -> dict[str, str]:
        """The headers that prove it."""

    async def send(self, target: Target, outgoing: Outgoing) -> Body:
        credential = await self._credential()
        address = self._address(self.provider.base_url, None, outgoing.path, outgoing.headers)
        data = outgoing.encoded()
        try:
            return await self.post_to(
                address.adding(await self.authorisation(credential, address, data)), data
            )
        except GatewayError as error:
            redact(error, self.secrets(credential))
            raise

    async def _credential(self) -> T:
        fetching = self._fetching
        if fetching is None or (fetching.done() and time.monotonic() - self._fetched_at > _KEEP_SECONDS):
            fetching = self._fetching = asyncio.get_running_loop().run_in_executor(None, self._try_to_fetch)
        if not fetching.done():
            await asyncio.wait([fetching], timeout=_WAIT_SECONDS)  # One caller's hanging up cancels nothing.
        outcome = fetching.result() if fetching.done() else f"got no credential within {_WAIT_SECONDS:g} s"
        if isinstance(outcome, str):
            raise GatewayError(Fault.UNAVAILABLE, outcome)
        return outcome

    def _try_to_fetch(self) -> T | str:
        """The credential, or why there is none."""
        self._fetched_at = float("-inf")
        try:
            credential = self.fetch()
        except ImportError:
            return (
                f"needs an api_key, or cloud credentials with the extra: pip install 'dragoman[{self.extra}]'"
            )
        except Exception as error:  # noqa: BLE001 - their messages can quote secrets, so only the type is shown
            return f"has no usable credential ({type(error).__name__}); {self.advice}"
        self._fetched_at = time.monotonic()
        return credential
