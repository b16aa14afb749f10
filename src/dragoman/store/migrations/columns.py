"""Shorthand for migrations. Released ones rest on it, so what it makes must never change."""

from typing import Any

import sqlalchemy as sa
from alembic import op

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def columns(kind: Any, names: str) -> list[sa.Column[Any]]:
    """A name that ends in `?` may be null."""
    return [sa.Column(name.rstrip("?"), kind, nullable=name.endswith("?")) for name in names.split()]


def create_records(name: str, *items: Any) -> None:
    op.create_table(
        name, sa.Column("id", sa.Text, primary_key=True), *columns(sa.Double, "created_at"), *items
    )


def index_columns(table: str, names: str) -> None:
    for name in names.split():
        op.create_index(f"ix_{table}_{name}", table, [name])
