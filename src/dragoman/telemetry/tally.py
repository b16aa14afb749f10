"""The running sums behind the metrics, in a form that adds up across processes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from itertools import zip_longest

from dragoman.accounts.entries import Entry
from dragoman.core.errors import Fault, GatewayError

Series = tuple[str, ...]  # A family's name in `exposition.FAMILIES`, then its labels' values.

OTHER = "other"
BOUNDS_MS = (10, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 320_000)
MOST_ANSWERING_MODELS = 200
MOST_FAILING_MODELS = 50
_MOST_CODES = 50
_LONGEST_CODE = 64


class Names:
    """Label values that others choose. Once the room for them is used up, new ones share one value."""

    def __init__(self, own: Collection[str], *rooms: int) -> None:
        self.known = set(own)
        self._rooms = list(rooms)

    def label(self, name: str, room: int = 0) -> str:
        if name not in self.known:
            if not self._rooms[room]:
                return OTHER
            self._rooms[room] -= 1
            self.known.add(name)
        return name


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[Series, float] = defaultdict(float)
        self.additions = 0
        # Mistyped names have a room of their own, so that they cannot crowd out models that answer.
        self.models = Names([""], MOST_ANSWERING_MODELS, MOST_FAILING_MODELS)
        self._codes = Names([fault.code for fault in Fault], _MOST_CODES)

    def add_refusal(self, error: GatewayError) -> None:
        self.additions += 1
        self.counts["http_errors", str(error.status), self._code(error.code)] += 1

    def add(self, entries: list[Entry]) -> None:
        """Calls that are alike are summed together, so labels are worked out once for them all."""
        self.additions += len(entries)
        groups: defaultdict[tuple[str, str, int], list[Entry]] = defaultdict(list)
        for entry in entries:
            groups[entry.model, entry.operation, entry.status].append(entry)
        for (model, operation, status), alike in groups.items():
            where = self._where(model, status)
            self.counts["requests", *where, operation, str(status)] += len(alike)
            self._add_usage(where, alike)
            self._add_times("request_duration", (*where, operation), [each.duration_ms for each in alike])
            if firsts := [each.first_output_ms for each in alike if each.first_output_ms is not None]:
                self._add_times("first_output", where, firsts)
            self._add_outcomes(where, alike)

    def _where(self, model: str, status: int) -> tuple[str, str]:
        return model.partition("/")[0], self.models.label(model, room=status != 200)

    def _code(self, code: str | None) -> str:
        return self._codes.label(str(code)[:_LONGEST_CODE])

    def _add_usage(self, where: Series, entries: list[Entry]) -> None:
        fresh = output = cache_read = cache_write = reasoning = cost = 0
        for entry in entries:
            if (usage := entry.usage) is not None:
                fresh += usage.input + usage.tool_prompt + usage.unlisted_input
                output += usage.output + usage.unlisted_output
                cache_read += usage.cache_read
                cache_write += usage.cache_write + usage.cache_write_1h
                reasoning += usage.reasoning
            cost += entry.cost or 0
        for name, amount in (
            ("input_tokens", fresh + cache_read + cache_write),
            ("output_tokens", output + reasoning),
            ("cache_read_tokens", cache_read),
            ("cache_write_tokens", cache_write),
            ("reasoning_tokens", reasoning),
            ("cost", cost),
        ):
            self.counts[name, *where] += amount

    def _add_times(self, name: str, labels: Series, times: list[float]) -> None:
        """Each bucket holds only its own share here, and an empty one is left out."""
        times.sort()
        self.counts[name, *labels, "sum"] += sum(times)
        below = 0
        for bound in (*BOUNDS_MS, float("inf")):
            if (reached := bisect_right(times, bound)) > below:
                self.counts[name, *labels, str(bound)] += reached - below
                below = reached

    def _add_outcomes(self, where: Series, entries: list[Entry]) -> None:
        counts, plain = self.counts, 0
        for entry in entries:
            if len(entry.attempts) == 1 and entry.status == 200:
                plain += 1
            else:
                self._add_attempts(entry)
                if entry.status != 200:
                    counts["errors", *where, self._code(entry.error_code)] += 1
            if entry.unpriced:
                counts["unpriced_requests", *where] += 1
            if entry.cache_hit is not None:
                counts["response_cache", *where, "hit" if entry.cache_hit else "miss"] += 1
            if entry.dropped:
                counts["losses", *where, "request", "dropped"] += len(entry.dropped)
            if entry.emulated:
                counts["losses", *where, "request", "emulated"] += len(entry.emulated)
            if entry.reply_dropped:
                counts["losses", *where, "reply", "dropped"] += len(entry.reply_dropped)
            if entry.reply_emulated:
                counts["losses", *where, "reply", "emulated"] += len(entry.reply_emulated)
        if plain:
            counts["attempts", *where, "200"] += plain

    def _add_attempts(self, entry: Entry) -> None:
        for attempt, following in zip_longest(entry.attempts, entry.attempts[1:]):
            where = self._where(attempt.model, attempt.status)
            self.counts["attempts", *where, str(attempt.status)] += 1
            moved = following and (following.model, following.credential) != (
                attempt.model,
                attempt.credential,
            )
            if moved and attempt.status not in (200, Fault.ABANDONED.status):
                self.counts["failovers", *where] += 1
