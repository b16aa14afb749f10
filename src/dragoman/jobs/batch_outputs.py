"""Storing a batch's results: as one file, or with the failures in a second."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable

from dragoman.accounts.tab import Tab
from dragoman.core.batches import Batch
from dragoman.dialects.common.batching import BatchFormat
from dragoman.resources.shelf import Shelf


async def write_outputs(
    shelf: Shelf,
    batch: Batch,
    format: BatchFormat,
    tab: Tab,
    results: Callable[[], AsyncIterator[bytes]],
    check_mine: Callable[[], Awaitable[None]],
) -> dict[str, int]:
    """`results` gives pieces of whole lines. Returns the sum of their tallies."""
    totals: Counter[str] = Counter()

    async def chosen(errors: bool) -> AsyncIterator[bytes]:
        async for piece in results():
            if format.tally is None:
                yield piece
                continue
            for line in piece.splitlines(keepends=True):
                counts = format.tally(line)
                if errors == (format.error_file and "failed" in counts):
                    totals.update(counts)
                    yield line

    for name in (batch.output_file, batch.error_file)[: 1 + format.error_file]:
        if begun := await shelf.files.find(batch.project, name, held=True):
            await check_mine()  # Or it may be the finished output of the worker that took over.
            await shelf.files.delete(begun)
        draft = shelf.files.draft(
            tab,
            name,
            purpose="batch_output" if batch.input_file else "held",
            source="generated",
            media_type="application/jsonl",
            display_name=f"{name}.jsonl",
            expires_at=None,
        )
        file = await shelf.uploads.create(draft, chosen(name == batch.error_file))
        if format.error_file and not file.size:
            await shelf.files.delete(file)
    return dict(totals)
