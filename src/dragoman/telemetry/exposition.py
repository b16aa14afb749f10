"""The metrics' names, and their text for Prometheus. It is imported at the first scrape."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from msgspec import Struct
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import choose_encoder

from dragoman.core.calls import NANOS_PER_USD
from dragoman.telemetry.tally import BOUNDS_MS, Series
from dragoman.telemetry.workers import Snapshot

_WHERE = ("provider", "model")


class Family(Struct, frozen=True):
    name: str
    help: str
    labels: tuple[str, ...] = _WHERE
    kind: type[CounterMetricFamily | GaugeMetricFamily | HistogramMetricFamily] = CounterMetricFamily
    per_unit: int = 1  # Of what is summed, in the unit that is shown.
    merge: Callable[[Iterable[float]], float] = sum  # Over the workers.


FAMILIES = {
    "requests": Family("dragoman_requests", "Finished model calls.", (*_WHERE, "operation", "status")),
    "errors": Family("dragoman_errors", "Model calls that failed.", (*_WHERE, "code")),
    "http_errors": Family(
        "dragoman_http_errors", "Requests refused outside a model call, as for a bad key.", ("status", "code")
    ),
    "input_tokens": Family("dragoman_input_tokens", "Billed input tokens, cached ones included."),
    "output_tokens": Family("dragoman_output_tokens", "Billed output tokens, reasoning included."),
    "cache_read_tokens": Family("dragoman_cache_read_tokens", "Input tokens read from a provider's cache."),
    "cache_write_tokens": Family(
        "dragoman_cache_write_tokens", "Input tokens written to a provider's cache."
    ),
    "reasoning_tokens": Family("dragoman_reasoning_tokens", "Output tokens spent on reasoning."),
    "cost": Family("dragoman_cost_usd", "Known cost in US dollars.", per_unit=NANOS_PER_USD),
    "unpriced_requests": Family("dragoman_unpriced_requests", "Calls that used something with no price."),
    "request_duration": Family(
        "dragoman_request_duration_seconds",
        "Time from a call's arrival to its end.",
        (*_WHERE, "operation"),
        HistogramMetricFamily,
        1000,
    ),
    "first_output": Family(
        "dragoman_time_to_first_output_seconds",
        "Time from a streamed call's arrival to its first output.",
        _WHERE,
        HistogramMetricFamily,
        1000,
    ),
    "attempts": Family("dragoman_attempts", "Tries of a model.", (*_WHERE, "status")),
    "failovers": Family("dragoman_failovers", "Failed tries after which another model or key had a turn."),
    "losses": Family("dragoman_losses", "Fields that were dropped or emulated.", (*_WHERE, "side", "kind")),
    "response_cache": Family("dragoman_response_cache_lookups", "Hits and misses.", (*_WHERE, "result")),
    "in_flight": Family("dragoman_requests_in_flight", "Model calls under way.", (), GaugeMetricFamily),
    "health": Family(
        "dragoman_provider_health",
        "1 healthy, 0.5 degraded, 0 cooling down.",
        kind=GaugeMetricFamily,
        merge=min,
    ),
    "workers": Family("dragoman_workers", "Worker processes that are reporting.", (), GaugeMetricFamily),
    "cpu": Family("process_cpu_seconds", "User and system CPU time.", ()),
    "process_resident_memory_bytes": Family(
        "process_resident_memory_bytes", "Memory.", (), GaugeMetricFamily
    ),
    "process_open_fds": Family("process_open_fds", "Open files and sockets.", (), GaugeMetricFamily),
    "process_max_fds": Family("process_max_fds", "The limit on open files.", (), GaugeMetricFamily),
    "started": Family(
        "process_start_time_seconds", "Unix time of the start.", (), GaugeMetricFamily, merge=min
    ),
}

_process = ProcessCollector(registry=None)


def process_levels() -> list[tuple[Series, float]]:
    """None where there is no /proc."""
    samples = (sample for metric in _process.collect() for sample in metric.samples)
    return [((sample.name,), sample.value) for sample in samples if sample.name in FAMILIES]


def render(snapshots: list[Snapshot], accept: str) -> tuple[bytes, str]:
    """The body and its content type."""
    encoder, content_type = choose_encoder(accept)
    registry = CollectorRegistry()
    registry.register(_Merged(snapshots))
    return encoder(registry), content_type


class _Merged:
    def __init__(self, snapshots: list[Snapshot]) -> None:
        self._values: defaultdict[str, defaultdict[Series, list[float]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for snapshot in snapshots:
            for series, value in (*snapshot.counts, *snapshot.levels):
                self._values[series[0]][series[1:]].append(value)

    def collect(self) -> Iterator[Metric]:
        for name, family in FAMILIES.items():
            metric = family.kind(family.name, family.help, labels=family.labels)
            values = {labels: family.merge(each) for labels, each in sorted(self._values[name].items())}
            if isinstance(metric, HistogramMetricFamily):
                _fill_histogram(metric, values, family.per_unit)
            else:
                for labels, value in values.items():
                    metric.add_metric(labels, value / family.per_unit)
            yield metric


def _fill_histogram(metric: HistogramMetricFamily, values: dict[Series, float], per_unit: int) -> None:
    shown = [*(str(bound / per_unit) for bound in BOUNDS_MS), "+Inf"]
    for (*labels, part), total in values.items():
        if part == "sum":
            counts = accumulate(values.get((*labels, str(bound)), 0) for bound in (*BOUNDS_MS, "inf"))
            metric.add_metric(labels, list(zip(shown, counts, strict=True)), total / per_unit)
