"""Merge's /customers, with their budgets and keys. They can lift limits, so they take the admin key."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeVar

from msgspec import UNSET, UnsetType

from dragoman.accounts import forms
from dragoman.accounts.administration import Administration
from dragoman.accounts.periods import Period
from dragoman.accounts.records import Budget, Customer, Key, Record
from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.dialects.common.sides import Document
from dragoman.server.admin.endpoints import Endpoint
from dragoman.server.admin.views import Paging, key_view, moment, page_of, usd
from dragoman.server.exchange import Exchange

R = TypeVar("R", bound=Record)

_PERIODS: dict[str, Period] = {
    "DAILY": "day",
    "WEEKLY": "week",
    "MONTHLY": "month",
    "QUARTERLY": "quarter",
    "YEARLY": "year",
}
_PERIOD_NAMES = {period: name for name, period in _PERIODS.items()}
_NO_OWN_KEYS = "customers cannot bring provider keys here; calls use the ones in the gateway's config"


class CustomerChange(forms.Form, kw_only=True):
    name: forms.Label | UnsetType = UNSET
    status: Literal["ACTIVE", "INACTIVE"] | None = None
    key_usage_default: Literal["USE_ANY", "PREFER_BYOK", "BYOK_ONLY", "CUSTOMER_ONLY"] | None = None

    def neutral(self) -> dict[str, Any]:
        # The other modes all end at the operator's keys when a customer has none.
        if self.key_usage_default == "CUSTOMER_ONLY":
            raise invalid("key_usage_default", _NO_OWN_KEYS)
        return {"name": self.name, "active": self.status == "ACTIVE" if self.status else UNSET}


class NewCustomer(CustomerChange, kw_only=True):
    name: forms.Label
    origin_id: forms.Label


class BudgetChange(forms.Form, kw_only=True):
    spending_limit: forms.Dollars | UnsetType = UNSET
    reset_period: str | None = None
    spending_limit_type: Literal["HARD", "SOFT"] | None = None

    def neutral(self) -> dict[str, Any]:
        hard = self.spending_limit_type == "HARD" if self.spending_limit_type else UNSET
        return {"limit_usd": self.spending_limit, "period": _period(self.reset_period), "hard": hard}


class NewBudget(BudgetChange, kw_only=True):
    spending_limit: forms.Dollars
    reset_period: str


class NewKey(forms.Form, kw_only=True):
    name: forms.Label | None = None
    spending_limit: forms.Dollars | None = None
    reset_period: str | None = None
    rate_limit_rpm: forms.Limit | None = None
    rate_limit_tpm: forms.Limit | None = None


def _period(name: str | None) -> Period | UnsetType:
    if name is not None and name.upper() not in _PERIODS:
        raise invalid("reset_period", f"expected one of {', '.join(_PERIODS)}")
    return _PERIODS[name.upper()] if name else UNSET


def _results(records: Iterable[R], paging: Paging, write: Callable[[R], Document]) -> Document:
    page = page_of(records, paging, write)
    return {"results": page.data, "next": page.next_cursor, "previous": None}


def _budgets_of(admin: Administration, customer: str) -> list[Budget]:
    """Merge has no name for a lifetime, so such a budget shows only in the admin API."""
    budgets = (purse.budget for purse in admin.directory.purses_of("customer", customer))
    return [budget for budget in budgets if budget.period in _PERIOD_NAMES]


def _write_customer(admin: Administration, customer: Customer) -> Document:
    return {
        "id": customer.id,
        "origin_id": customer.origin_id or customer.id,
        "name": customer.name,
        "budgets": [budget.id for budget in _budgets_of(admin, customer.id)],
        "status": "ACTIVE" if customer.active else "INACTIVE",
        "created_at": moment(customer.created_at),
    }


def _write_budget(budget: Budget) -> Document:
    return {
        "id": budget.id,
        "spending_limit": usd(budget.amount),
        "reset_period": _PERIOD_NAMES[budget.period],
        "spending_limit_type": "HARD" if budget.hard else "SOFT",
        "created_at": moment(budget.created_at),
    }


def _write_key(admin: Administration, key: Key) -> Document:
    view = key_view(admin.directory, key)
    period = _PERIOD_NAMES.get(view.budgets[0].period) if view.budgets else None
    return {
        "id": key.id,
        "customer": key.customer,
        "name": key.name,
        "key_prefix": key.prefix,
        "is_active": view.status == "active",
        "spending_limit": view.budget_usd,
        "reset_period": period and period.lower(),
        "rate_limit_rpm": key.requests_per_minute,
        "rate_limit_tpm": key.tokens_per_minute,
        "created_at": view.created_at,
        "expires_at": view.expires_at,
    }


def _among(records: Iterable[R], record_id: str) -> str:
    if not any(record.id == record_id for record in records):
        raise GatewayError(Fault.NOT_FOUND, "The customer has nothing with this id")
    return record_id


async def _create(admin: Administration, form: NewCustomer) -> Document:
    wanted = forms.NewCustomer(origin_id=form.origin_id, **form.neutral())
    return _write_customer(admin, await admin.create_customer(wanted))


async def _list(admin: Administration, query: Paging) -> Document:
    customers = (each for each in admin.directory.customers.values() if each.deleted_at is None)
    return _results(customers, query, partial(_write_customer, admin))


async def _get(admin: Administration, customer: str) -> Document:
    return _write_customer(admin, admin.customer(customer))


async def _update(admin: Administration, customer: str, form: CustomerChange) -> Document:
    return _write_customer(
        admin, await admin.change_customer(customer, forms.CustomerChange(**form.neutral()))
    )


async def _delete(admin: Administration, customer: str) -> None:
    await admin.delete_customer(customer)


async def _list_budgets(admin: Administration, customer: str, query: Paging) -> Document:
    return _results(_budgets_of(admin, admin.customer(customer).id), query, _write_budget)


async def _create_budget(admin: Administration, customer: str, form: NewBudget) -> Document:
    wanted = forms.NewBudget(scope="customer", subject=admin.customer(customer).id, **form.neutral())
    return _write_budget(await admin.create_budget(wanted))


async def _update_budget(admin: Administration, customer: str, id: str, form: BudgetChange) -> Document:
    budget_id = _among(_budgets_of(admin, customer), id)
    return _write_budget(await admin.change_budget(budget_id, forms.BudgetChange(**form.neutral())))


async def _delete_budget(admin: Administration, customer: str, id: str) -> None:
    await admin.delete_budget(_among(_budgets_of(admin, customer), id))


def _keys_of(admin: Administration, customer: str) -> list[Key]:
    owner = admin.customer(customer).id
    return [key for key in admin.directory.keys.values() if key.customer == owner and not key.revoked_at]


async def _list_keys(admin: Administration, customer: str, query: Paging) -> Document:
    return _results(_keys_of(admin, customer), query, partial(_write_key, admin))


async def _create_key(admin: Administration, customer: str, form: NewKey) -> Document:
    owner, siblings = admin.customer(customer), _keys_of(admin, customer)
    key, secret = await admin.create_key(
        forms.NewKey(
            name=form.name or owner.name,
            customer=owner.id,
            # A key that replaces another must still reach the same files.
            project=owner.project or (siblings[0].project if siblings else None),
            budget_usd=form.spending_limit,
            budget_period=_period(form.reset_period),
            requests_per_minute=form.rate_limit_rpm,
            tokens_per_minute=form.rate_limit_tpm,
        )
    )
    return _write_key(admin, key) | {"key": secret}


async def _delete_key(admin: Administration, customer: str, id: str) -> None:
    await admin.revoke_key(_among(_keys_of(admin, customer), id))


async def _list_provider_keys(exchange: Exchange, admin: Administration, customer: str) -> Document:
    admin.customer(customer)
    vendors = [name for name, provider in exchange.gateway.catalog.providers.items() if provider.api_key]
    results = [{"id": vendor, "vendor": vendor, "key_ownership": "ORGANIZATION"} for vendor in vendors]
    return {"results": results, "next": None, "previous": None}


async def _refuse_provider_key() -> None:
    raise invalid("api_key", _NO_OWN_KEYS)


ROUTES = [
    endpoint.route()
    for endpoint in (
        Endpoint("POST", "/customers", _create),
        Endpoint("GET", "/customers", _list),
        Endpoint("GET", "/customers/{customer}", _get),
        Endpoint("PATCH", "/customers/{customer}", _update),
        Endpoint("DELETE", "/customers/{customer}", _delete),
        Endpoint("GET", "/customers/{customer}/budgets", _list_budgets),
        Endpoint("POST", "/customers/{customer}/budgets", _create_budget),
        Endpoint("PATCH", "/customers/{customer}/budgets/{id}", _update_budget),
        Endpoint("DELETE", "/customers/{customer}/budgets/{id}", _delete_budget),
        Endpoint("GET", "/customers/{customer}/api-keys", _list_keys),
        Endpoint("POST", "/customers/{customer}/api-keys", _create_key),
        Endpoint("DELETE", "/customers/{customer}/api-keys/{id}", _delete_key),
        Endpoint("GET", "/customers/{customer}/keys", _list_provider_keys),
        Endpoint("POST", "/customers/{customer}/keys", _refuse_provider_key),
    )
]
