"""Batches, and the results of those in progress."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import columns, create_records, index_columns

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    create_records(
        "batches",
        *columns(sa.Text, "project key customer? format model display_name input_file? state ending? error?"),
        *columns(sa.Double, "updated_at expires_at ended_at? kept_until?"),
        *columns(sa.BigInteger, "priority total succeeded failed error_status?"),
        *columns(sa.Boolean, "deleted strict"),
        *columns(sa.JSON, "tags"),
    )
    index_columns("batches", "kept_until")
    op.create_index("batches_by_project", "batches", ["project", "id"])
    op.create_table(
        "batch_results",
        *columns(sa.Text, "batch"),
        *columns(sa.BigInteger, "position"),
        *columns(sa.Text, "result"),
        sa.PrimaryKeyConstraint("batch", "position"),
    )
