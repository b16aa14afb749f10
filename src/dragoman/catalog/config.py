"""The operator's settings."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from ipaddress import ip_network
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

Price = Annotated[float, Meta(ge=0, le=1e6)] | None
Seconds = Annotated[float, Meta(gt=0, le=86400)]
Positive = Annotated[int, Meta(gt=0)]
WebhookUrl = Annotated[str, Meta(pattern=r"^https?://[!-~]+$", max_length=2048)]


class ConfigError(Exception):
    """Its message names the setting, and never shows a value that could be a secret."""


class ServerConfig(Struct, frozen=True):
    max_body_mb: Annotated[int, Meta(gt=0, le=2048)] = 100
    public_url: Annotated[str, Meta(pattern=r"^https?://[!-~]+$")] | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    drain_seconds: Annotated[float, Meta(ge=0, le=86400)] = 600
    drain_delay_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0
    header_timeout: Seconds = 30
    body_timeout: Seconds = 60
    send_timeout: Seconds = 120
    idle_timeout: Seconds = 3630  # Longer than a load balancer's, so that it is the one to close.
    max_calls: Positive | None = None
    max_bodies_mb: Positive | None = None
    max_lag_seconds: Seconds = 1


class StoreConfig(Struct, frozen=True):
    database_url: str | None = None
    storage_url: str | None = None


class LogConfig(Struct, frozen=True):
    days: Annotated[float, Meta(ge=0, le=36500)] = 30
    max_rows: Annotated[int, Meta(ge=0, le=2**53)] = 10_000_000


class MediaConfig(Struct, frozen=True):
    fetch: bool = True
    max_mb: Annotated[int, Meta(gt=0, le=2048)] = 50
    timeout: Seconds = 30
    allow_networks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for network in self.allow_networks:
            ip_network(network, strict=False)


class ConversationsConfig(Struct, frozen=True):
    days: Annotated[float, Meta(gt=0, le=36500)] | None = None  # In place of each API's own time.
    max_gb: Annotated[float, Meta(gt=0)] = 20


class FilesConfig(Struct, frozen=True):
    max_file_mb: Positive = 2048
    project_quota_mb: Positive = 20480
    hours: Annotated[float, Meta(gt=0, le=10**6)] = 48
    # Registered files under these are read with the gateway's own cloud credentials.
    registered_prefixes: tuple[Annotated[str, Meta(pattern=r"^(gs|s3)://[^/]+")], ...] = ()


class SafetyConfig(Struct, frozen=True):
    model: str | None = None  # It rates content where the provider has no safety thresholds.


class BatchesConfig(Struct, frozen=True):
    concurrency: Positive = 64
    key_share: Annotated[float, Meta(gt=0, le=1)] = 0.75
    hours: Annotated[float, Meta(gt=0, le=10**6)] = 48
    retention_days: Annotated[float, Meta(gt=0, le=10**5)] = 42


class AlertsConfig(Struct, frozen=True):
    webhook_url: WebhookUrl | None = None


LogFormat = Literal["text", "json"]


class TelemetryConfig(Struct, frozen=True):
    metrics_key: Annotated[str, Meta(pattern=r"^[!-~]+$")] | None = None
    otlp_endpoint: WebhookUrl | None = None
    otlp_headers: dict[
        Annotated[str, Meta(pattern=r"^[\w-]+$")], Annotated[str, Meta(pattern="^[ -~]*$")]
    ] = {}
    service_name: str | None = None
    sample_ratio: Annotated[float, Meta(ge=0, le=1)] | None = None
    propagate: bool = True
    capture_content: bool | None = None
    log_format: LogFormat = "text"
    log_calls: bool = False


class ProviderConfig(Struct, frozen=True):
    preset: str | None = None
    dialect: str | None = None
    also_speaks: tuple[str, ...] | None = None
    base_url: str | None = None
    api_key: str | None = None
    api_keys: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    zero_retention: bool = False
    batch_api: bool = False
    batch_discount: Annotated[float, Meta(ge=0, le=1)] | None = None
    headers: dict[str, str] = {}
    region: str | None = None
    aws_profile: str | None = None
    project: str | None = None
    location: str | None = None
    api_version: str | None = None
    connect_timeout: Seconds = 5
    first_byte_timeout: Seconds | None = None
    timeout: Seconds = 600
    has: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()


class RatesConfig(Struct, frozen=True):
    input_per_million: Price = None
    output_per_million: Price = None
    cache_read_per_million: Price = None
    cache_write_per_million: Price = None
    cache_write_1h_per_million: Price = None
    reasoning_per_million: Price = None
    input_audio_per_million: Price = None
    output_audio_per_million: Price = None
    output_image_per_million: Price = None
    cache_storage_per_million: Price = None  # For an hour.
    per_search: Price = None
    per_image: Price = None
    per_video_second: Price = None
    per_request: Price = None


class LongContextConfig(RatesConfig, frozen=True, kw_only=True):
    above_tokens: Positive


class ModelConfig(RatesConfig, frozen=True):
    long_context: LongContextConfig | None = None
    tiers: dict[str, RatesConfig] = {}
    context_window: Positive | None = None
    max_output_tokens: Positive | None = None
    embedding: bool | None = None
    has: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    source: str | None = None
    # The catalogue's name for it, where the provider knows it by a deployment's name or an ARN.
    base_model: str | None = None


Strategy = Literal["priority", "weighted", "lowest_cost", "least_latency", "intelligent", "tags"]
Axis = Literal["cost", "performance", "capability"]
Operator = Literal[
    "eq", "ne", "gt", "gte", "lt", "lte", "in", "not_in", "contains", "starts_with", "ends_with", "exists"
]
Scalar = str | float | bool


class Condition(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    tag: str
    op: Operator = "eq"
    value: Scalar | tuple[Scalar, ...] = True

    def __post_init__(self) -> None:
        if isinstance(self.value, tuple) != (self.op in ("in", "not_in")):
            raise ValueError("`in` and `not_in` take a list, and the other operators one value")
        if self.op in ("gt", "gte", "lt", "lte") and type(self.value) not in (int, float):
            raise ValueError(f"`{self.op}` takes a number")


class Choice(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Some models, and how to choose among them."""

    models: Annotated[tuple[str, ...], Meta(min_length=1, max_length=200)]
    strategy: Strategy = "priority"
    weights: tuple[Annotated[float, Meta(ge=0, le=1e9)], ...] = ()
    axis: Axis = "cost"

    def __post_init__(self) -> None:
        if self.weights and (
            self.strategy != "weighted" or len(self.weights) != len(self.models) or not any(self.weights)
        ):
            raise ValueError("weights go with the weighted strategy, one for each model, and not all zero")


class Rule(Choice, frozen=True, kw_only=True):
    tags: dict[str, Scalar] = {}
    all: tuple[Condition, ...] = ()
    any: tuple[Condition, ...] = ()


class RouteConfig(Choice, frozen=True, kw_only=True):
    description: str | None = None
    rules: Annotated[tuple[Rule, ...], Meta(max_length=200)] = ()
    max_attempts: Positive | None = None
    deadline: Seconds | None = None
    hedge_after: Seconds | None = None
    cache_seconds: Annotated[float, Meta(ge=0, le=10**7)] = 0


class RoutingConfig(Struct, frozen=True):
    max_attempts: Positive = 6
    deadline: Seconds = 1800
    cooldown: Annotated[float, Meta(ge=0, le=3600)] = 2
    rescue: bool = True
    cache_mb: Positive = 64


class Config(Struct, frozen=True):
    server: ServerConfig = ServerConfig()
    store: StoreConfig = StoreConfig()
    providers: dict[str, ProviderConfig] = {}
    models: dict[str, ModelConfig] = {}
    routes: dict[str, RouteConfig] = {}
    log: LogConfig = LogConfig()
    routing: RoutingConfig = RoutingConfig()
    alerts: AlertsConfig = AlertsConfig()
    media: MediaConfig = MediaConfig()
    files: FilesConfig = FilesConfig()
    safety: SafetyConfig = SafetyConfig()
    batches: BatchesConfig = BatchesConfig()
    conversations: ConversationsConfig = ConversationsConfig()
    telemetry: TelemetryConfig = TelemetryConfig()


def setting(parent: str, name: str) -> str:
    """A setting's path, as TOML spells it."""
    key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else msgspec.json.encode(name).decode()
    return f"{parent}.{key}" if parent else key


def nearest(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {close[0]}?" if close else f"expected one of {', '.join(sorted(known))}"
