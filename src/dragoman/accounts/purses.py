"""Budgets as they are being spent: an upper bound is held before a call, and its cost settled after."""

from collections.abc import Sequence

from msgspec import Struct

from dragoman.accounts.periods import bounds
from dragoman.accounts.records import Budget
from dragoman.catalog.prices import Price, cost
from dragoman.core.calls import NANOS_PER_USD
from dragoman.core.errors import Fault, GatewayError, Quota
from dragoman.core.usage import Usage

# What is held for a model whose output limit nobody has stated, and the largest cap that it is sent,
# as providers refuse one above their limit.
ASSUMED_OUTPUT_LIMIT = 2**17
SAFE_OUTPUT_CAP = 8192

_CODES = {"key": "api_key_limit_exceeded", "project": "project_budget_exceeded"}


class Demand(Struct, gc=False):
    """What one attempt may use."""

    prompt: int  # Estimated tokens, over all the calls that the attempt makes.
    most_prompt: int
    outputs: int = 0  # How many answers it asks for.
    most_output: int | None = None  # Tokens in each; None if nothing limits them.
    least_output: int = 1  # The lowest cap that the provider takes.
    units: Usage | None = None  # The most that it may use of searches and other things that are not tokens.

    def cost(self, price: Price, prompt: int, output: int) -> int | None:
        usage = Usage(prompt, output * self.outputs)
        return cost(price, usage + self.units if self.units else usage)


class Purse:
    """One budget's state. The event loop runs one call at a time, so a check and its hold are atomic."""

    __slots__ = ("budget", "end", "held", "held_elsewhere", "refused", "spent", "start", "stranded")

    def __init__(self, budget: Budget, now: float) -> None:
        self.budget = budget
        self.start, self.end = bounds(budget.period, now)
        self.spent = 0
        self.held = 0  # It carries over into a new period, since a call is billed when it ends.
        self.refused = False
        self.held_elsewhere = 0
        self.stranded = 0  # Leased to workers that fell silent, and may have spent it.

    @property
    def account(self) -> tuple[str, int, str]:
        return self.budget.scope, self.start, self.budget.subject

    def left(self, now: float) -> int:
        if now >= self.end:
            self.start, self.end = bounds(self.budget.period, now)
            self.spent, self.refused = 0, False
        return self.budget.amount - self.spent - self.stranded

    def charge(self, amount: int, now: float) -> None:
        self.left(now)
        self.spent += amount

    @property
    def title(self) -> str:
        budget = self.budget
        period = "" if budget.period == "lifetime" else f" a {budget.period}"
        return f"The {budget.scope}'s budget of {dollars(budget.amount)}{period}"

    def refusal(self, fault: Fault, problem: str, code: str | None = None) -> GatewayError:
        budget = self.budget
        quota = Quota("spend", f"Budget-{budget.scope}-{budget.period}")
        return GatewayError(fault, f"{self.title} {problem}", code=code, quotas=[quota], final=True)

    def busy(self) -> GatewayError:
        error = self.refusal(Fault.RATE_LIMITED, "is held by calls in progress; try again when they end")
        error.retry_after = 1
        return error


Holds = list[tuple[Purse, int]]


def dollars(nanos: int) -> str:
    return f"${nanos / NANOS_PER_USD:.9f}".rstrip("0").rstrip(".")


def hold(
    purses: Sequence[Purse], price: Price, demand: Demand, bound: int, now: float
) -> tuple[Holds, int | None]:
    """Returns the holds, and the cap on each answer's tokens if the attempt needs one to fit."""
    tight = [purse for purse in purses if bound > purse.left(now) - purse.held]
    cap = _cap_for_last_call(tight, price, demand, now) if tight else None
    holds = [(purse, purse.left(now) if purse in tight else bound) for purse in purses]
    for purse, amount in holds:
        purse.held += amount
    return holds, cap


def _cap_for_last_call(tight: list[Purse], price: Price, demand: Demand, now: float) -> int | None:
    """A call whose bound does not fit may go alone, on its estimated prompt."""
    tightest = min(tight, key=lambda purse: purse.left(now))
    left = tightest.left(now)

    def fits(output: int) -> bool:
        needed = demand.cost(price, demand.prompt, output)
        return left > 0 and needed is not None and needed <= left

    if not fits(demand.least_output):
        tightest.refused = True
        problem = f"has {dollars(left)} left, too little for this request" if left > 0 else "is spent"
        raise tightest.refusal(Fault.BUDGET_SPENT, problem, _CODES.get(tightest.budget.scope))
    for purse in tight:
        if purse.held:
            raise purse.busy()
    if not demand.outputs or (demand.most_output and fits(demand.most_output)):
        return None
    low, high = demand.least_output, demand.most_output or SAFE_OUTPUT_CAP
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(middle) else (low, middle - 1)
    return low
