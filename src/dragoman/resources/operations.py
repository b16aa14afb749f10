"""The records of video operations. Each belongs to a project."""

import time
from functools import partial

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select, update

from dragoman.cluster.claims import Claims
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.generated import Operation
from dragoman.store.database import Database, until_stored
from dragoman.store.rows import is_row_id, newest_first, records
from dragoman.store.schema import operations


def _shown(project: str) -> ColumnElement[bool]:
    alive = or_(operations.c.expires_at.is_(None), operations.c.expires_at > time.time())
    return (operations.c.project == project) & alive


def missing() -> GatewayError:
    return GatewayError(Fault.NOT_FOUND, "There is no such operation. It may have expired.")


class Operations:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, project: str, id: str) -> Operation:
        if is_row_id(id) and (found := await self._matching(_shown(project) & (operations.c.id == id))):
            return found[0]
        raise missing()

    async def adopt(self, claims: Claims) -> list[Operation]:
        """The unfinished ones that no worker follows."""
        ids = await claims.adopt(operations, operations.c.expires_at.is_(None))
        return await until_stored(partial(self._matching, operations.c.id.in_(ids))) if ids else []

    async def _matching(self, where: ColumnElement[bool]) -> list[Operation]:
        return await self._database.read(
            partial(records, kind=Operation, query=select(operations).where(where))
        )

    async def page(
        self, project: str, model: str, size: int, token: str | None
    ) -> tuple[list[Operation], str | None]:
        if not model.isprintable():
            return [], None
        where = _shown(project) & (operations.c.model == model)
        return await self._database.read(
            lambda open: newest_first(open, Operation, operations, where, size, token)
        )


def put(operation: Operation, member: str, connection: Connection) -> None:
    """Raises if another worker has taken it over, or it has ended, so that it is billed once."""
    this, row = operations.c.id == operation.id, msgspec.to_builtins(operation) | {"member": member}
    mine = update(operations).where(this, operations.c.member == member, operations.c.expires_at.is_(None))
    if not connection.execute(mine.values(row)).rowcount:
        if operation.outcome or connection.scalar(select(operations.c.id).where(this)):
            raise GatewayError(Fault.CONFLICT, "Another worker has taken this operation over", final=True)
        connection.execute(insert(operations).values(row))


def forget(operation: Operation, connection: Connection) -> None:
    connection.execute(delete(operations).where(operations.c.id == operation.id))


def sweep_operations(connection: Connection) -> None:
    connection.execute(delete(operations).where(operations.c.expires_at <= time.time()))
