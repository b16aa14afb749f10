"""`dragoman keys`, `projects` and `budgets`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Annotated, Any, Literal
from urllib.parse import quote

from cyclopts import App, Parameter

from dragoman.accounts.periods import Period
from dragoman.cli import output
from dragoman.cli.options import DEFAULTS, Common, Flag
from dragoman.cli.terminal import CommandError, warn

keys = App(name="keys", help="Make, list, change and revoke keys.")
projects = App(name="projects", help="Make, list, change and archive projects.")
budgets = App(name="budgets", help="Add, list and remove budgets.")


_KEY_COLUMNS: output.Columns = {
    "id": itemgetter("id"),
    "name": itemgetter("name"),
    "key": lambda key: key.get("key") or key["prefix"] + "...",
    "project": itemgetter("project_name"),
    "status": itemgetter("status"),
    "budget": output.budgets,
    "models": lambda key: "all" if key["models"] is None else ", ".join(key["models"]),
    "expires": lambda key: output.when(key["expires_at"]),
}
_PROJECT_COLUMNS: output.Columns = {
    "id": itemgetter("id"),
    "name": itemgetter("name"),
    "status": lambda project: "archived" if project["archived_at"] else "active",
    "budget": output.budgets,
    "bodies": lambda project: "never" if project["zero_retention"] else "stored" * project["store_bodies"],
}
_BUDGET_COLUMNS: output.Columns = {
    "id": itemgetter("id"),
    "scope": itemgetter("scope"),
    "subject": itemgetter("subject"),
    "budget": lambda budget: output.budgets({"budgets": [budget]}),
    "resets": lambda budget: output.when(budget["resets_at"]),
}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class BudgetOptions:
    budget: Annotated[float | None, Parameter(name=["--budget", "--budget-usd"], help="In dollars.")] = None
    period: Annotated[Period | None, Parameter(help="When the budget starts afresh; never by default.")] = (
        None
    )
    soft: Annotated[bool | None, Parameter(negative="--hard", help="Only alert; never refuse.")] = None

    def fields(self) -> dict[str, Any]:
        hard = None if self.soft is None else not self.soft
        return {"budget_usd": self.budget, "budget_period": self.period, "budget_hard": hard}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class KeyOptions(BudgetOptions):
    model: Annotated[list[str] | None, Parameter(negative="", help="Allow a model, route or pattern.")] = None
    rpm: Annotated[int | None, Parameter(help="Requests a minute.")] = None
    tpm: Annotated[int | None, Parameter(help="Tokens a minute.")] = None
    concurrency: Annotated[int | None, Parameter(help="Requests at once.")] = None
    expires: Annotated[str | None, Parameter(help="Such as 30d, 12h or 2030-01-31 (UTC).")] = None
    customer: Annotated[str | None, Parameter(help="Bill every call to this end customer.")] = None
    tag: Annotated[list[str] | None, Parameter(negative="", help="Tag every call, as name=value.")] = None

    def fields(self) -> dict[str, Any]:
        return super().fields() | {
            "models": self.model and [name.strip() for names in self.model for name in names.split(",")],
            "requests_per_minute": self.rpm,
            "tokens_per_minute": self.tpm,
            "max_concurrent": self.concurrency,
            "expires_at": self.expires and _expiry(self.expires),
            "customer": self.customer,
            "tags": self.tag and dict(tag.partition("=")[::2] for tag in self.tag),
        }


_NO_BUDGET, _NO_KEY_OPTIONS = BudgetOptions(), KeyOptions()


def _expiry(text: str) -> str:
    try:
        if span := re.fullmatch(r"(\d+) ?([smhd])", text.lower()):
            seconds = int(span[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[span[2]]
            return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise CommandError("--expires: expected a span such as 30d, or a date such as 2030-01-31") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def _change(common: Common, columns: output.Columns, method: str, *path: str, **fields: Any) -> None:
    from dragoman.cli.admin_client import with_admin

    body = {name: value for name, value in fields.items() if value is not None} if fields else None
    address = "".join(f"/{quote(step, safe='')}" for step in path)
    output.show_one(common, with_admin(common, lambda admin: admin.call(method, address, body)), columns)


def _list(common: Common, columns: output.Columns, kind: str, **query: Any) -> None:
    from dragoman.cli.admin_client import with_admin

    rows, _ = with_admin(common, lambda admin: admin.listed(f"/{kind}", **query))
    output.show(common, rows, columns, f"There are no {kind}. Make one with `dragoman {kind} create`.")


@keys.default
@keys.command(name="list")
def list_keys(*, project: str | None = None, common: Common = DEFAULTS) -> None:
    """List keys."""
    _list(common, _KEY_COLUMNS, "keys", project=project)


@keys.command(name="create")
def create_key(
    name: str,
    *,
    project: Annotated[str | None, Parameter(help="Without one, the key gets a project of its own.")] = None,
    options: KeyOptions = _NO_KEY_OPTIONS,
    common: Common = DEFAULTS,
) -> None:
    """Make a key, and show its secret this once."""
    _change(common, _KEY_COLUMNS, "POST", "keys", name=name, project=project, **options.fields())
    if not (common.json or common.csv):
        warn("copy the key now; it cannot be shown again")


@keys.command(name="update")
def update_key(
    id: str, *, name: str | None = None, options: KeyOptions = _NO_KEY_OPTIONS, common: Common = DEFAULTS
) -> None:
    """Change a key's name, budget or limits."""
    _change(common, _KEY_COLUMNS, "PATCH", "keys", id, name=name, **options.fields())


@keys.command(name="revoke")
def revoke_key(id: str, *, common: Common = DEFAULTS) -> None:
    """Revoke a key for good."""
    _change(common, _KEY_COLUMNS, "DELETE", "keys", id)


StoreBodies = Annotated[bool | None, Parameter(help="Keep requests and replies in the log.")]
StoreConversations = Annotated[
    bool | None, Parameter(help="Keep responses and interactions, to continue from.")
]
ZeroRetention = Annotated[
    bool | None, Parameter(help="Store no content, and reach only providers that are marked zero_retention.")
]


@projects.default
@projects.command(name="list")
def list_projects(*, common: Common = DEFAULTS) -> None:
    """List projects."""
    _list(common, _PROJECT_COLUMNS, "projects")


@projects.command(name="create")
def create_project(
    name: str,
    *,
    store_bodies: StoreBodies = None,
    store_conversations: StoreConversations = None,
    zero_retention: ZeroRetention = None,
    options: BudgetOptions = _NO_BUDGET,
    common: Common = DEFAULTS,
) -> None:
    """Make a project."""
    _change(
        common,
        _PROJECT_COLUMNS,
        "POST",
        "projects",
        name=name,
        store_bodies=store_bodies,
        store_conversations=store_conversations,
        zero_retention=zero_retention,
        **options.fields(),
    )


@projects.command(name="update")
def update_project(
    project: str,
    *,
    name: str | None = None,
    store_bodies: StoreBodies = None,
    store_conversations: StoreConversations = None,
    zero_retention: ZeroRetention = None,
    options: BudgetOptions = _NO_BUDGET,
    common: Common = DEFAULTS,
) -> None:
    """Change a project, given its id or name."""
    fields = {
        "name": name,
        "store_bodies": store_bodies,
        "store_conversations": store_conversations,
        "zero_retention": zero_retention,
        **options.fields(),
    }
    _change(common, _PROJECT_COLUMNS, "PATCH", "projects", project, **fields)


@projects.command(name="archive")
def archive_project(project: str, *, common: Common = DEFAULTS) -> None:
    """Archive a project and revoke its keys."""
    _change(common, _PROJECT_COLUMNS, "DELETE", "projects", project)


@budgets.default
@budgets.command(name="list")
def list_budgets(*, common: Common = DEFAULTS) -> None:
    """List budgets, with what is spent."""
    _list(common, _BUDGET_COLUMNS, "budgets")


@budgets.command(name="create")
def create_budget(
    dollars: float,
    scope: Literal["gateway", "project", "key", "customer"] = "gateway",
    subject: Annotated[str, Parameter(help="The project, key or customer.")] = "",
    *,
    period: Period = "lifetime",
    soft: Annotated[Flag, Parameter(help="Only alert; never refuse.")] = False,
    webhook_url: str | None = None,
    common: Common = DEFAULTS,
) -> None:
    """Add a budget."""
    fields = {"limit_usd": dollars, "period": period, "hard": not soft, "webhook_url": webhook_url}
    _change(common, _BUDGET_COLUMNS, "POST", "budgets", scope=scope, subject=subject, **fields)


@budgets.command(name="delete")
def delete_budget(id: str, *, common: Common = DEFAULTS) -> None:
    """Remove a budget."""
    _change(common, _BUDGET_COLUMNS, "DELETE", "budgets", id)
