"""What generating images and generating video share: ordering, holding the price, and the running tasks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from msgspec.structs import replace

from dragoman.accounts.purses import Demand
from dragoman.accounts.tab import Tab
from dragoman.catalog.providers import LOCAL
from dragoman.core.errors import Fault, GatewayError, bad_upstream, internal_error, invalid
from dragoman.core.files import File
from dragoman.core.generated import MediaRequest, Sample
from dragoman.core.losses import unsupported
from dragoman.core.messages import Media
from dragoman.core.usage import Usage
from dragoman.dialects.common.media import sniff
from dragoman.dialects.common.media_side import MediaCall, MediaSide
from dragoman.dialects.common.reader import as_provider_fault
from dragoman.dialects.common.sides import Outgoing
from dragoman.gateway.metering import Meter
from dragoman.gateway.pipeline import Gateway, enforce_strict
from dragoman.gateway.stored_files import MAX_INLINE_BYTES, find_file
from dragoman.providers.downloads import download
from dragoman.providers.remote import Remote
from dragoman.resources import registered
from dragoman.resources.shelf import Shelf
from dragoman.resources.uploads import once

T = TypeVar("T")

# More than a model that is billed by the token uses for an image of the sizes that are asked for.
_TOKENS_PER_IMAGE = 8192


class Studio:
    def __init__(self, gateway: Gateway, shelf: Shelf) -> None:
        self.gateway = gateway
        self.shelf = shelf
        self._tasks: set[asyncio.Task[Any]] = set()
        self._ordering: set[asyncio.Task[Any]] = set()

    @property
    def has_orders(self) -> bool:
        """Whether stopping would lose work. A video that has begun is followed again at the next start."""
        return bool(self._ordering)

    def run(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """The provider bills what it has begun, so the work goes on if the client hangs up."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        self._ordering.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, GatewayError):
            internal_error(error)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def load_inputs(self, request: MediaRequest, tab: Tab) -> None:
        """Replaces each link by its bytes."""
        room = MAX_INLINE_BYTES
        for _, media in request.inputs:
            if media.url:
                media.data = await self._load(media, tab, room)
                media.url, room = None, room - len(media.data)
                media.media_type = media.media_type or sniff(media.data)

    async def _load(self, media: Media, tab: Tab, room: int) -> bytes:
        file, url = await find_file(self.shelf, tab.project, media), media.url or ""
        if file:
            media.media_type, url = media.media_type or file.media_type, file.location or ""
        if file and not url:
            data = await self.shelf.files.read_all(file) if file.size <= room else None
        elif file and registered.is_allowed(url, self.shelf.files.config):
            data = await registered.read(url, media.path, room)
        elif self.gateway.fetcher.enabled and (file or url.startswith(("http://", "https://"))):
            url = registered.public_url(url) if file else url
            data = (await self.gateway.fetcher.fetch_all([(url, media.path)]))[url][1]
        else:
            raise invalid(media.path, "this address cannot be fetched; send the bytes, or upload a file")
        if data is None or len(data) > room:
            raise invalid(media.path, f"a request's files may take {MAX_INLINE_BYTES >> 20} MiB")
        return data

    async def order(self, request: MediaRequest, meter: Meter, remote: Remote) -> tuple[MediaCall, Demand]:
        """Writes the provider's request, and holds the most that it can cost."""
        target, call = meter.target, meter.tab.call
        if (task := asyncio.current_task()) and task in self._tasks:
            self._ordering.add(task)
        if remote.side.media is None or target.provider.name == LOCAL:
            raise unsupported("model", f"generating {'images' if request.medium == 'image' else 'video'}")
        side = remote.side.media
        if target.profile.images_are_inline:
            request = replace(request, native={**request.native, "as_base64": False})
        written = await asyncio.to_thread(side.write, request, target.model, call.losses)
        written.path = side.locate(written.path, target.model)
        enforce_strict(call)
        price = target.pricing.at(call.started_at, written.tier)
        rates = price.rates if price else {}
        unit = "image" if request.medium == "image" else "video_second"
        if request.medium == "video":
            units = Usage(video_seconds=written.count * written.seconds)
        else:
            units = Usage(images=written.count if unit in rates else 0)
        demand = Demand(0, 0, units=units)
        if written.counts_tokens and bills_tokens(meter):
            prompt = len(request.prompt.encode()) + len((request.negative_prompt or "").encode())
            demand.most_prompt = demand.prompt = prompt + len(request.inputs) * _TOKENS_PER_IMAGE
            demand.units = replace(units, output=written.count * _TOKENS_PER_IMAGE)
        elif unit not in rates and (hard := [purse for purse in meter.tab.purses if purse.budget.hard]):
            problem = f"{hard[0].title} is hard, and {target.name} has no per_{unit}; set one in the config"
            raise GatewayError(Fault.FORBIDDEN, problem, code="price_unknown")
        await meter.reserve(demand, written.tier)
        if call.bodies is not None:
            call.keep_body("provider_request", Outgoing("", written.document).encoded(), anew=True)
        return written, demand

    def content(self, sample: Sample, remote: Remote, most_bytes: int) -> AsyncIterator[bytes]:
        if sample.data:
            return once(sample.data)
        if not sample.address:
            raise bad_upstream("sent neither a file nor its address")
        return download(remote, self.gateway.fetcher, sample.address, most_bytes)

    def draft(self, tab: Tab, name: str | None = None, **fields: Any) -> File:
        return self.shelf.files.draft(tab, name, purpose="generated", source="generated", **fields)


def bills_tokens(meter: Meter) -> bool:
    """A price by the image replaces listed token prices, but not configured ones."""
    price, config = meter.target.pricing.at(meter.tab.call.started_at), meter.target.config
    if price is None or not {"input", "output"} <= price.rates.keys():
        return False
    return "image" not in price.rates or config.output_per_million is not None


def side_of(remote: Remote) -> MediaSide:
    assert remote.side.media is not None
    return remote.side.media


async def ask(meter: Meter, remote: Remote, path: str, body: Any, read: Callable[[bytes], T]) -> T:
    """Without a body it is a GET."""
    if body is None:
        async with remote.open("GET", path) as reply:
            data = await reply.read()
    else:
        with contextlib.closing(await remote.send(meter.target, Outgoing(path, body))) as sent:
            data = await sent.read_all()
    try:
        return read(data)
    except GatewayError as error:
        raise as_provider_fault(error) from None
