"""Records as the admin API shows them: dollars and dates, and no secrets."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import asdict

from dragoman.accounts.directory import Directory
from dragoman.accounts.periods import END_OF_TIME, Period
from dragoman.accounts.purses import Purse
from dragoman.accounts.records import Customer, Key, Project, Record, Scope
from dragoman.core.calls import NANOS_PER_USD
from dragoman.dialects.common.paging import page

R = TypeVar("R", bound=Record)
V = TypeVar("V")

PageSize = Annotated[int, Meta(ge=1, le=1000)]


class Paging(Struct, kw_only=True, forbid_unknown_fields=True):
    limit: PageSize = 100
    cursor: Annotated[str | None, Meta(description="The `next_cursor` of the page before.")] = None


class Page(Struct, Generic[V]):
    data: list[V]
    has_more: bool
    next_cursor: str | None


def page_of(records: Iterable[R], paging: Paging, view: Callable[[R], V]) -> Page[V]:
    """Oldest first."""

    def position(record: R) -> str:
        return f"{record.created_at:020.6f}{record.id}"

    chosen, cursor = page(sorted(records, key=position), position, paging.limit, paging.cursor, "cursor")
    return Page(list(map(view, chosen)), cursor is not None, cursor)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def usd(nanos: int) -> float:
    return nanos / NANOS_PER_USD


class BudgetView(Struct):
    id: str
    created_at: datetime
    scope: Scope
    subject: str
    period: Period
    hard: bool
    alert_at: tuple[int, ...]
    has_webhook: bool
    limit_usd: float
    spent_usd: float
    held_usd: float
    remaining_usd: float
    resets_at: datetime | None


class BudgetedView(Struct):
    id: str
    name: str
    created_at: datetime
    budget_usd: Annotated[float | None, Meta(description="The limit of the first budget.")]
    budgets: list[BudgetView]


class KeyView(BudgetedView):
    prefix: str
    status: Literal["active", "expired", "revoked"]
    project: str
    project_name: str
    customer: str | None
    tags: dict[str, str]
    models: tuple[str, ...] | None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    max_concurrent: int | None
    expires_at: datetime | None
    revoked_at: datetime | None


class NewKeyView(KeyView):
    key: Annotated[str, Meta(description="The secret. It is shown this once.")]


class ProjectView(BudgetedView):
    store_bodies: bool
    zero_retention: bool
    store_conversations: bool
    archived_at: datetime | None


class CustomerView(BudgetedView):
    origin_id: str | None
    project: str | None
    active: bool
    deleted_at: datetime | None


def _view(kind: type[V], record: Record, **derived: Any) -> V:
    shown: tuple[str, ...] = kind.__struct_fields__  # type: ignore[attr-defined]
    fields = {
        name: moment(value) if name.endswith("_at") and isinstance(value, int | float) else value
        for name, value in asdict(record).items()
        if name in shown
    }
    return kind(**fields, **derived)


def budget_view(purse: Purse) -> BudgetView:
    left = purse.left(time.time())
    return _view(
        BudgetView,
        purse.budget,
        has_webhook=bool(purse.budget.webhook_url),
        limit_usd=usd(purse.budget.amount),
        spent_usd=usd(purse.spent),
        held_usd=usd(purse.held + purse.held_elsewhere + purse.stranded),
        remaining_usd=usd(max(left, 0)),
        resets_at=None if purse.end == END_OF_TIME else moment(purse.end),
    )


def _budgets(directory: Directory, scope: Scope, subject: str) -> dict[str, Any]:
    budgets = sorted(map(budget_view, directory.purses_of(scope, subject)), key=lambda view: view.created_at)
    return {"budgets": budgets, "budget_usd": budgets[0].limit_usd if budgets else None}


def key_view(directory: Directory, key: Key) -> KeyView:
    expired = key.expires_at is not None and key.expires_at <= time.time()
    return _view(
        KeyView,
        key,
        status="revoked" if key.revoked_at else "expired" if expired else "active",
        project_name=directory.projects[key.project].name,
        **_budgets(directory, "key", key.id),
    )


def project_view(directory: Directory, project: Project) -> ProjectView:
    return _view(ProjectView, project, **_budgets(directory, "project", project.id))


def customer_view(directory: Directory, customer: Customer) -> CustomerView:
    return _view(CustomerView, customer, **_budgets(directory, "customer", customer.id))
