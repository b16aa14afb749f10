"""What the admin may say when making or changing a record. A field that is left out stays as it is."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from dragoman.accounts.periods import Period
from dragoman.accounts.records import Scope
from dragoman.accounts.tab import MAX_LABEL
from dragoman.catalog.config import RouteConfig, WebhookUrl

Label = Annotated[str, Meta(min_length=1, max_length=MAX_LABEL, pattern=r"^[^\x00-\x1f\x7f]+$")]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]
Limit = Annotated[int, Meta(ge=1, le=2**53)]
Percents = Annotated[tuple[Annotated[int, Meta(ge=1, le=1000)], ...], Meta(max_length=20)]


class Form(Struct, kw_only=True, forbid_unknown_fields=True):
    def given(self) -> dict[str, Any]:
        return {name: value for name in self.__struct_fields__ if (value := getattr(self, name)) is not UNSET}


class Budgeted(Form, kw_only=True):
    """A short way to set the first budget of what is being made or changed."""

    budget_usd: Annotated[Dollars | None, Meta(description="Null removes the budget.")] | UnsetType = UNSET
    budget_period: Period | UnsetType = UNSET
    budget_hard: bool | UnsetType = UNSET


class KeyChange(Budgeted, kw_only=True):
    name: Label | UnsetType = UNSET
    customer: Label | UnsetType | None = UNSET
    tags: dict[str, str] | UnsetType = UNSET
    models: Annotated[tuple[Label, ...], Meta(max_length=1000)] | UnsetType | None = UNSET
    requests_per_minute: Limit | UnsetType | None = UNSET
    tokens_per_minute: Limit | UnsetType | None = UNSET
    max_concurrent: Limit | UnsetType | None = UNSET
    expires_at: Annotated[datetime, Meta(tz=True)] | UnsetType | None = UNSET


class NewKey(KeyChange, kw_only=True):
    name: Label
    project: Annotated[
        Label | None, Meta(description="An id or a name. Without one, the key gets its own.")
    ] = None


class ProjectChange(Budgeted, kw_only=True):
    name: Label | UnsetType = UNSET
    store_bodies: bool | UnsetType = UNSET
    zero_retention: bool | UnsetType = UNSET
    store_conversations: bool | UnsetType = UNSET


class NewProject(ProjectChange, kw_only=True):
    name: Label


class CustomerChange(Budgeted, kw_only=True):
    name: Label | UnsetType = UNSET
    project: Label | UnsetType | None = UNSET
    active: bool | UnsetType = UNSET


class NewCustomer(CustomerChange, kw_only=True):
    id: Annotated[Label | None, Meta(description="What calls name the customer by; a UUID if left out.")] = (
        None
    )
    origin_id: Label | None = None


class BudgetChange(Form, kw_only=True):
    limit_usd: Dollars | UnsetType = UNSET
    period: Period | UnsetType = UNSET
    hard: bool | UnsetType = UNSET
    alert_at: Percents | UnsetType = UNSET
    webhook_url: WebhookUrl | UnsetType | None = UNSET


class NewBudget(BudgetChange, kw_only=True):
    scope: Scope
    subject: Annotated[str, Meta(description="The id of the key, project or customer.")] = ""
    limit_usd: Dollars


class PolicyChange(Form, kw_only=True):
    name: Label | UnsetType = UNSET
    route: (
        Annotated[RouteConfig, Meta(description="As a table under [routes] in the config.")] | UnsetType
    ) = UNSET
    is_default: bool | UnsetType = UNSET


class NewPolicy(PolicyChange, kw_only=True):
    name: Label
    route: RouteConfig
    scope: Scope = "gateway"
    subject: str = ""
