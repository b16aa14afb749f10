"""The console's sessions, and the sums behind its charts."""

import sqlalchemy as sa
from alembic import op

from dragoman.store.migrations.columns import columns

revision = "0010"
down_revision = "0009"

_COUNTERS = (
    "requests errors estimated_requests unpriced_requests input_tokens output_tokens "
    "cache_read_tokens cache_write_tokens reasoning_tokens cost"
)


def upgrade() -> None:
    op.create_table(
        "console_sessions", sa.Column("digest", sa.Text, primary_key=True), *columns(sa.Double, "expires_at")
    )
    op.create_table(
        "trends",
        *columns(sa.BigInteger, "span"),
        *columns(sa.Text, "scope"),
        *columns(sa.BigInteger, "start"),
        *columns(sa.Text, "subject"),
        *columns(sa.BigInteger, f"{_COUNTERS} calls timed duration_us cache_hits saved"),
        sa.PrimaryKeyConstraint("span", "scope", "start", "subject"),
        sqlite_with_rowid=False,
    )
    # Earlier days come from the totals, which know neither latency nor savings.
    sums = ", ".join(f"SUM({name})" for name in _COUNTERS.split())
    for scope, source, subject in (
        ("model", "gateway", "model"),
        *((name, name, "subject") for name in ("project", "key", "tag")),
    ):
        op.execute(
            f"INSERT INTO trends SELECT 86400, '{scope}', start, {subject}, {sums}, "
            "SUM(requests + errors), 0, 0, 0, 0 "
            f"FROM totals WHERE span = 'day' AND scope = '{source}' GROUP BY start, {subject}"
        )
