"""Stored conversations."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import columns, index_columns

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column(
        "projects", sa.Column("store_conversations", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.create_table(
        "turns",
        *columns(sa.Text, "id project dialect parent?"),
        *columns(sa.Double, "expires_at"),
        *columns(sa.Boolean, "background"),
        *columns(sa.Text, "status"),
        *columns(sa.BigInteger, "input_at input_size reply_at reply_size events_size"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_with_rowid=False,
    )
    index_columns("turns", "expires_at")
    op.create_table(
        "turn_names",
        *columns(sa.Text, "turn name"),
        sa.PrimaryKeyConstraint("turn", "name"),
        sqlite_with_rowid=False,
    )
    index_columns("turn_names", "name")
