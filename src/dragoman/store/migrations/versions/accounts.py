"""Projects, keys, customers, budgets, the request log and its totals."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _columns(kind: Any, names: str) -> list[sa.Column[Any]]:
    """A name that ends in `?` may be null."""
    return [sa.Column(name.rstrip("?"), kind, nullable=name.endswith("?")) for name in names.split()]


def upgrade() -> None:
    _create_records()
    _create_log()
    op.create_table(
        "totals",
        *_columns(sa.Text, "span scope subject project model"),
        *_columns(sa.BigInteger, "start requests errors estimated_requests unpriced_requests cost"),
        *_columns(sa.BigInteger, "input_tokens output_tokens cache_read_tokens cache_write_tokens"),
        *_columns(sa.BigInteger, "reasoning_tokens"),
        sa.PrimaryKeyConstraint("span", "scope", "start", "subject", "project", "model"),
        sqlite_with_rowid=False,
    )
    op.create_index("totals_by_subject", "totals", ["subject", "scope", "span", "start"])
    op.create_index("totals_by_project", "totals", ["project", "scope", "span", "start"])
    op.create_table(
        "journals", sa.Column("name", sa.Text, primary_key=True), *_columns(sa.BigInteger, "folded")
    )
    op.create_table(
        "audit",
        sa.Column("seq", _SERIAL, primary_key=True),
        *_columns(sa.Double, "at"),
        *_columns(sa.Text, "actor action subject"),
        *_columns(sa.JSON, "details"),
    )


def _create_records() -> None:
    def create(name: str, *items: Any) -> None:
        op.create_table(
            name, sa.Column("id", sa.Text, primary_key=True), *_columns(sa.Double, "created_at"), *items
        )

    create(
        "projects",
        *_columns(sa.Text, "name"),
        *_columns(sa.Boolean, "store_bodies"),
        *_columns(sa.Double, "archived_at?"),
    )
    create(
        "customers",
        *_columns(sa.Text, "name origin_id? project?"),
        *_columns(sa.Boolean, "active"),
        *_columns(sa.Double, "deleted_at?"),
    )
    create(
        "keys",
        *_columns(sa.Text, "name digest prefix project customer?"),
        *_columns(sa.JSON, "tags models?"),
        *_columns(sa.BigInteger, "requests_per_minute? tokens_per_minute? max_concurrent?"),
        *_columns(sa.Double, "expires_at? revoked_at?"),
        sa.UniqueConstraint("digest"),
    )
    create(
        "budgets",
        *_columns(sa.Text, "scope subject period webhook_url?"),
        *_columns(sa.BigInteger, "amount"),
        *_columns(sa.Boolean, "hard"),
        *_columns(sa.JSON, "alert_at alerts_sent"),
    )


def _create_log() -> None:
    op.create_table(
        "requests",
        sa.Column("seq", _SERIAL, primary_key=True, autoincrement=False),
        *_columns(sa.Double, "ended_at"),
        *_columns(sa.Integer, "status"),
        *_columns(sa.Text, "id key project customer? model entry"),
    )
    op.create_index("requests_by_id", "requests", ["id"])
    for name in ("key", "project", "model"):
        op.create_index(f"requests_by_{name}", "requests", [name, "seq"])
    for name, columns, condition in (
        ("requests_by_customer", ["customer", "seq"], sa.text("customer IS NOT NULL")),
        ("requests_failed", ["seq"], sa.text("status >= 400")),
    ):
        op.create_index(name, "requests", columns, sqlite_where=condition, postgresql_where=condition)
    op.create_table(
        "request_tags",
        *_columns(sa.BigInteger, "seq"),
        *_columns(sa.Text, "tag"),
        sa.PrimaryKeyConstraint("seq", "tag"),
    )
    op.create_index("request_tags_by_tag", "request_tags", ["tag", "seq"])
    op.create_table(
        "request_bodies",
        sa.Column("seq", _SERIAL, primary_key=True, autoincrement=False),
        *_columns(sa.Text, "bodies"),
    )
