"""Sessions are rows in the database, so that any process can serve one and signing out ends it for all."""

import hmac
import secrets
import time

from sqlalchemy import Connection, delete, exists, insert, select

from dragoman.accounts.books import Books
from dragoman.store.schema import console_sessions as sessions

COOKIE = "dragoman_session"
SECONDS = 12 * 3600


def _keyed(books: Books, purpose: str, token: str) -> str:
    """Tied to the admin key, so that a new one ends every session."""
    message = f"{purpose}:{token}".encode(errors="replace")
    return hmac.new(books.directory.admin.digest.encode(), message, "sha256").hexdigest()


def csrf_token(books: Books, token: str) -> str:
    return _keyed(books, "csrf", token)


async def begin(books: Books) -> str:
    token, now = secrets.token_urlsafe(32), time.time()

    def add(connection: Connection) -> None:
        connection.execute(delete(sessions).where(sessions.c.expires_at <= now))
        connection.execute(
            insert(sessions).values(digest=_keyed(books, "session", token), expires_at=now + SECONDS)
        )

    await books.database.write(add)
    return token


async def is_open(books: Books, token: str) -> bool:
    found = exists().where(
        sessions.c.digest == _keyed(books, "session", token), sessions.c.expires_at > time.time()
    )
    return bool(token and await books.database.read(lambda open: open.scalar(select(found))))


async def end(books: Books, token: str) -> None:
    this = delete(sessions).where(sessions.c.digest == _keyed(books, "session", token))
    await books.database.write(lambda open: open.execute(this))
