"""Files, caches, and providers' copies of them."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import columns, create_records, index_columns

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_records(
        "files",
        *columns(sa.Text, "project name? blob key purpose source state display_name media_type"),
        *columns(sa.Text, "sha256? error? location? upload_digest?"),
        *columns(sa.BigInteger, "size declared_size?"),
        *columns(sa.Double, "seconds? updated_at expires_at?"),
        *columns(sa.JSON, "segments"),
    )
    index_columns("files", "upload_digest expires_at")
    op.create_index("files_by_name", "files", ["project", "name"], unique=True)
    op.create_index("files_by_project", "files", ["project", "id"])
    op.create_index("files_by_blob", "files", ["blob"])
    create_records(
        "caches",
        *columns(sa.Text, "project model display_name"),
        *columns(sa.Double, "updated_at expires_at"),
        *columns(sa.JSON, "tokens"),
    )
    index_columns("caches", "expires_at")
    op.create_index("caches_by_project", "caches", ["project", "id"])
    op.create_table(
        "copies",
        *columns(sa.Text, "resource holder name?"),
        *columns(sa.Double, "expires_at"),
        sa.PrimaryKeyConstraint("resource", "holder"),
    )
    index_columns("copies", "expires_at")
