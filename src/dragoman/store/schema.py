"""The tables as the latest migration leaves them.

Times are seconds since 1970, and money is billionths of a dollar.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    false,
    text,
    true,
)

REVISION = "0011"

metadata = MetaData()

# SQLite keeps rows in the order of their key only if its type is spelled INTEGER.
Serial = BigInteger().with_variant(Integer(), "sqlite")

COUNTERS = (
    "requests",
    "errors",
    "estimated_requests",
    "unpriced_requests",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "cost",
)
# `timed` counts the calls whose durations are in `duration_us`, and `saved` is what prompt caching saved.
TREND_COUNTERS = (*COUNTERS, "calls", "timed", "duration_us", "cache_hits", "saved")


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _record(name: str, *columns: Column[Any] | Index) -> Table:
    return Table(
        name, metadata, Column("id", Text, primary_key=True), _required("created_at", Double), *columns
    )


def _partial_index(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


projects = _record(
    "projects",
    _required("name"),
    _required("store_bodies", Boolean),
    Column("zero_retention", Boolean, nullable=False, server_default=false()),
    Column("archived_at", Double),
    Column("store_conversations", Boolean, nullable=False, server_default=true()),
)

customers = _record(
    "customers",
    _required("name"),
    Column("origin_id", Text),
    Column("project", Text),
    _required("active", Boolean),
    Column("deleted_at", Double),
)

keys = _record(
    "keys",
    _required("name"),
    Column("digest", Text, nullable=False, unique=True),
    _required("prefix"),
    _required("project"),
    Column("customer", Text),
    _required("tags", JSON),
    Column("models", JSON),
    Column("requests_per_minute", BigInteger),
    Column("tokens_per_minute", BigInteger),
    Column("max_concurrent", BigInteger),
    Column("expires_at", Double),
    Column("revoked_at", Double),
)

budgets = _record(
    "budgets",
    _required("scope"),
    _required("subject"),
    _required("amount", BigInteger),
    _required("period"),
    _required("hard", Boolean),
    _required("alert_at", JSON),
    Column("webhook_url", Text),
    _required("alerts_sent", JSON),
)

policies = _record(
    "policies",
    _required("name"),
    _required("scope"),
    _required("subject"),
    _required("route", JSON),
    _required("is_default", Boolean),
    Column("draft_until", Double),
)

# A row repeats as columns only what lists are filtered by. `entry` is the whole record, as JSON.
requests = Table(
    "requests",
    metadata,
    Column("seq", Serial, primary_key=True, autoincrement=False),
    _required("id"),
    _required("ended_at", Double),
    _required("key"),
    _required("project"),
    Column("customer", Text),
    _required("model"),
    _required("status", Integer),
    _required("entry"),
    Index("requests_by_id", "id"),
    Index("requests_by_key", "key", "seq"),
    Index("requests_by_project", "project", "seq"),
    Index("requests_by_model", "model", "seq"),
    _partial_index("requests_by_customer", "customer IS NOT NULL", "customer", "seq"),
    _partial_index("requests_failed", "status >= 400", "seq"),
)

request_tags = Table(
    "request_tags",
    metadata,
    _required("seq", BigInteger),
    _required("tag"),
    PrimaryKeyConstraint("seq", "tag"),
    Index("request_tags_by_tag", "tag", "seq"),
)

request_bodies = Table(
    "request_bodies",
    metadata,
    Column("seq", Serial, primary_key=True, autoincrement=False),
    _required("bodies"),
)

# Sums by day and by month. They are never pruned, and budgets read them, not the log.
totals = Table(
    "totals",
    metadata,
    _required("span"),
    _required("scope"),
    _required("start", BigInteger),
    _required("subject"),
    _required("project"),
    _required("model"),
    *(_required(name, BigInteger) for name in COUNTERS),
    PrimaryKeyConstraint("span", "scope", "start", "subject", "project", "model"),
    Index("totals_by_subject", "subject", "scope", "span", "start"),
    Index("totals_by_project", "project", "scope", "span", "start"),
    sqlite_with_rowid=False,
)

# Recent sums for charts. `span` is in seconds, and the scope is a model, project, key or tag.
trends = Table(
    "trends",
    metadata,
    _required("span", BigInteger),
    _required("scope"),
    _required("start", BigInteger),
    _required("subject"),
    *(_required(name, BigInteger) for name in TREND_COUNTERS),
    PrimaryKeyConstraint("span", "scope", "start", "subject"),
    sqlite_with_rowid=False,
)

console_sessions = Table(
    "console_sessions", metadata, Column("digest", Text, primary_key=True), _required("expires_at", Double)
)

# How much of each journal file has been folded into the tables above.
journals = Table(
    "journals", metadata, Column("name", Text, primary_key=True), _required("folded", BigInteger)
)

audit = Table(
    "audit",
    metadata,
    Column("seq", Serial, primary_key=True),
    _required("at", Double),
    _required("actor"),
    _required("action"),
    _required("subject"),
    _required("details", JSON),
)

reasoning = Table(
    "reasoning",
    metadata,
    Column("by_both", Text, nullable=False, index=True),
    Column("by_id", Text, index=True),
    Column("by_content", Text, index=True),
    _required("project"),
    _required("issuer"),
    Column("expires_at", Double, nullable=False, index=True),
    _required("envelope"),
    Index("reasoning_by_owner", "project", "issuer"),
)

files = _record(
    "files",
    _required("project"),
    Column("name", Text),
    _required("blob"),
    _required("key"),
    _required("purpose"),
    _required("source"),
    _required("state"),
    _required("display_name"),
    _required("media_type"),
    _required("size", BigInteger),
    Column("declared_size", BigInteger),
    _required("segments", JSON),
    Column("sha256", Text),
    Column("seconds", Double),
    Column("error", Text),
    Column("location", Text),
    Column("upload_digest", Text, index=True),
    Column("label", Text),
    _required("updated_at", Double),
    Column("expires_at", Double, index=True),
    Index("files_by_name", "project", "name", unique=True),
    Index("files_by_project", "project", "id"),
    Index("files_by_blob", "blob"),
)

caches = _record(
    "caches",
    _required("project"),
    _required("model"),
    _required("display_name"),
    _required("tokens", JSON),
    _required("updated_at", Double),
    Column("expires_at", Double, nullable=False, index=True),
    Index("caches_by_project", "project", "id"),
)

operations = _record(
    "operations",
    _required("project"),
    _required("key"),
    _required("model"),
    _required("order", JSON),
    Column("outcome", JSON),
    Column("expires_at", Double, index=True),
    Column("member", Text),  # The worker that follows it.
    Index("operations_by_model", "project", "model", "id"),
)

# What a provider holds on our behalf: an upload of a blob, or a cache. Without a name, it could not be made.
copies = Table(
    "copies",
    metadata,
    _required("resource"),
    _required("holder"),
    Column("name", Text),
    Column("expires_at", Double, nullable=False, index=True),
    PrimaryKeyConstraint("resource", "holder"),
)

batches = _record(
    "batches",
    *map(_required, ("project", "key", "format", "model", "display_name", "state")),
    *(Column(name, Text) for name in ("customer", "input_file", "ending", "error")),
    *(_required(name, BigInteger) for name in ("priority", "total", "succeeded", "failed")),
    Column("error_status", BigInteger),
    *(Column(name, JSON, nullable=False, server_default="{}") for name in ("details", "totals")),
    _required("tags", JSON),
    _required("strict", Boolean),
    _required("deleted", Boolean),
    _required("updated_at", Double),
    _required("expires_at", Double),
    Column("ended_at", Double),
    Column("kept_until", Double, index=True),
    Column("member", Text),  # The worker that runs it.
    Index("batches_by_project", "project", "id"),
)

# Items that have gone to a provider's batch API. Without tickets, all that is left is to delete it there.
batch_chunks = _record(
    "batch_chunks",
    *map(_required, ("batch", "target", "dialect", "path")),
    *(Column(name, Text) for name in ("handle", "tickets")),
    *(_required(name, BigInteger) for name in ("credential", "total")),
)

# They move to a file when their batch ends.
batch_results = Table(
    "batch_results",
    metadata,
    _required("batch"),
    _required("position", BigInteger),
    _required("result"),
    PrimaryKeyConstraint("batch", "position"),
)

# A turn's content is in `turn_contents`, or else on the tape, at these addresses.
turns = Table(
    "turns",
    metadata,
    Column("id", Text, primary_key=True),
    *map(_required, ("project", "dialect")),
    Column("parent", Text),
    Column("expires_at", Double, nullable=False, index=True),
    _required("background", Boolean),
    _required("status"),
    *(_required(name, BigInteger) for name in ("input_at", "input_size", "reply_at", "reply_size")),
    _required("events_size", BigInteger),
    sqlite_with_rowid=False,
)

turn_names = Table(
    "turn_names",
    metadata,
    _required("turn"),
    Column("name", Text, nullable=False, index=True),
    PrimaryKeyConstraint("turn", "name"),
    sqlite_with_rowid=False,
)

# A turn's content, where workers share the database. `member` is the worker that ran it.
turn_contents = Table(
    "turn_contents",
    metadata,
    Column("id", Text, primary_key=True),
    _required("member"),
    Column("wish", Text),  # What another worker asks of it while it runs.
    *(_required(name, LargeBinary) for name in ("input", "reply", "events")),
)

settings = Table("settings", metadata, Column("name", Text, primary_key=True), _required("value"))

# The tables below coordinate running workers, and hold nothing that a backup needs.

members = Table(
    "members",
    metadata,
    Column("id", Text, primary_key=True),
    _required("beat", BigInteger),
    _required("answered", JSON),  # The latest round of each topic that it has seen to.
    Column("port", Integer),  # Of its bell, on SQLite.
    Column("gone_at", Double),
    _required("settled", Boolean),  # It is gone, and its journal has been folded.
)

topics = Table("topics", metadata, Column("name", Text, primary_key=True), _required("round", BigInteger))

# The round of the topic `records` in which each record last changed.
record_changes = Table(
    "record_changes",
    metadata,
    *map(_required, ("kind", "id")),
    Column("round", BigInteger, nullable=False, index=True),
    PrimaryKeyConstraint("kind", "id"),
)

locks = Table("locks", metadata, Column("name", Text, primary_key=True), _required("member"))

# A worker's part of a budget or a key's limit.
leases = Table(
    "leases",
    metadata,
    *map(_required, ("share", "member")),
    *(_required(name, BigInteger) for name in ("amount", "used")),
    _required("short", Boolean),  # It wanted more than was free.
    Column("frees_at", Double),
    PrimaryKeyConstraint("share", "member"),
)

COORDINATION = (members, topics, record_changes, locks, leases)
