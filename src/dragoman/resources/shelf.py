"""Opening all the resources with their background work."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from msgspec import Struct

from dragoman.accounts.books import Books
from dragoman.catalog.config import Config
from dragoman.cluster.tasks import background
from dragoman.resources.caches import Caches, sweep_caches
from dragoman.resources.conversations import Conversations, open_conversations
from dragoman.resources.copies import Copies, sweep_copies
from dragoman.resources.files import Files
from dragoman.resources.operations import Operations, sweep_operations
from dragoman.resources.reasoning import Recall
from dragoman.resources.uploads import Uploads
from dragoman.store.blobs import Blobs
from dragoman.store.database import StoreError
from dragoman.store.site import Site

_SWEEP_SECONDS = 60


class Shelf(Struct, frozen=True):
    books: Books
    files: Files
    uploads: Uploads
    caches: Caches
    copies: Copies
    operations: Operations
    recall: Recall
    conversations: Conversations


@contextlib.asynccontextmanager
async def open_shelf(site: Site, books: Books, config: Config) -> AsyncIterator[Shelf]:
    database = books.database
    files = Files(database, Blobs(site), config.files)
    if site.storage_url:
        await files.blobs.check()
    async with (
        Recall(books.cluster).running() as recall,
        open_conversations(site, books.cluster, config.conversations) as conversations,
    ):
        with (
            contextlib.closing(Uploads(files, books.claims)) as uploads,
            background(_keep_sweeping(books, files, uploads, conversations)),
        ):
            yield Shelf(
                books,
                files,
                uploads,
                Caches(files, uploads),
                Copies(database, books.claims),
                Operations(database),
                recall,
                conversations,
            )


async def _keep_sweeping(books: Books, files: Files, uploads: Uploads, conversations: Conversations) -> None:
    while True:
        with contextlib.suppress(StoreError):  # The ledger reports a database that cannot be written.
            if books.cluster.leads:
                await uploads.resume_processing()
                await files.sweep()
                for sweep in (sweep_caches, sweep_copies, sweep_operations):
                    await files.database.write(sweep)
            if books.cluster.works:
                await conversations.sweep()
        await asyncio.sleep(_SWEEP_SECONDS)
