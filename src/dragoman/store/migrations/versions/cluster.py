"""Workers and nodes."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import columns, index_columns

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table in ("batches", "operations"):
        op.add_column(table, sa.Column("member", sa.Text))
    op.create_table(
        "turn_contents",
        *columns(sa.Text, "id member wish?"),
        *columns(sa.LargeBinary, "input reply events"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table("settings", *columns(sa.Text, "name value"), sa.PrimaryKeyConstraint("name"))
    op.create_table(
        "members",
        *columns(sa.Text, "id"),
        *columns(sa.BigInteger, "beat"),
        *columns(sa.JSON, "answered"),
        *columns(sa.Integer, "port?"),
        *columns(sa.Double, "gone_at?"),
        *columns(sa.Boolean, "settled"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "topics", *columns(sa.Text, "name"), *columns(sa.BigInteger, "round"), sa.PrimaryKeyConstraint("name")
    )
    op.create_table(
        "record_changes",
        *columns(sa.Text, "kind id"),
        *columns(sa.BigInteger, "round"),
        sa.PrimaryKeyConstraint("kind", "id"),
    )
    index_columns("record_changes", "round")
    op.create_table("locks", *columns(sa.Text, "name member"), sa.PrimaryKeyConstraint("name"))
    op.create_table(
        "leases",
        *columns(sa.Text, "share member"),
        *columns(sa.BigInteger, "amount used"),
        *columns(sa.Boolean, "short"),
        *columns(sa.Double, "frees_at?"),
        sa.PrimaryKeyConstraint("share", "member"),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("CREATE SEQUENCE request_numbers")
