"""Opening all the resources in a data folder, with their background work."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from msgspec import Struct

from dragoman.accounts.books import Books, background
from dragoman.catalog.config import Config
from dragoman.resources.caches import Caches, sweep_caches
from dragoman.resources.conversations import Conversations, open_conversations
from dragoman.resources.copies import Copies, sweep_copies
from dragoman.resources.files import Files
from dragoman.resources.operations import Operations, sweep_operations
from dragoman.resources.reasoning import Recall
from dragoman.resources.uploads import Uploads
from dragoman.store.blobs import Blobs
from dragoman.store.database import StoreError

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
async def open_shelf(folder: Path, books: Books, config: Config) -> AsyncIterator[Shelf]:
    database = books.database
    files = Files(database, Blobs(folder / "blobs"), config.files)
    async with (
        Recall(database).running() as recall,
        open_conversations(folder / "conversations", database, config.conversations) as conversations,
    ):
        with (
            contextlib.closing(Uploads(files)) as uploads,
            background(_keep_sweeping(files, uploads, conversations)),
        ):
            yield Shelf(
                books,
                files,
                uploads,
                Caches(files, uploads),
                Copies(database),
                Operations(database),
                recall,
                conversations,
            )


async def _keep_sweeping(files: Files, uploads: Uploads, conversations: Conversations) -> None:
    while True:
        with contextlib.suppress(StoreError):  # The ledger reports a database that cannot be written.
            await uploads.resume_processing()
            await files.sweep()
            await files.database.write(sweep_caches)
            await files.database.write(sweep_copies)
            await files.database.write(sweep_operations)
            await conversations.sweep()
        await asyncio.sleep(_SWEEP_SECONDS)
