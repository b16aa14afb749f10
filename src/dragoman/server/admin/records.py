"""Endpoints for keys, projects, customers and budgets."""

from functools import partial

from msgspec.structs import asdict

from dragoman.accounts import forms
from dragoman.accounts.administration import Administration
from dragoman.accounts.records import Budget, Scope
from dragoman.server.admin.endpoints import Endpoint
from dragoman.server.admin.views import (
    BudgetView,
    CustomerView,
    KeyView,
    NewKeyView,
    Page,
    Paging,
    ProjectView,
    budget_view,
    customer_view,
    key_view,
    page_of,
    project_view,
)


class KeyQuery(Paging, kw_only=True):
    project: str | None = None


class BudgetQuery(Paging, kw_only=True):
    scope: Scope | None = None
    subject: str | None = None


async def create_key(admin: Administration, form: forms.NewKey) -> NewKeyView:
    """Make a key. Only this reply shows its secret."""
    key, secret = await admin.create_key(form)
    return NewKeyView(**asdict(key_view(admin.directory, key)), key=secret)


async def list_keys(admin: Administration, query: KeyQuery) -> Page[KeyView]:
    """List keys, oldest first."""
    project = query.project and admin.project(query.project).id
    keys = (key for key in admin.directory.keys.values() if project in (None, key.project))
    return page_of(keys, query, partial(key_view, admin.directory))


async def get_key(admin: Administration, id: str) -> KeyView:
    """Show a key."""
    return key_view(admin.directory, admin.key(id))


async def update_key(admin: Administration, id: str, form: forms.KeyChange) -> KeyView:
    """Change a key. It takes effect at once."""
    return key_view(admin.directory, await admin.change_key(id, form))


async def revoke_key(admin: Administration, id: str) -> KeyView:
    """Revoke a key for good. Its usage stays."""
    return key_view(admin.directory, await admin.revoke_key(id))


async def create_project(admin: Administration, form: forms.NewProject) -> ProjectView:
    """Make a project."""
    return project_view(admin.directory, await admin.create_project(form))


async def list_projects(admin: Administration, query: Paging) -> Page[ProjectView]:
    """List projects, oldest first."""
    return page_of(admin.directory.projects.values(), query, partial(project_view, admin.directory))


async def get_project(admin: Administration, id: str) -> ProjectView:
    """Show a project, by its id or name."""
    return project_view(admin.directory, admin.project(id))


async def update_project(admin: Administration, id: str, form: forms.ProjectChange) -> ProjectView:
    """Change a project. It takes effect at once."""
    return project_view(admin.directory, await admin.change_project(id, form))


async def archive_project(admin: Administration, id: str) -> ProjectView:
    """Archive a project and revoke its keys. Its usage stays."""
    return project_view(admin.directory, await admin.archive_project(id))


async def create_customer(admin: Administration, form: forms.NewCustomer) -> CustomerView:
    """Register an end customer."""
    return customer_view(admin.directory, await admin.create_customer(form))


async def list_customers(admin: Administration, query: Paging) -> Page[CustomerView]:
    """List registered customers, oldest first."""
    customers = (each for each in admin.directory.customers.values() if each.deleted_at is None)
    return page_of(customers, query, partial(customer_view, admin.directory))


async def get_customer(admin: Administration, id: str) -> CustomerView:
    """Show a customer."""
    return customer_view(admin.directory, admin.customer(id))


async def update_customer(admin: Administration, id: str, form: forms.CustomerChange) -> CustomerView:
    """Change a customer. It takes effect at once."""
    return customer_view(admin.directory, await admin.change_customer(id, form))


async def delete_customer(admin: Administration, id: str) -> CustomerView:
    """Delete a customer. Calls that name it are refused from then on."""
    return customer_view(admin.directory, await admin.delete_customer(id))


def _budget_view(admin: Administration, budget: Budget) -> BudgetView:
    return budget_view(admin.directory.purses[budget.id])


async def create_budget(admin: Administration, form: forms.NewBudget) -> BudgetView:
    """Add a budget. What was already spent in its period counts."""
    return _budget_view(admin, await admin.create_budget(form))


async def list_budgets(admin: Administration, query: BudgetQuery) -> Page[BudgetView]:
    """List budgets, oldest first."""
    budgets = (
        budget
        for purse in admin.directory.purses.values()
        if query.scope in (None, (budget := purse.budget).scope) and query.subject in (None, budget.subject)
    )
    return page_of(budgets, query, partial(_budget_view, admin))


async def get_budget(admin: Administration, id: str) -> BudgetView:
    """Show a budget, with what is spent and held."""
    return _budget_view(admin, admin.budget(id))


async def update_budget(admin: Administration, id: str, form: forms.BudgetChange) -> BudgetView:
    """Change a budget. It takes effect at once."""
    return _budget_view(admin, await admin.change_budget(id, form))


async def delete_budget(admin: Administration, id: str) -> BudgetView:
    """Remove a budget."""
    view = _budget_view(admin, admin.budget(id))
    await admin.delete_budget(id)
    return view


ENDPOINTS = (
    Endpoint("POST", "/keys", create_key),
    Endpoint("GET", "/keys", list_keys),
    Endpoint("GET", "/keys/{id+}", get_key),
    Endpoint("PATCH", "/keys/{id+}", update_key),
    Endpoint("DELETE", "/keys/{id+}", revoke_key),
    Endpoint("POST", "/projects", create_project),
    Endpoint("GET", "/projects", list_projects),
    Endpoint("GET", "/projects/{id+}", get_project),
    Endpoint("PATCH", "/projects/{id+}", update_project),
    Endpoint("DELETE", "/projects/{id+}", archive_project),
    Endpoint("POST", "/customers", create_customer),
    Endpoint("GET", "/customers", list_customers),
    Endpoint("GET", "/customers/{id+}", get_customer),
    Endpoint("PATCH", "/customers/{id+}", update_customer),
    Endpoint("DELETE", "/customers/{id+}", delete_customer),
    Endpoint("POST", "/budgets", create_budget),
    Endpoint("GET", "/budgets", list_budgets),
    Endpoint("GET", "/budgets/{id+}", get_budget),
    Endpoint("PATCH", "/budgets/{id+}", update_budget),
    Endpoint("DELETE", "/budgets/{id+}", delete_budget),
)
