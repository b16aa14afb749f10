"""Projects, keys, customers, budgets, the request log and its totals."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import SERIAL, columns, create_records

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_records()
    _create_log()
    op.create_table(
        "totals",
        *columns(sa.Text, "span scope subject project model"),
        *columns(sa.BigInteger, "start requests errors estimated_requests unpriced_requests cost"),
        *columns(sa.BigInteger, "input_tokens output_tokens cache_read_tokens cache_write_tokens"),
        *columns(sa.BigInteger, "reasoning_tokens"),
        sa.PrimaryKeyConstraint("span", "scope", "start", "subject", "project", "model"),
        sqlite_with_rowid=False,
    )
    op.create_index("totals_by_subject", "totals", ["subject", "scope", "span", "start"])
    op.create_index("totals_by_project", "totals", ["project", "scope", "span", "start"])
    op.create_table(
        "journals", sa.Column("name", sa.Text, primary_key=True), *columns(sa.BigInteger, "folded")
    )
    op.create_table(
        "audit",
        sa.Column("seq", SERIAL, primary_key=True),
        *columns(sa.Double, "at"),
        *columns(sa.Text, "actor action subject"),
        *columns(sa.JSON, "details"),
    )


def _create_records() -> None:
    create_records(
        "projects",
        *columns(sa.Text, "name"),
        *columns(sa.Boolean, "store_bodies"),
        *columns(sa.Double, "archived_at?"),
    )
    create_records(
        "customers",
        *columns(sa.Text, "name origin_id? project?"),
        *columns(sa.Boolean, "active"),
        *columns(sa.Double, "deleted_at?"),
    )
    create_records(
        "keys",
        *columns(sa.Text, "name digest prefix project customer?"),
        *columns(sa.JSON, "tags models?"),
        *columns(sa.BigInteger, "requests_per_minute? tokens_per_minute? max_concurrent?"),
        *columns(sa.Double, "expires_at? revoked_at?"),
        sa.UniqueConstraint("digest"),
    )
    create_records(
        "budgets",
        *columns(sa.Text, "scope subject period webhook_url?"),
        *columns(sa.BigInteger, "amount"),
        *columns(sa.Boolean, "hard"),
        *columns(sa.JSON, "alert_at alerts_sent"),
    )


def _create_log() -> None:
    op.create_table(
        "requests",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        *columns(sa.Double, "ended_at"),
        *columns(sa.Integer, "status"),
        *columns(sa.Text, "id key project customer? model entry"),
    )
    op.create_index("requests_by_id", "requests", ["id"])
    for name in ("key", "project", "model"):
        op.create_index(f"requests_by_{name}", "requests", [name, "seq"])
    for name, indexed, condition in (
        ("requests_by_customer", ["customer", "seq"], sa.text("customer IS NOT NULL")),
        ("requests_failed", ["seq"], sa.text("status >= 400")),
    ):
        op.create_index(name, "requests", indexed, sqlite_where=condition, postgresql_where=condition)
    op.create_table(
        "request_tags",
        *columns(sa.BigInteger, "seq"),
        *columns(sa.Text, "tag"),
        sa.PrimaryKeyConstraint("seq", "tag"),
    )
    op.create_index("request_tags_by_tag", "request_tags", ["tag", "seq"])
    op.create_table(
        "request_bodies",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        *columns(sa.Text, "bodies"),
    )
