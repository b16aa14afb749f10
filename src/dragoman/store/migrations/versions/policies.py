"""Routing policies, and projects that retain nothing."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import columns, create_records

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column(
        "projects", sa.Column("zero_retention", sa.Boolean, nullable=False, server_default=sa.false())
    )
    create_records(
        "policies",
        *columns(sa.Text, "name scope subject"),
        *columns(sa.JSON, "route"),
        *columns(sa.Boolean, "is_default"),
        *columns(sa.Double, "draft_until?"),
    )
