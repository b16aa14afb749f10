"""A batch item's result. It shares a journal line with the item's entry, so neither outlasts the other."""

import time
from collections import Counter

from sqlalchemy import Connection, update

from dragoman.store.database import insert_rows
from dragoman.store.schema import batch_results, batches

SEPARATOR = "\t"  # Compact JSON never holds one.


def outcome_for(batch_id: str, position: int, failed: bool, result: bytes) -> bytes:
    """What follows the entry. `result` is JSON."""
    return b"\t%s\t%d\t%d\t%s" % (batch_id.encode(), position, failed, result.translate(None, b"\t\r\n"))


def take_outcomes(connection: Connection, lines: list[str]) -> list[str]:
    """Stores the lines' results, and returns their entries."""
    entries, rows = [], []
    counts: Counter[tuple[str, str]] = Counter()
    for line in lines:
        entry, *outcome = line.split(SEPARATOR)
        entries.append(entry)
        if len(outcome) == 4 and "\0" not in line:  # After a power cut, a damaged item runs again.
            batch_id, position, failed, result = outcome
            rows.append((batch_id, int(position), result))
            counts[batch_id, "failed" if failed == "1" else "succeeded"] += 1
    insert_rows(connection, batch_results, rows, "ON CONFLICT DO NOTHING")
    for (batch_id, column), count in sorted(counts.items()):
        changes = {column: batches.c[column] + count, "updated_at": time.time()}
        connection.execute(update(batches).where(batches.c.id == batch_id).values(changes))
    return entries
