"""A batch item's result. It shares a journal line with the item's entry, so neither outlasts the other."""

import time
from collections import Counter, defaultdict

from sqlalchemy import Connection, select, update

from dragoman.store.database import insert_rows
from dragoman.store.schema import batch_results, batches

SEPARATOR = "\t"  # Compact JSON never holds one.

_POSITIONS_AT_ONCE = 5000


def outcome_for(batch_id: str, position: int, failed: bool, result: bytes) -> bytes:
    """What follows the entry. `result` is JSON."""
    return b"\t%s\t%d\t%d\t%s" % (batch_id.encode(), position, failed, result.translate(None, b"\t\r\n"))


def take_outcomes(connection: Connection, lines: list[str]) -> list[str]:
    """Stores the lines' results, and returns their entries.

    An item that another worker has finished meanwhile, after taking this one for gone, is left out of both.
    """
    entries: dict[int, str] = {}
    by_batch: defaultdict[str, list[tuple[int, int, bool, str]]] = defaultdict(list)
    for at, line in enumerate(lines):
        entries[at], *outcome = line.split(SEPARATOR)
        if len(outcome) == 4 and "\0" not in line:  # After a power cut, a damaged item runs again.
            batch_id, position, failed, result = outcome
            by_batch[batch_id].append((at, int(position), failed == "1", result))
    for batch_id, items in sorted(by_batch.items()):
        wanted = _open_positions(connection, batch_id, [item[1] for item in items])
        rows, counts = [], Counter[str]()
        for at, number, has_failed, result in items:
            if number in wanted:
                wanted.remove(number)
                rows.append((batch_id, number, result))
                counts["failed" if has_failed else "succeeded"] += 1
            else:
                del entries[at]
        if rows:
            insert_rows(connection, batch_results, rows)
            changes = {column: batches.c[column] + count for column, count in counts.items()}
            this = update(batches).where(batches.c.id == batch_id)
            connection.execute(this.values(**changes, updated_at=time.time()))
    return list(entries.values())


def _open_positions(connection: Connection, batch_id: str, positions: list[int]) -> set[int]:
    running = select(batches.c.id).where(batches.c.id == batch_id, batches.c.ended_at.is_(None))
    if connection.scalar(running.with_for_update()) is None:
        return set()
    wanted, column = set(positions), batch_results.c.position
    for at in range(0, len(positions), _POSITIONS_AT_ONCE):
        some = column.in_(positions[at : at + _POSITIONS_AT_ONCE])
        wanted.difference_update(
            connection.scalars(select(column).where(batch_results.c.batch == batch_id, some))
        )
    return wanted
