"""Alembic's migrations. A released one never changes; a new one also sets `schema.REVISION`."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from dragoman.store.database import StoreError, lock


def upgrade(connection: Connection, revision: str = "head") -> None:
    lock(connection, "schema")  # Nodes may start together.
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError:
        raise StoreError("The database was written by a later version of Dragoman; upgrade it") from None
