"""What the admin sets up. Each record is a row of the table of the same name."""

import secrets
import time
from hashlib import blake2s
from typing import Literal

from msgspec import Struct

from dragoman.accounts.periods import Period
from dragoman.catalog.config import RouteConfig

# The id of the admin's key, and of the project that its calls belong to unless they name another.
ADMIN = "admin"

Scope = Literal["gateway", "project", "key", "customer"]


class Record(Struct, frozen=True, kw_only=True):
    id: str
    created_at: float


class Project(Record, frozen=True, kw_only=True):
    name: str
    store_bodies: bool = False
    zero_retention: bool = False
    store_conversations: bool = True
    archived_at: float | None = None


class Customer(Record, frozen=True, kw_only=True):
    """An end customer needs no record to be named in a call, only to be switched off or tied to a project."""

    name: str
    origin_id: str | None = None
    project: str | None = None
    active: bool = True
    deleted_at: float | None = None


class Key(Record, frozen=True, kw_only=True):
    name: str
    digest: str
    prefix: str
    project: str
    customer: str | None = None
    tags: dict[str, str] = {}
    models: tuple[str, ...] | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_concurrent: int | None = None
    expires_at: float | None = None
    revoked_at: float | None = None


class Budget(Record, frozen=True, kw_only=True):
    scope: Scope
    subject: str  # Empty for the gateway.
    amount: int
    period: Period = "lifetime"
    hard: bool = True
    alert_at: tuple[int, ...] = (50, 80, 90, 100)
    webhook_url: str | None = None
    # Each alert that has been delivered, with the start of the period that it was for.
    alerts_sent: dict[str, int] = {}


class Policy(Record, frozen=True, kw_only=True):
    """A route that was made through the API. Those whom its scope covers can name it."""

    name: str
    scope: Scope = "gateway"
    subject: str = ""
    route: RouteConfig
    is_default: bool = False
    draft_until: float | None = None

    def has_lapsed(self) -> bool:
        return self.draft_until is not None and self.draft_until < time.time()


def new_secret() -> str:
    return f"dg_{secrets.token_hex(24)}"


def digest(secret: str) -> str:
    """Keys are 192 random bits, so a slow hash would add nothing."""
    return blake2s(secret.encode(errors="replace")).hexdigest()
