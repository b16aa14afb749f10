"""Whose item goes next: projects take turns, priority rules within each, and live calls keep their room."""

import time
from bisect import insort
from collections import Counter
from itertools import islice

from dragoman.catalog.config import BatchesConfig
from dragoman.dialects.common.batching import Item
from dragoman.jobs.runs import Run

_OPEN_BATCHES = 16  # In one project. Each holds a piece of its input in memory.


def _rank(run: Run) -> tuple[int, str]:
    return -run.batch.priority, run.batch.id


class Schedule:
    def __init__(self, config: BatchesConfig) -> None:
        self._config = config
        self._projects: dict[str, list[Run]] = {}  # The one that has waited longest is first.
        self._busy: Counter[object] = Counter()  # Items in progress, by project and by embedded model.

    def add(self, run: Run) -> None:
        insort(self._projects.setdefault(run.batch.project, []), run, key=_rank)

    def remove(self, run: Run) -> None:
        runs = self._projects[run.batch.project]
        runs.remove(run)
        if not runs:
            del self._projects[run.batch.project]

    def reorder(self, project: str) -> None:
        self._projects[project].sort(key=_rank)

    def count(self, run: Run, change: int) -> None:
        """An item has started or ended."""
        self._busy[run.batch.project] += change
        self._busy[run.engine] += change
        run.directory.limiters[run.batch.key].background += change

    def next_item(self) -> tuple[Run, Item] | None:
        # A share, not a pool: calls that hang in one project then hold up no other.
        now, share = time.monotonic(), max(self._config.concurrency // (len(self._projects) or 1), 1)
        for project, runs in self._projects.items():
            if self._busy[project] >= share:
                continue
            open_runs = islice((run for run in runs if not run.drained), _OPEN_BATCHES)
            ready = [run for run in open_runs if run.is_ready(now) and self._has_room(run, now)]
            if ready:
                run = min(ready, key=lambda run: (-run.batch.priority, len(run.tasks)))
                if item := run.take(now):
                    self._projects[project] = self._projects.pop(project)
                    return run, item
        return None

    def _has_room(self, run: Run, now: float) -> bool:
        if run.engine and self._busy[run.engine] >= run.engine[1]:
            return False
        key, batch = run.key, run.batch
        if not run.directory.limiters[key.id].has_spare(key, self._config.key_share, now):
            return False
        purses, moment = run.directory.purses_over(key.id, batch.project, batch.customer), time.time()
        if (leases := run.directory.leases) and leases.is_awaited(key, purses):
            return False  # What the waiting items will take is not counted yet.
        # The next hold is no larger than those in place, so a third stays free for a live call's.
        return not any(purse.held and purse.held * 3 > purse.left(moment) for purse in purses)
