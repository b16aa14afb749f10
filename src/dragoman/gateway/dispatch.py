"""Trying a call's models in turn, within one limit on attempts and one deadline."""

import asyncio
import time
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.catalog.config import RoutingConfig
from dragoman.catalog.providers import LOCAL
from dragoman.core.calls import Attempt
from dragoman.core.errors import Fault, GatewayError, abandoned, internal_error
from dragoman.gateway.blame import another_model_might_serve, is_lost_copy, most_telling
from dragoman.gateway.metering import DOES_NOT_FIT, OUTWAITED, Meter
from dragoman.providers.remote import Remote
from dragoman.providers.transport import CONNECTION_CLOSED
from dragoman.resources.copies import Copies
from dragoman.routing.health import Vitals, is_lasting
from dragoman.routing.router import Itinerary, Router

T = TypeVar("T")
Remotes = Mapping[tuple[str, str, int], Remote]  # By provider, dialect and credential.

LONGEST_WAIT_SECONDS = 2

_WATCH_SECONDS = 0.1


class Dispatcher:
    """What all calls share. One timer watches those that wait for a first output."""

    def __init__(self, router: Router, config: RoutingConfig, copies: Copies | None) -> None:
        self.router = router
        self.config = config
        self.copies = copies
        self.remotes: Remotes = {}
        self.waiting: set[Dispatch[Any]] = set()
        self.timer: asyncio.TimerHandle | None = None

    def watch(self) -> None:
        now, crowds = time.monotonic(), Counter(each.meter.vitals for each in self.waiting)
        for dispatch in list(self.waiting):
            dispatch.check(now, crowds[dispatch.meter.vitals])
        self.timer = (
            asyncio.get_running_loop().call_later(_WATCH_SECONDS, self.watch) if self.waiting else None
        )


class Dispatch(Generic[T]):
    """One call. Each attempt starts from the client's own request, which nothing changes."""

    meter: Meter
    _task: "asyncio.Task[Any]"
    _since: float
    _tries = 0
    _waited = 0.0
    _last_chance = False
    _interruption: GatewayError | None = None
    _hedge: "tuple[Meter, asyncio.Task[T | None]] | None" = None
    _hedged = False

    def __init__(
        self,
        dispatcher: Dispatcher,
        itinerary: Itinerary,
        tab: Tab,
        attempt: Callable[[Meter, Remote], Awaitable[T]],
        repeatable: bool,
    ) -> None:
        """Only what is `repeatable` is hedged, or tried again on the model that it failed on."""
        self._shared = dispatcher
        self._remotes = dispatcher.remotes  # As they are now, whatever is reloaded meanwhile.
        self._itinerary = itinerary
        self._left = itinerary.candidates
        self._tab = tab
        self._attempt = attempt
        self._repeatable = repeatable
        self._began = time.monotonic()
        self._errors: list[GatewayError] = []
        self._too_small: list[Target] = []

    @property
    def has_more(self) -> bool:
        return bool(self._left) and self._may_try

    @property
    def _may_try(self) -> bool:
        return self._tries < (self._itinerary.route.config.max_attempts or self._shared.config.max_attempts)

    @property
    def _deadline(self) -> float:
        return self._itinerary.route.config.deadline or self._shared.config.deadline

    async def run(self) -> T:
        shared, again, repeated = self._shared, None, None
        while meter := again or self._next(self._tab):
            self.meter, self._since, self._interruption = meter, time.monotonic(), None
            self._task = asyncio.current_task()  # type: ignore[assignment]
            shared.waiting.add(self)
            if shared.timer is None:
                shared.timer = asyncio.get_running_loop().call_later(_WATCH_SECONDS, shared.watch)
            if delay := self._itinerary.route.config.hedge_after:
                asyncio.get_running_loop().call_later(
                    delay, _hedge_if_waiting, weakref.ref(self), meter.attempt
                )
            try:
                result = await self._attempt(meter, self._remote(meter))
                self._answered(meter, self._since)
                if self._hedge:
                    self._drop_hedge()
                return result
            except GatewayError as failure:
                error = failure.with_traceback(None)
            except BaseException as cause:
                if not self._was_interrupted(cause):
                    meter.fail(
                        abandoned()
                        if isinstance(cause, asyncio.CancelledError)
                        else GatewayError(Fault.INTERNAL, "Internal error")
                    )
                    self._drop_hedge()
                    raise
                assert self._interruption is not None
                error = self._interruption
            finally:
                shared.waiting.discard(self)
            meter.fail(error)
            if self._hedge and (rescued := await self._await_hedge(error)) is not None:
                return rescued
            again = None if repeated is meter.target else await self._second_try(meter, error)
            if again:
                repeated = meter.target
            else:
                self._note_failure(meter, error)
        raise most_telling(self._errors)

    async def resume(self, error: GatewayError) -> T:
        """Goes on to the next model after one has failed in mid-stream."""
        self._began, self._hedged = time.monotonic(), False
        self._note_failure(self.meter, error)
        return await self.run()

    def _remote(self, meter: Meter) -> Remote:
        provider = meter.target.provider
        return self._remotes[provider.name, provider.dialect, provider.credential]

    def _next(self, tab: Tab) -> Meter | None:
        """The first model that is not cooling down; when all are, the first of those."""
        if not self._left and self._too_small and not self._tries:  # Our count is only an estimate.
            self._left, self._last_chance = [max(self._too_small, key=_window)], True
            self._too_small, self._errors = [], []
        if not self.has_more:
            return None
        health, at, now = self._shared.router.health, 0, time.monotonic()
        vitals = health.of(self._left[0])
        if not vitals.is_available(now):
            at = next((at for at, each in enumerate(self._left) if health.of(each).is_available(now)), 0)
            vitals = health.of(self._left[at])
        attempts, reason = tab.call.attempts, self._itinerary.reason
        if self._last_chance:
            reason = "No window seemed large enough, and this is the largest"
        elif self._errors or self._too_small:
            reason = f"Next after {attempts[-1].model} ({attempts[-1].status})"
        elif at:
            reason = f"Next, as {self._left[0].name} is cooling down"
        meter = self._meter_for(tab, self._left.pop(at), reason, vitals)
        meter.may_pass = bool(self._left or self._too_small)
        meter.has_next = self.has_more
        return meter

    def _meter_for(
        self, tab: Tab, target: Target, reason: str | None, vitals: Vitals, afresh: bool = False
    ) -> Meter:
        meter = Meter(tab, target, vitals, afresh)
        meter.attempt.reason, meter.attempt.credential = reason, target.provider.credential
        meter.cooldown = self._shared.config.cooldown
        if vitals.cool_until:
            vitals.probed_at = time.monotonic()
        self._tries += 1
        return meter

    def _answered(self, meter: Meter, since: float) -> None:
        now = time.monotonic()
        if meter.reserved:  # A count that was only estimated says nothing of the provider.
            meter.vitals.answered(now - since, meter.tab.call.streamed, now)
            if self._itinerary.conversation is not None:
                self._shared.router.affinity.remember(self._itinerary.conversation, meter.target, now)
        meter.vitals.probed_at = None

    async def _second_try(self, meter: Meter, error: GatewayError) -> Meter | None:
        afresh = error.fault is Fault.STALE_SIGNATURE
        if not error.provider or not self._may_try:
            return None
        if afresh:
            reason = "Again, without the reasoning state that it refused"
        elif meter.copies and self._shared.copies and is_lost_copy(error):
            for copy in meter.copies:
                await self._shared.copies.forget(copy)
            reason = "Again, as it had lost a file or cache"
        elif self._left or not self._repeatable or (wait := self._short_wait(error)) is None:
            return None
        else:
            self._waited += wait
            await asyncio.sleep(wait)
            reason = f"Again after {wait:g} s, as nothing else was left"
        return self._meter_for(self._tab, meter.target, reason, meter.vitals, afresh)

    def _short_wait(self, error: GatewayError) -> float | None:
        if error.code == CONNECTION_CLOSED:
            return 0
        if error.status not in (429, 503) or error.retry_after is None or is_lasting(error):
            return None
        return error.retry_after if self._waited + error.retry_after <= LONGEST_WAIT_SECONDS else None

    def _note_failure(self, meter: Meter, error: GatewayError) -> None:
        """Raises unless another model should get a turn."""
        target = meter.target
        if not error.provider:  # No provider was called, and its other credentials would fare no better.
            self._tries -= 1
            self._left = [other for other in self._left if other.name != target.name]
        if error.code == DOES_NOT_FIT:
            self._too_small.append(target)
        elif error.fault is Fault.CONTEXT_OVERFLOW and target.profile.context_window:
            self._left = [other for other in self._left if _window(other) > _window(target)]
            if not self._left:
                raise error
        elif not another_model_might_serve(error):
            raise error
        self._errors.append(error)

    def check(self, now: float, crowd: int) -> None:
        """`crowd` is how many calls wait for the same model."""
        meter, config = self.meter, self._shared.config
        provider, waited, vitals = meter.target.provider, now - self._since, meter.vitals
        if now - self._began > (deadline := self._deadline):
            self._interrupt(
                GatewayError(Fault.TIMEOUT, f"No model answered within {deadline:g} s", final=True)
            )
        elif not (meter.waiting or meter.readers):
            self._since = now  # It is still fetching or uploading.
        elif waited > (limit := provider.config.first_byte_timeout or waited) and not any(
            each.output_size for each in meter.readers
        ):
            self._interrupt(GatewayError(Fault.TIMEOUT, f"timed out after giving no output for {limit:g} s"))
        elif config.rescue and self._left and not self._hedged and provider.name != LOCAL:
            hangs = min(waited, now - vitals.answered_at) > vitals.patience(self._tab.call.streamed, crowd)
            silence = GatewayError(Fault.TIMEOUT, f"answered nothing for {waited:.0f} s", code=OUTWAITED)
            if hangs and self.hedge(f"Beside {meter.target.name}, which seems to hang", silence):
                vitals.failed(silence, config.cooldown)

    def _interrupt(self, error: GatewayError) -> None:
        if self._interruption is None and self in self._shared.waiting:
            self._interruption = error
            self._task.cancel()

    def _was_interrupted(self, cause: BaseException) -> bool:
        """As against cancelled by a client that hung up."""
        return (
            isinstance(cause, asyncio.CancelledError)
            and self._interruption is not None
            and not self._task.uncancel()
        )

    def hedge(self, reason: str, verdict: GatewayError) -> bool:
        """Starts the next model beside this one. If that answers first, this one ends with `verdict`."""
        if self._hedged or not self._repeatable or not self.has_more:
            return False
        meter = self._next(self._tab.twin())
        assert meter is not None
        meter.attempt.reason, self._hedged = reason, True
        self._hedge = meter, asyncio.create_task(self._run_hedge(meter, verdict))
        return True

    async def _run_hedge(self, meter: Meter, verdict: GatewayError) -> T | None:
        since = time.monotonic()
        try:
            result = await self._attempt(meter, self._remote(meter))
        except Exception as error:  # noqa: BLE001 - the first attempt may still answer
            meter.fail(error if isinstance(error, GatewayError) else internal_error(error))
            return None
        self._answered(meter, since)
        self._interrupt(verdict)
        return result

    async def _await_hedge(self, error: GatewayError) -> T | None:
        assert self._hedge is not None
        meter, task = self._hedge
        try:
            if not task.done() and another_model_might_serve(error):
                await asyncio.wait([task], timeout=self._began + self._deadline - time.monotonic())
            if not task.done() or (result := task.result()) is None:
                return None
            self._hedge, self.meter = None, meter
            self._tab.absorb(meter.tab, won=True)
            meter.tab = self._tab
            return result
        finally:
            self._drop_hedge()

    def _drop_hedge(self) -> None:
        if self._hedge:
            (meter, task), self._hedge = self._hedge, None
            if task.done() and not task.cancelled() and (close := getattr(task.result(), "close", None)):
                close()
            task.cancel()
            meter.fail(outrun())
            self._tab.absorb(meter.tab, won=False)


def outrun() -> GatewayError:
    return GatewayError(Fault.ABANDONED, "Another model answered first")


def _hedge_if_waiting(reference: "weakref.ref[Dispatch[Any]]", attempt: Attempt) -> None:
    dispatch = reference()
    if dispatch and dispatch in dispatch._shared.waiting and dispatch.meter.attempt is attempt:
        dispatch.hedge(f"A hedge beside {attempt.model}", outrun())


def _window(target: Target) -> int:
    return target.profile.context_window or 0
