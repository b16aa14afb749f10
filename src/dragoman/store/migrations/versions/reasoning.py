"""Reasoning state for clients that do not echo it."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "reasoning",
        sa.Column("by_both", sa.Text, nullable=False, index=True),
        sa.Column("by_id", sa.Text, index=True),
        sa.Column("by_content", sa.Text, index=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False, index=True),
        sa.Column("envelope", sa.Text, nullable=False),
    )
    op.create_index("reasoning_by_owner", "reasoning", ["project", "issuer"])
