"""Batches that are at a provider."""

import sqlalchemy as sa

from dragoman.store.migrations.columns import columns, create_records

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    create_records(
        "batch_chunks",
        *columns(sa.Text, "batch target dialect path handle? tickets?"),
        *columns(sa.BigInteger, "credential total"),
    )
