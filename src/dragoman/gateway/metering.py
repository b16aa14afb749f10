"""What one attempt may use, and what it used and cost."""

from collections.abc import Sequence

from msgspec.structs import replace

from dragoman.accounts.purses import Demand
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.catalog.prices import Price, cost, is_complete, scaled
from dragoman.core.calls import Attempt
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.losses import Losses
from dragoman.core.usage import Charge, Usage
from dragoman.dialects.common.reader import ReplyReader
from dragoman.gateway.blame import attribute, is_lost_copy, is_providers_fault
from dragoman.gateway.estimates import BYTES_PER_TOKEN
from dragoman.resources.copies import Copy
from dragoman.routing.health import Vitals

DOES_NOT_FIT = "does_not_fit"
OUTWAITED = "outwaited"  # It was cancelled for a rescue, and may only have been slow.
_NO_DEMAND = Demand(0, 0)


class Meter:
    """Ends once, by `succeed` or `fail`. Nothing here awaits, so a cancelled call is settled all the same."""

    __slots__ = (
        "_ended",
        "_tier",
        "afresh",
        "answered",
        "attempt",
        "cooldown",
        "copies",
        "demand",
        "has_next",
        "may_pass",
        "readers",
        "tab",
        "target",
        "vitals",
        "waiting",
    )

    def __init__(self, tab: Tab, target: Target, vitals: Vitals | None = None, afresh: bool = False) -> None:
        call = tab.call
        self.vitals = vitals or Vitals()
        self.cooldown = 0.0
        self.has_next = False  # Another model could take over.
        self.may_pass = False  # It may be skipped if the prompt seems too long for it.
        self.afresh = afresh  # A second try on this model, without the reasoning state that it refused.
        self.attempt = Attempt(target.name, call.elapsed_ms())
        self._ended = False
        self.demand = _NO_DEMAND
        self._tier: str | None = None
        self.tab = tab
        self.target = target
        self.copies: Sequence[Copy] = ()  # What the attempt refers to at the provider.
        # The attempt's calls to the provider: with no reply yet, with one being read, and done with.
        self.waiting = 0
        self.readers: list[ReplyReader] = []
        self.answered: list[Usage | None] = []
        call.model, call.provider, call.error = target.name, target.provider.name, None
        if call.attempts:
            call.losses, call.reply_losses, call.output_cap = Losses(), Losses(), None
        call.attempts.append(self.attempt)

    @property
    def reserved(self) -> bool:
        return self.demand is not _NO_DEMAND

    def check_fit(self, prompt: int) -> None:
        if (window := self.target.profile.context_window) and prompt > window:
            problem = f"{self.target.name} takes {window} tokens, and the prompt has about {prompt}"
            raise GatewayError(Fault.CONTEXT_OVERFLOW, problem, code=DOES_NOT_FIT)

    async def reserve(self, demand: Demand, tier: str | None = None) -> int | None:
        """Returns the cap on each answer's tokens, if a budget needs one."""
        self.demand, self._tier = demand, tier
        call = self.tab.call
        call.output_cap = await self.tab.reserve(self.target.pricing.ceiling(call.started_at, tier), demand)
        return call.output_cap

    def succeed(self, usage: Usage | None) -> None:
        if self.demand is not _NO_DEMAND:
            self.vitals.failures = 0
        self._end(usage or self._used(abandoned=False))

    def fail(self, error: GatewayError) -> None:
        if not self._ended:
            self.tab.call.error = attribute(error, self.target)
            self.attempt.status, self.attempt.error = error.status, error.message
            self.vitals.probed_at = None
            if is_providers_fault(error) and not (self.copies and is_lost_copy(error)):
                self.vitals.failed(error, self.cooldown)
            self._end(self._used(abandoned=error.fault is Fault.ABANDONED or error.code == OUTWAITED))

    def _used(self, abandoned: bool) -> Usage | None:
        """The provider's counts where it gave any, and estimates for the rest of what it did."""
        calls = max(self.waiting + len(self.readers) + len(self.answered), 1)
        guess = Usage(self.demand.prompt // calls)
        used = [usage or self._estimated(guess) for usage in self.answered]
        for reader in self.readers:
            try:
                usage = reader.read_usage()
            except GatewayError:
                usage = None
            if usage and reader.tracks and all(track.finish for track in reader.tracks.values()):
                used.append(usage)
            elif usage or reader.output_size or reader.finished or abandoned:
                used.append(self._estimated(self._with_output(usage or guess, reader)))
        if abandoned:  # The provider has the prompt, and bills it.
            used += [self._estimated(guess)] * self.waiting
        return sum(used[1:], used[0]) if used else None

    def _with_output(self, usage: Usage, reader: ReplyReader) -> Usage:
        seen = (reader.output_size + BYTES_PER_TOKEN // 2) // BYTES_PER_TOKEN
        if most := self.tab.call.output_cap or self.demand.most_output:
            seen = min(seen, most * len(reader.tracks))
        uncounted = Usage(output=max(seen - usage.billed_output, 0))
        charges = None
        if usage.charges:  # The first is for the answer.
            first, *others = usage.charges
            charges = (replace(first, usage=first.usage + uncounted), *others)
        return replace(usage, output=usage.output + uncounted.output, charges=charges)

    def _estimated(self, usage: Usage) -> Usage:
        self.tab.call.estimated = True
        return usage

    def _end(self, usage: Usage | None) -> None:
        self._ended = True
        call, billed = self.tab.call, None
        self.attempt.duration_ms = call.elapsed_ms(self.attempt.started_ms)
        if usage:
            if usage.searches and self.target.profile.one_search_per_call:
                usage = replace(usage, searches=min(usage.searches, len(self.readers)))
            if usage.charges is None:
                billed = self._bill(self._price(self.target, usage), usage)
            else:
                billed = self._bill_each(usage.charges)
            if billed is not None:
                call.cost = (call.cost or 0) + billed
            call.usage = call.usage + usage if call.usage else usage
        self.tab.settle(billed, usage.total if usage else 0)

    def _price(self, target: Target, usage: Usage) -> Price | None:
        return target.pricing.at(self.tab.call.started_at, usage.service_tier or self._tier)

    def _bill(self, price: Price | None, usage: Usage) -> int | None:
        call, billed = self.tab.call, cost(price, usage) if price else None
        if price and billed is not None and (usage.cache_read or usage.cache_write or usage.cache_write_1h):
            call.saved += _cost_uncached(price, usage) - billed
        if usage.stated_cost is not None and self.target.profile.states_cost:
            return usage.stated_cost
        if price is None or billed is None or not is_complete(price, usage):
            call.unpriced = True
        return billed

    def _bill_each(self, charges: Sequence[Charge]) -> int | None:
        bills = []
        for at, charge in enumerate(charges):
            price = self._price(self.target.sibling(charge.model), charge.usage) if charge.model else None
            if price is None:
                price = self._price(self.target, charge.usage)
                if price and charge.model:  # The requested model's rates stand in for the other's.
                    self.tab.call.estimated = True
            if price and charge.regional and not self.target.provider.config.location:
                price = scaled(price, self.target.profile.regional_factor)
            if price and (billed := self._bill(price, charge.usage)) is not None:
                bills.append(billed - (cost(price, Usage()) or 0) if at else billed)  # One fee a request.
            else:
                self.tab.call.unpriced = True
        return sum(bills) if bills or not charges else None


def _cost_uncached(price: Price, usage: Usage) -> int:
    plain = replace(
        usage, input=usage.prompt, cache_read=0, cache_write=0, cache_write_1h=0, cache_modalities=None
    )
    return cost(price, plain) or 0
