"""Video operations."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import columns, create_records, index_columns

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    create_records(
        "operations",
        *columns(sa.Text, "project key model"),
        *columns(sa.JSON, "order outcome?"),
        *columns(sa.Double, "expires_at?"),
    )
    index_columns("operations", "expires_at")
    op.create_index("operations_by_model", "operations", ["project", "model", "id"])
