"""Whether and where traces go: the config file first, then OpenTelemetry's standard variables."""

import logging
from collections.abc import Mapping

from msgspec.structs import replace
from yarl import URL

from dragoman.catalog.config import TelemetryConfig

_TRACES_PATH = "/v1/traces"
_USUAL_COLLECTOR = "http://localhost:4318"

_logger = logging.getLogger("dragoman")


def trace_settings(config: TelemetryConfig, environment: Mapping[str, str]) -> TelemetryConfig | None:
    """The config with the collector's full URL and the content switch filled in, if traces are on."""

    def variable(name: str) -> str:
        return environment.get(f"OTEL_{name}", "").strip()

    if variable("SDK_DISABLED").lower() == "true":
        return None
    if config.otlp_endpoint:
        endpoint = config.otlp_endpoint.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
    else:
        exporters = variable("TRACES_EXPORTER").lower().replace(",", " ").split()
        base = variable("EXPORTER_OTLP_ENDPOINT") or (_USUAL_COLLECTOR if exporters else "")
        endpoint = variable("EXPORTER_OTLP_TRACES_ENDPOINT") or (base and base.rstrip("/") + _TRACES_PATH)
        if not endpoint or (exporters and "otlp" not in exporters):
            return None
        # The variables may be meant for other programs, so they never stop the gateway from starting.
        if (
            variable("EXPORTER_OTLP_TRACES_PROTOCOL") or variable("EXPORTER_OTLP_PROTOCOL")
        ).lower() == "grpc":
            _logger.warning(
                "Traces are off: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, as gRPC is not spoken"
            )
            return None
    if not _is_http(endpoint):
        _logger.warning("Traces are off: the OTLP endpoint must be a URL such as %s", _USUAL_COLLECTOR)
        return None
    content = config.capture_content
    if content is None:
        wanted = variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower()
        content = wanted in ("true", "span_only", "span_and_event")
    return replace(config, otlp_endpoint=endpoint, capture_content=content)


def _is_http(endpoint: str) -> bool:
    try:
        url = URL(endpoint)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)
