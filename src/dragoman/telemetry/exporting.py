"""Sending spans to an OTLP collector, from a thread of their own."""

import logging
import os
from collections.abc import Sequence
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from dragoman.catalog.config import TelemetryConfig

_logger = logging.getLogger("dragoman")


class _Exporter(OTLPSpanExporter):
    """Reports an outage once, and not for each batch."""

    _failing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        failing = result is not SpanExportResult.SUCCESS
        if failing and not self._failing:
            _logger.warning("Spans are being lost: the OTLP collector cannot be reached, or refuses them")
        elif self._failing and not failing:
            _logger.warning("The OTLP collector takes spans again")
        self._failing = failing
        return result


def open_provider(settings: TelemetryConfig) -> TracerProvider:
    """What the settings leave open, the SDK takes from the standard variables."""
    # Its messages quote headers: the collector's key, and whatever a client sent as trace context.
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL + 1)
    logging.getLogger("opentelemetry.sdk.trace.sampling").setLevel(logging.WARNING)
    name = (
        settings.service_name or OTELResourceDetector().detect().attributes.get("service.name") or "dragoman"
    )
    provider = TracerProvider(
        None if settings.sample_ratio is None else ParentBasedTraceIdRatio(settings.sample_ratio),
        Resource.create(
            {"service.name": name, "service.version": version("dragoman"), "process.pid": os.getpid()}
        ),
        shutdown_on_exit=False,
    )
    exporter = _Exporter(settings.otlp_endpoint, headers=settings.otlp_headers)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
