"""Keys, projects and budgets. Changes go through the admin API's own checks, and into its audit trail."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from aiohttp import web
from msgspec import Struct

from dragoman.accounts import forms
from dragoman.core.errors import GatewayError
from dragoman.server.admin import records as api
from dragoman.server.admin.endpoints import change, convert
from dragoman.server.admin.reports import AuditQuery, list_audit
from dragoman.server.admin.views import NewKeyView, budget_view, key_view, project_view
from dragoman.server.console import fields
from dragoman.server.console.fields import Field
from dragoman.server.console.visit import Visit, page
from dragoman.server.routes import Route

Handler = Callable[..., Awaitable[Any]]


class Kind(Struct, frozen=True):
    name: str
    fields: Sequence[Field]
    new_fields: Callable[[Visit], Sequence[Field]]
    new_form: type
    change_form: type
    create: Handler
    get: Handler
    update: Handler
    remove: Handler


def _open_projects(visit: Visit) -> list[tuple[str, str]]:
    return [(each.id, each.name) for each in visit.books.directory.projects.values() if not each.archived_at]


def _new_key_fields(visit: Visit) -> Sequence[Field]:
    options = [("", "A new one, for this key"), *_open_projects(visit)]
    project = Field("project", "Project", "choice", "Its keys share files and caches.", options)
    name, customer, *others = fields.KEY
    return name, project, *fields.FIRST_BUDGET, *others, customer


def _new_budget_fields(visit: Visit) -> Sequence[Field]:
    keys = visit.books.directory.keys.values()
    options = [
        ("gateway:", "The whole gateway"),
        *((f"project:{id}", f"Project: {name}") for id, name in _open_projects(visit)),
        *((f"key:{key.id}", f"Key: {key.name}") for key in keys if not key.revoked_at),
        ("customer:", "A customer"),
    ]
    customer = Field("customer", "Customer", "text", "Only for a customer's budget: what calls name it by.")
    return Field("covers", "Covers", "choice", options=options), customer, *fields.BUDGET


_KINDS = (
    Kind(
        "key",
        fields.KEY,
        _new_key_fields,
        forms.NewKey,
        forms.KeyChange,
        api.create_key,
        api.get_key,
        api.update_key,
        api.revoke_key,
    ),
    Kind(
        "project",
        fields.PROJECT,
        lambda _: (*fields.PROJECT, *fields.FIRST_BUDGET),
        forms.NewProject,
        forms.ProjectChange,
        api.create_project,
        api.get_project,
        api.update_project,
        api.archive_project,
    ),
    Kind(
        "budget",
        fields.BUDGET,
        _new_budget_fields,
        forms.NewBudget,
        forms.BudgetChange,
        api.create_budget,
        api.get_budget,
        api.update_budget,
        api.delete_budget,
    ),
)


def _in_api_terms(values: dict[str, Any]) -> dict[str, Any]:
    if "covers" in values:
        values["scope"], _, subject = values.pop("covers").partition(":")
        values["subject"] = values.pop("customer", "") if values["scope"] == "customer" else subject
    if values.pop("no_webhook", False):
        values["webhook_url"] = None
    if "budget_usd" not in values:
        values.pop("budget_period", None)
    return values


async def _edit(kind: Kind, visit: Visit) -> web.Response:
    """Shows the form of a new or an existing record, and takes it back."""
    record_id = visit.exchange.path_values.get("id")
    record = await kind.get(visit.admin, record_id) if record_id else None
    shown = kind.fields if record else kind.new_fields(visit)
    if getattr(record, "has_webhook", False):
        shown = (*shown, fields.NO_WEBHOOK)
    texts = {field.name: field.text(getattr(record, field.name, field.default)) for field in shown}
    if visit.exchange.http.method == "GET":
        texts["covers"] = visit.query.get("covers", "")
        return visit.page("record", kind=kind.name, record=record, fields=shown, texts=texts, error=None)
    typed = {name: visit.form.get(name, "").replace("\r\n", "\n") for name in texts}
    values = {field.name: field.value(typed[field.name]) for field in shown}
    try:
        if record:
            changed = {name: value for name, value in values.items() if typed[name] != texts[name]}
            form = convert(_in_api_terms(changed), kind.change_form, strict=False)
            work = partial(kind.update, visit.admin, record.id, form)
        else:
            given = {name: value for name, value in values.items() if value is not None}
            work = partial(
                kind.create, visit.admin, convert(_in_api_terms(given), kind.new_form, strict=False)
            )
        saved = await change(visit.books.registry, work)
    except GatewayError as error:
        return visit.page(
            "record", error.status, kind=kind.name, record=record, fields=shown, texts=typed, error=error
        )
    if isinstance(saved, NewKeyView):  # A redirect would have to carry the secret.
        return visit.page("new_key", key=saved)
    return visit.redirect(visit.link(f"{kind.name}s", done="saved"))


async def _remove(kind: Kind, visit: Visit) -> web.Response:
    await change(visit.books.registry, partial(kind.remove, visit.admin, visit.exchange.path_values["id"]))
    return visit.redirect(visit.link(f"{kind.name}s", done=kind.name))


async def _keys(visit: Visit) -> web.Response:
    await visit.books.catch_up()
    directory = visit.books.directory
    keys = sorted(directory.keys.values(), key=lambda key: (bool(key.revoked_at), -key.created_at))
    found = visit.paged(
        keys, lambda key: f"{key.name} {key.id} {key.prefix} {visit.name('project', key.project)}"
    )
    return visit.page("keys", **found, view=partial(key_view, directory))


async def _projects(visit: Visit) -> web.Response:
    await visit.books.catch_up()
    directory = visit.books.directory
    projects = sorted(
        directory.projects.values(), key=lambda each: (bool(each.archived_at), -each.created_at)
    )
    found = visit.paged(projects, lambda project: f"{project.name} {project.id}")
    owners = [key.project for key in directory.keys.values() if not key.revoked_at]
    return visit.page("projects", **found, view=partial(project_view, directory), owners=owners)


async def _budgets(visit: Visit) -> web.Response:
    await visit.books.catch_up()
    budgets = map(budget_view, visit.books.directory.purses.values())
    found = visit.paged(
        sorted(budgets, key=lambda view: view.created_at, reverse=True),
        lambda view: f"{view.scope} {visit.name(view.scope, view.subject)}",
    )
    return visit.page("budgets", **found)


async def _audit(visit: Visit) -> web.Response:
    return visit.page("audit", found=await list_audit(visit.exchange, visit.parsed(AuditQuery)))


def _routes(kind: Kind) -> list[Route]:
    edit, path = partial(_edit, kind), f"/{kind.name}s"
    editing = [
        page(method, f"{path}/{which}", edit) for which in ("new", "{id}") for method in ("GET", "POST")
    ]
    return [*editing, page("POST", f"{path}/{{id}}/remove", partial(_remove, kind))]


ROUTES = (
    page("GET", "/keys", _keys),
    page("GET", "/projects", _projects),
    page("GET", "/budgets", _budgets),
    page("GET", "/audit", _audit),
    *(route for kind in _KINDS for route in _routes(kind)),
)
