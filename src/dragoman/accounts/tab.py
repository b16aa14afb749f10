"""One call's account: who is calling, what they may do, and what is held for them meanwhile."""

import time
from copy import copy
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dragoman.accounts.directory import Directory, check_usable
from dragoman.accounts.limits import Limiter, Metric
from dragoman.accounts.purses import ASSUMED_OUTPUT_LIMIT, SAFE_OUTPUT_CAP, Demand, Holds, Purse, hold
from dragoman.accounts.records import ADMIN, Key, Policy
from dragoman.catalog.prices import Price
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.core.requests import Attribution
from dragoman.store.database import StoreError

if TYPE_CHECKING:
    from dragoman.accounts.leases import Leases, Want
    from dragoman.accounts.shares import BudgetShare

MAX_LABEL = 128
MAX_TAGS = 32

_CAPS_WHILE_CUT_OFF = (SAFE_OUTPUT_CAP, 4096, 2048, 1024)  # A shorter answer is worse than a retry.
_COUNTED_BY_CALL: tuple[Metric, ...] = ("requests_per_minute", "max_concurrent")


class Tab:
    """`admit` once; `reserve` and `settle` for each attempt; `release` at the end, whatever happened."""

    __slots__ = (
        "_directory",
        "_holds",
        "_limiter",
        "_tokens",
        "_unrecorded",
        "call",
        "customer",
        "exempt",
        "key",
        "project",
        "tags",
    )

    def __init__(self, directory: Directory, key: Key, call: Call) -> None:
        self._directory = directory
        self._limiter: Limiter | None = None
        self._holds: Holds | None = None
        self._tokens: tuple[int, float] | None = None
        self._unrecorded: tuple[tuple[BudgetShare, int], ...] = ()
        self.call = call
        self.key = key
        self.project = key.project
        self.customer = key.customer
        self.tags = key.tags
        # A call that the gateway makes for itself. Budgets bind it, but the key's other limits do not.
        self.exempt = False

    def sibling(self, operation: str) -> "Tab":
        """For a further call on the same account, which gets a log entry of its own."""
        other = Tab(self._directory, self.key, Call(self.call.dialect))
        other.project, other.customer, other.tags, other.exempt = self.project, self.customer, self.tags, True
        other.call.operation = operation
        return other

    @property
    def is_admin(self) -> bool:
        return self.key.id == ADMIN

    @property
    def purses(self) -> tuple[Purse, ...]:
        return self._directory.purses_over(self.key.id, self.project, self.customer)

    @property
    def held(self) -> int:
        """The most that the attempt can cost: a budget too small for its bound has capped it."""
        return min((amount for _, amount in self._holds or ()), default=0)

    @property
    def stores_bodies(self) -> bool:
        project = self._directory.projects[self.project]
        return project.store_bodies and not project.zero_retention

    @property
    def stores_conversations(self) -> bool:
        project = self._directory.projects[self.project]
        return project.store_conversations and not project.zero_retention

    @property
    def zero_retention(self) -> bool:
        return self._directory.projects[self.project].zero_retention

    @property
    def policies(self) -> list[Policy]:
        """Those that cover this call, the nearest scope first."""
        if not self._directory.policies:
            return []
        find = self._directory.policies_by_subject.get
        subjects = (
            ("key", self.key.id),
            ("customer", self.customer or ""),
            ("project", self.project),
            ("gateway", ""),
        )
        return [policy for subject in subjects for policy in find(subject, ())]

    def twin(self) -> "Tab":
        """For an attempt that runs beside another of the same call. `absorb` it when either has ended."""
        other = self.sibling(self.call.operation)
        other.call = copy(self.call)
        other.call.usage = other.call.cost = None
        other.call.saved = 0
        return other

    def absorb(self, twin: "Tab", won: bool) -> None:
        call, other = self.call, twin.call
        self._unrecorded, twin._unrecorded = self._unrecorded + twin._unrecorded, ()
        if other.usage:
            call.usage = call.usage + other.usage if call.usage else other.usage
        call.saved += other.saved
        if other.cost is not None:
            call.cost = (call.cost or 0) + other.cost
        call.estimated, call.unpriced = call.estimated or other.estimated, call.unpriced or other.unpriced
        if won:
            self._holds = twin._holds
            for name in (
                "model",
                "provider",
                "losses",
                "reply_losses",
                "output_cap",
                "first_output_ms",
                "error",
            ):
                setattr(call, name, getattr(other, name))

    def may_use(self, model: str) -> bool:
        allowed = self.key.models
        return allowed is None or self.exempt or any(fnmatchcase(model, pattern) for pattern in allowed)

    def attribute(self, wanted: Attribution) -> None:
        if wanted.project:
            project = self._directory.find_project(wanted.project)
            if not self.is_admin and (project is None or project.id != self.key.project):
                raise _forbidden("project_id: this key belongs to another project")
            if project is None or project.archived_at:
                raise GatewayError(
                    Fault.NOT_FOUND, "project_id: there is no such project", field="project_id"
                )
            self.project = project.id
        if wanted.customer:
            if self.key.customer not in (None, wanted.customer):
                raise _forbidden("customer: this key belongs to another customer")
            self.customer = check_label(wanted.customer, "customer")
        if wanted.tags:
            # The key's own tags win, or its holder could move their spend onto someone else's report.
            self.tags = check_tags({**self.tags, **dict(wanted.tags), **self.key.tags})

    async def admit(self, user: str | None = None) -> None:
        """`user` is the client's own name for its end user, which stands in for a customer."""
        # The key may have changed while a slow body was arriving.
        key = self.key = self._directory.keys.get(self.key.id, self.key)
        check_usable(key)
        if user and self.customer is None and len(user) <= MAX_LABEL and user.isprintable():
            self.customer = user
        if self.customer and (customer := self._directory.customers.get(self.customer)):
            if not customer.active:
                raise _forbidden("customer: this customer is switched off")
            if customer.project not in (None, self.project) and not self.is_admin:
                raise _forbidden("customer: this customer belongs to another project")
        if self._limiter is None and not self.exempt:
            if (leases := self._directory.leases) and (key.requests_per_minute or key.max_concurrent):
                limits = [leases.of_limit(key, metric) for metric in _COUNTED_BY_CALL if getattr(key, metric)]
                await leases.cover([(share, 1, 1) for share in limits])
            limiter = self._directory.limiters[key.id]
            limiter.enter(key, time.monotonic())
            self._limiter = limiter

    async def reserve(self, price: Price | None, demand: Demand) -> int | None:
        """`price` has the model's highest rates. Returns a cap on each answer's tokens, if one is needed."""
        hard, bound = [purse for purse in self.purses if purse.budget.hard], None
        if hard:
            most_output = demand.most_output or ASSUMED_OUTPUT_LIMIT
            bound = demand.cost(price, demand.most_prompt, most_output) if price else None
            if bound is None:
                problem = f"{hard[0].title} is hard, and {self.call.model} has no known price"
                raise GatewayError(Fault.FORBIDDEN, f"{problem}; set one in the config", code="price_unknown")
        cut = None
        if (leases := self._directory.leases) and (bound or self.key.tokens_per_minute):
            try:
                await leases.cover(self._wants(leases, hard, price, demand, bound))
            except StoreError:
                if not (price and bound and (fitting := self._cut_to_lease(leases, hard, price, demand))):
                    raise
                cut, bound = fitting
                demand = replace(demand, most_output=cut)
        if (limit := self.key.tokens_per_minute) and self._limiter:
            now = time.monotonic()
            self._limiter.take_tokens(demand.prompt, limit, now)
            self._tokens = demand.prompt, now
        if not (price and bound):
            return None
        self._holds, cap = hold(hard, price, demand, bound, time.time())
        return cap or cut

    def _cut_to_lease(
        self, leases: "Leases", hard: list[Purse], price: Price, demand: Demand
    ) -> tuple[int, int] | None:
        """While the database is down: a cap on the answer that this worker's leases cover, and its bound."""
        for cap in _CAPS_WHILE_CUT_OFF:
            if demand.least_output <= cap < (demand.most_output or ASSUMED_OUTPUT_LIMIT):
                bound = demand.cost(price, demand.most_prompt, cap)
                if bound and leases.has(self._wants(leases, hard, price, demand, bound)):
                    return cap, bound
        return None

    def _wants(
        self, leases: "Leases", hard: list[Purse], price: Price | None, demand: Demand, bound: int | None
    ) -> "list[Want]":
        wants: list[Want] = []
        if price and bound:
            least = max(demand.cost(price, demand.prompt, demand.least_output) or 0, 1)
            wants += [(leases.of_budget(purse), bound, least) for purse in hard]
        if self.key.tokens_per_minute and self._limiter:
            wants.append((leases.of_limit(self.key, "tokens_per_minute"), demand.prompt, demand.prompt))
        return wants

    def hold_again(self, amount: int) -> None:
        """For a call that was admitted before a restart, and so cannot be refused now."""
        self._holds = [(purse, amount) for purse in self.purses if purse.budget.hard]
        for purse, _ in self._holds:
            purse.held += amount
            if leases := self._directory.leases:
                leases.of_budget(purse)  # Its next renewal tells the other workers.

    def settle(self, cost: int | None, tokens: int) -> None:
        if self._holds:
            for purse, amount in self._holds:
                purse.held -= amount
            self._holds = None
        if self._tokens and self._limiter:
            self._limiter.tokens.take_back(*self._tokens)
            self._limiter.tokens.add(tokens, time.monotonic())
            self._tokens = None
        if cost:
            now = time.time()
            for purse in self.purses:
                purse.charge(cost, now)
                if leases := self._directory.leases:
                    share = leases.of_budget(purse)
                    share.unfolded += cost
                    share.unrecorded += cost
                    self._unrecorded += ((share, cost),)

    def release(self) -> None:
        """Nothing may await between this and the call's entry in the ledger."""
        if self._unrecorded:
            for share, cost in self._unrecorded:
                share.unrecorded -= cost
            self._unrecorded = ()
        if self._holds or self._tokens:
            self.settle(None, 0)
        if self._limiter:
            self._limiter.in_flight -= 1
            self._limiter = None

    def leave(self) -> None:
        """The call goes on in the background: it keeps its holds, but not its place among the key's calls."""
        holds, self._holds = self._holds, None
        self.release()
        self._holds = holds


def _forbidden(message: str) -> GatewayError:
    return GatewayError(Fault.FORBIDDEN, message, field=message.partition(":")[0])


def check_label(text: str, field: str) -> str:
    if len(text) > MAX_LABEL or not text.isprintable():
        raise invalid(field, f"expected at most {MAX_LABEL} characters, all printable")
    return text


def check_tags(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > MAX_TAGS:
        raise invalid("tags", f"at most {MAX_TAGS} are allowed")
    for name, value in tags.items():
        if not check_label(name, "tags") or "=" in name:
            raise invalid("tags", "a tag needs a name, with no `=` in it")
        check_label(value, "tags")
    return tags
