"""What every node of a cluster must agree on."""

from sqlalchemy import Connection, select

from dragoman.store.database import insert_rows
from dragoman.store.schema import settings

_ADMIN_DIGEST = "admin_digest"


def admin_digest(connection: Connection) -> str | None:
    found: str | None = connection.scalar(select(settings.c.value).where(settings.c.name == _ADMIN_DIGEST))
    return found


def set_admin_digest(connection: Connection, digest: str, replacing: bool = True) -> None:
    ending = f"ON CONFLICT (name) DO {'UPDATE SET value = excluded.value' if replacing else 'NOTHING'}"
    insert_rows(connection, settings, [(_ADMIN_DIGEST, digest)], ending)
