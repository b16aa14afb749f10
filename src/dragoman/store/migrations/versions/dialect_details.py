"""What OpenAI's and Anthropic's clients say about their files and batches."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("files", sa.Column("label", sa.Text))
    for name in ("details", "totals"):
        op.add_column("batches", sa.Column(name, sa.JSON, nullable=False, server_default="{}"))
