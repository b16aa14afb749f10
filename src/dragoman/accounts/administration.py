"""The admin's operations on keys, projects, customers and budgets."""

import secrets
import time
import uuid
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from dragoman.accounts import forms
from dragoman.accounts.periods import END_OF_TIME
from dragoman.accounts.records import (
    ADMIN,
    Budget,
    Customer,
    Key,
    Policy,
    Project,
    Record,
    Scope,
    digest,
    new_secret,
)
from dragoman.accounts.registry import Action, Registry
from dragoman.accounts.tab import check_label, check_tags
from dragoman.core.calls import NANOS_PER_USD
from dragoman.core.errors import Fault, GatewayError, invalid

R = TypeVar("R", bound=Record)

_SHOWN_PREFIX = 7


def _identity(kind: str) -> dict[str, Any]:
    return {"id": f"{kind}-{secrets.token_hex(8)}", "created_at": time.time()}  # Merge's SDK refuses `_`.


def _found(record: R | None, kind: str) -> R:
    if record is None:  # What was asked for is not repeated: people paste secrets where ids belong.
        raise GatewayError(Fault.NOT_FOUND, f"There is no such {kind}")
    return record


def _own_fields(form: forms.Form) -> dict[str, Any]:
    return {name: value for name, value in form.given().items() if not name.startswith("budget_")}


class Administration:
    """Call its changes under the registry's lock."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.directory = registry.directory

    def key(self, key_id: str) -> Key:
        return _found(self.directory.keys.get(key_id), "key")

    def project(self, id_or_name: str) -> Project:
        return _found(self.directory.find_project(id_or_name), "project")

    def customer(self, customer_id: str) -> Customer:
        customer = self.directory.customers.get(customer_id)
        return _found(customer if customer and customer.deleted_at is None else None, "customer")

    def budget(self, budget_id: str) -> Budget:
        purse = self.directory.purses.get(budget_id)
        return _found(purse.budget if purse else None, "budget")

    async def create_key(self, form: forms.NewKey) -> tuple[Key, str]:
        """Returns the secret too. It is kept nowhere."""
        secret, identity = new_secret(), _identity("key")
        if form.project:
            project, also = self._open_project(form.project), []
        else:
            taken = self.directory.find_project(form.name)
            project = Project(
                **_identity("proj"), name=f"{form.name} ({identity['id']})" if taken else form.name
            )
            also = [project]
        fields: dict[str, Any] = self._key_fields(form) | {"project": project.id}
        key = Key(**identity, digest=digest(secret), prefix=secret[:_SHOWN_PREFIX], **fields)
        return await self._save("key", "create", key, form, also), secret

    async def change_key(self, key_id: str, form: forms.KeyChange) -> Key:
        return await self._save("key", "update", replace(self.key(key_id), **self._key_fields(form)), form)

    async def revoke_key(self, key_id: str) -> Key:
        key = self.key(key_id)
        return (
            key if key.revoked_at else await self._save("key", "revoke", replace(key, revoked_at=time.time()))
        )

    def _key_fields(self, form: forms.KeyChange) -> dict[str, Any]:
        fields = _own_fields(form)
        check_tags(fields.get("tags", {}))
        if form.expires_at:
            fields["expires_at"] = min(max(form.expires_at.timestamp(), 0), END_OF_TIME)
        return fields

    async def create_project(self, form: forms.NewProject) -> Project:
        return await self._save_project("create", Project(**_identity("proj"), **_own_fields(form)), form)

    async def change_project(self, name: str, form: forms.ProjectChange) -> Project:
        return await self._save_project(
            "update", replace(self._open_project(name), **_own_fields(form)), form
        )

    async def archive_project(self, name: str) -> Project:
        """Revokes its keys. Its totals and log stay."""
        project, now = self._open_project(name), time.time()
        if project.id == ADMIN:
            raise invalid("project", "the admin's own project cannot be archived")
        keys = [
            key for key in self.directory.keys.values() if key.project == project.id and not key.revoked_at
        ]
        revoked = [replace(key, revoked_at=now) for key in keys]
        return await self._save("project", "archive", replace(project, archived_at=now), also=revoked)

    def _open_project(self, id_or_name: str) -> Project:
        project = self.project(id_or_name)
        if project.archived_at:
            raise GatewayError(Fault.CONFLICT, f"The project {project.id} is archived")
        return project

    async def _save_project(self, verb: str, project: Project, form: forms.ProjectChange) -> Project:
        if (other := self.directory.find_project(project.name)) and other.id != project.id:
            raise GatewayError(Fault.CONFLICT, f"name: the project {other.id} has this name", field="name")
        return await self._save("project", verb, project, form)

    async def create_customer(self, form: forms.NewCustomer) -> Customer:
        customer_id = form.id or str(uuid.uuid4())
        for other in self.directory.customers.values():
            if other.deleted_at is None and (
                other.id == customer_id or other.origin_id == (form.origin_id or "")
            ):
                raise GatewayError(Fault.CONFLICT, f"The customer {other.id} has this id or origin_id")
        fields: dict[str, Any] = {"name": customer_id} | self._customer_fields(form) | {"id": customer_id}
        return await self._save("customer", "create", Customer(created_at=time.time(), **fields), form)

    async def change_customer(self, customer_id: str, form: forms.CustomerChange) -> Customer:
        changed = replace(self.customer(customer_id), **self._customer_fields(form))
        return await self._save("customer", "update", changed, form)

    async def delete_customer(self, customer_id: str) -> Customer:
        """The record stays, so that calls which name the customer are refused."""
        deleted = replace(self.customer(customer_id), active=False, deleted_at=time.time())
        return await self._save("customer", "delete", deleted)

    def _customer_fields(self, form: forms.CustomerChange) -> dict[str, Any]:
        return _own_fields(form) | ({"project": self.project(form.project).id} if form.project else {})

    def _subject(self, scope: Scope, subject: str) -> str:
        if (scope == "gateway") == bool(subject):
            raise invalid("subject", "every scope but the gateway has one")
        if scope == "project":
            return self.project(subject).id
        return (
            self.key(subject).id if scope == "key" and subject != ADMIN else check_label(subject, "subject")
        )

    def policy(self, policy_id: str) -> Policy:
        policy = self.directory.policies.get(policy_id)
        return _found(policy if policy and not policy.has_lapsed() else None, "policy")

    async def create_policy(self, form: forms.NewPolicy, draft_until: float | None = None) -> Policy:
        fields: dict[str, Any] = form.given() | {
            "subject": self._subject(form.scope, form.subject),
            "draft_until": draft_until,
        }
        return await self._save_policy("create", Policy(**_identity("pol"), **fields), form)

    async def change_policy(self, policy_id: str, form: forms.PolicyChange) -> Policy:
        """A draft that is changed is a draft no more."""
        return await self._save_policy(
            "update", replace(self.policy(policy_id), **form.given(), draft_until=None), form
        )

    async def delete_policy(self, policy_id: str) -> Policy:
        policy = self.policy(policy_id)
        await self._registry.save(Action("policy.delete", policy.id), [], [policy])
        return policy

    async def _save_policy(self, verb: str, policy: Policy, form: forms.PolicyChange) -> Policy:
        others = [
            each
            for each in self.directory.policies_by_subject.get((policy.scope, policy.subject), ())
            if each.id != policy.id
        ]
        if not policy.draft_until and any(
            each.name == policy.name and not each.draft_until for each in others
        ):
            raise GatewayError(
                Fault.CONFLICT, "name: another policy of this scope has this name", field="name"
            )
        displaced = [
            replace(each, is_default=False) for each in others if each.is_default and policy.is_default
        ]
        lapsed = [each for each in others if each.has_lapsed()]
        await self._registry.save(
            Action(f"policy.{verb}", policy.id, form.given()), [*displaced, policy], lapsed
        )
        return policy

    async def create_budget(self, form: forms.NewBudget) -> Budget:
        subject = self._subject(form.scope, form.subject)
        budget = Budget(**_identity("bud"), scope=form.scope, subject=subject, amount=0)
        return await self._save_budget("create", _changed(budget, form), form)

    async def change_budget(self, budget_id: str, form: forms.BudgetChange) -> Budget:
        return await self._save_budget("update", _changed(self.budget(budget_id), form), form)

    async def delete_budget(self, budget_id: str) -> Budget:
        budget = self.budget(budget_id)
        details = {"scope": budget.scope, "subject": budget.subject}
        await self._registry.save(Action("budget.delete", budget.id, details), [], [budget])
        return budget

    async def _save_budget(self, verb: str, budget: Budget, form: forms.BudgetChange) -> Budget:
        details = form.given() | ({"webhook_url": "[redacted]"} if form.webhook_url else {})
        await self._registry.save(Action(f"budget.{verb}", budget.id, details), [budget])
        return budget

    async def _save(
        self,
        scope: Scope,
        verb: str,
        record: R,
        form: forms.Budgeted | None = None,
        also: Sequence[Record] = (),
    ) -> R:
        saved, removed = self._first_budget(scope, record.id, form) if form else ([], [])
        action = Action(f"{scope}.{verb}", record.id, form.given() if form else {})
        await self._registry.save(action, [*also, record, *saved], removed)
        return record

    def _first_budget(
        self, scope: Scope, subject: str, form: forms.Budgeted
    ) -> tuple[list[Budget], list[Budget]]:
        """The budgets to save, and those to remove."""
        budgets = [purse.budget for purse in self.directory.purses_of(scope, subject)]
        first = sorted(budgets, key=lambda budget: budget.created_at)[:1]
        if form.budget_usd is None:
            return [], first
        change = forms.BudgetChange(
            limit_usd=form.budget_usd, period=form.budget_period, hard=form.budget_hard
        )
        if not change.given():
            return [], []
        if not first and form.budget_usd is UNSET:
            raise invalid("budget_usd", "there is no budget yet, so this field is required")
        budget = first[0] if first else Budget(**_identity("bud"), scope=scope, subject=subject, amount=0)
        return [_changed(budget, change)], []


def _changed(budget: Budget, form: forms.BudgetChange) -> Budget:
    fields = {
        name: value for name, value in form.given().items() if name not in ("scope", "subject", "limit_usd")
    }
    if form.limit_usd is not UNSET:
        amount = int(Decimal(str(form.limit_usd)) * NANOS_PER_USD)
        if amount != budget.amount:  # Its thresholds are other sums now.
            fields |= {"amount": amount, "alerts_sent": {}}
    return replace(budget, **fields)
