"""Every record, in memory, so that no call waits for the database."""

import time
from collections import defaultdict
from typing import TYPE_CHECKING

from dragoman.accounts.limits import Limiter
from dragoman.accounts.purses import Purse
from dragoman.accounts.records import ADMIN, Budget, Customer, Key, Policy, Project, Record, digest
from dragoman.core.errors import Fault, GatewayError

if TYPE_CHECKING:
    from dragoman.accounts.leases import Leases

_GATEWAY = ("gateway", "")


class Directory:
    def __init__(self, admin_digest: str = "") -> None:
        self.admin = Key(id=ADMIN, created_at=0, name=ADMIN, digest=admin_digest, prefix="", project=ADMIN)
        self.projects = {ADMIN: Project(id=ADMIN, created_at=0, name=ADMIN)}
        self.keys: dict[str, Key] = {}
        self.customers: dict[str, Customer] = {}
        self.policies: dict[str, Policy] = {}
        self.policies_by_subject: dict[tuple[str, str], list[Policy]] = {}
        self.purses: dict[str, Purse] = {}
        self.limiters: defaultdict[str, Limiter] = defaultdict(Limiter)
        self.leases: Leases | None = None  # Only where workers share the database.
        self._by_digest = {self.admin.digest: self.admin}
        self._by_subject: dict[tuple[str, str], tuple[Purse, ...]] = {}
        self._project_ids = {ADMIN: ADMIN}

    def put(self, record: Record) -> None:
        if isinstance(record, Key):
            self.keys[record.id] = self._by_digest[record.digest] = record
        elif isinstance(record, Project):
            if earlier := self.projects.get(record.id):
                self._project_ids.pop(earlier.name, None)
            self.projects[record.id] = record
            if record.archived_at is None:
                self._project_ids[record.name] = record.id
        elif isinstance(record, Customer):
            self.customers[record.id] = record
        elif isinstance(record, Policy):
            self.remove_policy(record)
            self.policies[record.id] = record
            self.policies_by_subject.setdefault((record.scope, record.subject), []).append(record)
        elif isinstance(record, Budget):
            purse = self.purses[record.id]
            purse.refused = purse.refused and record.amount == purse.budget.amount
            purse.budget = record

    def remove_policy(self, policy: Policy) -> None:
        if earlier := self.policies.pop(policy.id, None):
            self.policies_by_subject[earlier.scope, earlier.subject].remove(earlier)

    def attach(self, purse: Purse) -> None:
        subject = purse.budget.scope, purse.budget.subject
        self._by_subject[subject] = (*self._by_subject.get(subject, ()), purse)

    def detach(self, purse: Purse) -> None:
        subject = purse.budget.scope, purse.budget.subject
        self._by_subject[subject] = tuple(each for each in self._by_subject[subject] if each is not purse)

    def purses_of(self, scope: str, subject: str) -> tuple[Purse, ...]:
        return self._by_subject.get((scope, subject), ())

    def purses_over(self, key: str, project: str, customer: str | None) -> tuple[Purse, ...]:
        find = self._by_subject.get
        purses = find(("key", key), ()) + find(("project", project), ()) + find(_GATEWAY, ())
        return purses + find(("customer", customer), ()) if customer else purses

    def find_project(self, id_or_name: str) -> Project | None:
        return self.projects.get(id_or_name) or self.projects.get(self._project_ids.get(id_or_name, ""))

    def authenticate(self, secret: str | None) -> Key:
        if not secret:
            raise GatewayError(
                Fault.NO_KEY, "No API key was sent. Send a Dragoman key as `Authorization: Bearer KEY`."
            )
        key = self._by_digest.get(digest(secret))
        if key is None:
            raise GatewayError(
                Fault.UNAUTHENTICATED, "API key not valid. Please pass a key that this gateway made."
            )
        check_usable(key)
        return key


def check_usable(key: Key) -> None:
    if key.revoked_at is not None:
        raise GatewayError(Fault.UNAUTHENTICATED, "API key not valid. It has been revoked.")
    if key.expires_at is not None and key.expires_at <= time.time():
        raise GatewayError(Fault.UNAUTHENTICATED, "API key expired. Please ask for a new one.")
