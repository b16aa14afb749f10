"""Generating images. Each is returned, and can also be kept as a file."""

import asyncio
import contextlib

from msgspec.structs import replace

from dragoman.accounts.tab import Tab
from dragoman.core.errors import GatewayError, bad_upstream
from dragoman.core.files import File
from dragoman.core.generated import Images, MediaRequest, Sample
from dragoman.core.usage import Usage
from dragoman.dialects.common.media import sniff
from dragoman.gateway.blame import attribute
from dragoman.gateway.metering import Meter
from dragoman.gateway.stored_files import MAX_INLINE_BYTES
from dragoman.jobs.studio import Studio, ask, bills_tokens, side_of
from dragoman.providers.remote import Remote
from dragoman.resources.uploads import once


async def generate_images(
    studio: Studio, request: MediaRequest, tab: Tab, keep: bool = True
) -> tuple[Images, list[File | None]]:
    """Records the call in the ledger itself."""

    async def attempt(meter: Meter, remote: Remote) -> tuple[Images, Meter, Remote]:
        written, demand = await studio.order(request, meter, remote)
        most = Usage(demand.prompt) + (demand.units or Usage())
        try:
            images = await ask(meter, remote, written.path, written.document, side_of(remote).read_images)
        except asyncio.CancelledError:  # The gateway is stopping, and the provider bills all the same.
            meter.answered, tab.call.estimated = [most], True
            raise
        if not images.samples:
            raise bad_upstream("sent no images")
        made = sum(not sample.refusal for sample in images.samples)
        if not (written.counts_tokens and bills_tokens(meter)):
            meter.succeed(Usage(images=made))
        else:
            tab.call.estimated = images.usage is None
            meter.succeed(replace(images.usage or most, images=made if most.images else 0))
        return images, meter, remote

    ledger = studio.shelf.books.ledger
    with ledger.recording(tab):
        await studio.load_inputs(request, tab)
        images, meter, remote = await studio.gateway.first_to_serve(request, tab, attempt)
        try:
            for sample in images.samples:
                if not (sample.data or sample.refusal):
                    pieces = studio.content(sample, remote, MAX_INLINE_BYTES)
                    sample.data = b"".join([piece async for piece in pieces])
                if sample.data:
                    sample.media_type = sample.media_type or sniff(sample.data) or "image/png"
        except GatewayError as error:
            raise attribute(error, meter.target) from None
    ledger.check_writable()
    return images, [await _keep(studio, sample, tab) for sample in images.samples if keep]


async def _keep(studio: Studio, sample: Sample, tab: Tab) -> File | None:
    """The image is paid for, so the client gets it even if it cannot be stored."""
    with contextlib.suppress(GatewayError):
        if sample.data:
            draft = studio.draft(tab, media_type=sample.media_type)
            return await studio.shelf.uploads.create(draft, once(sample.data))
        draft = studio.draft(tab, state="failed", error=sample.refusal)
        await studio.shelf.files.add(draft)
        return draft
    return None
