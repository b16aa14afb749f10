"""Telling a PostgreSQL server that hangs from a query that is slow. TCP cannot: its kernel still answers."""

import time
from collections.abc import Mapping
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout

T = TypeVar("T")

_SUSPECT_SECONDS = 2
_REST_SECONDS = 2  # Queries that have queued meanwhile fail at once, not each after a timeout.


class Connector:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._resting_until = 0.0

    def connect(self) -> "_Watched":
        if time.monotonic() < self._resting_until:
            raise ConnectionTimeout("connection timeout expired")
        try:
            connection = _Watched.connect(**self._options)
        except ConnectionTimeout:
            self._resting_until = time.monotonic() + _REST_SECONDS
            raise
        connection.connector = self
        return connection

    def hangs(self) -> bool:
        try:
            self.connect().close()
        except psycopg.Error as error:  # A refusal is an answer.
            return isinstance(error, ConnectionTimeout)
        return False


class _Watched(psycopg.Connection[Any]):
    connector: Connector

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *args, **options)

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        try:
            wanted, since = next(steps), time.monotonic()
            while True:
                if not (ready := (yield wanted)) and time.monotonic() - since > _SUSPECT_SECONDS:
                    if self.connector.hangs():
                        self.pgconn.finish()
                        raise psycopg.OperationalError("the server does not answer")
                    since = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result
