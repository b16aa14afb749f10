"""One request's thresholds, held against whatever it sends and gets back."""

from collections.abc import Iterable

from dragoman.accounts.tab import Tab
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.losses import unsupported
from dragoman.core.requests import Request
from dragoman.core.safety import Scores, blocks
from dragoman.dialects.gemini.safety import category_of
from dragoman.gateway.safety.material import Item, items_in_prompt, opened
from dragoman.gateway.safety.rating import Rater
from dragoman.providers.fetching import Fetcher

_PROMPT_ONLY = ("jailbreak",)
# Any other refusal of the rater's is no fault of the client's request.
_PASSED_ON = (Fault.BUDGET_SPENT, Fault.RATE_LIMITED, Fault.UNAVAILABLE, Fault.TIMEOUT, Fault.INTERNAL)


class Screen:
    def __init__(self, rater: Rater | None, fetcher: Fetcher, request: Request, tab: Tab) -> None:
        """Refuses what could not be rated, so that a route's Gemini model can take it."""
        assert request.safety is not None
        if rater is None:
            problem = "blocking thresholds until the gateway's config names a rater in [safety] model"
            raise unsupported(request.path("safety"), f"{problem} (safety.model)")
        self._field = request.path("safety")
        self.thresholds = request.safety
        self._rater = rater
        self._fetcher = fetcher
        self._tab = tab
        self._answer_harms = [harm for harm in self.thresholds if harm not in _PROMPT_ONLY]
        self._check(self.thresholds, "text")
        for modality in request.modalities:
            self._check(self._answer_harms, modality)

    def blocks(self, scores: Scores) -> bool:
        return blocks(scores, self.thresholds)

    async def rate_prompt(self, request: Request) -> Scores:
        return await self._rate(items_in_prompt(request), list(self.thresholds))

    async def rate_answer(self, items: Iterable[Item]) -> Scores:
        try:
            return await self._rate(items, self._answer_harms)
        except GatewayError as error:
            if error.final:
                raise
            raise _failure(
                self._field, Fault.BAD_UPSTREAM, f"the gateway does not support {error.message}"
            ) from None

    def _check(self, harms: Iterable[str], medium: str, path: str = "") -> None:
        if missing := self._rater.uncovered(harms, medium):
            what = f"{category_of(missing[0])} in {medium}{f' ({path})' if path else ''}"
            raise unsupported(
                self._field, f"a threshold for {what}, which the rater {self._rater.model} cannot rate"
            )

    async def _rate(self, items: Iterable[Item], harms: list[str]) -> Scores:
        text, media = await opened(items, self._fetcher)
        for each in media:
            self._check(harms, each.kind, each.path)
        try:
            return await self._rater.rate(text, media, harms, self._tab, self.blocks)
        except GatewayError as error:
            if error.fault is Fault.UNSUPPORTED:
                raise unsupported(
                    self._field, f"thresholds on what the rater refuses ({error.message})"
                ) from None
            ours = error.fault in _PASSED_ON or error.code == "price_unknown"
            failure = _failure(self._field, error.fault if ours else Fault.BAD_UPSTREAM, error.message)
            failure.retry_after, failure.quotas = error.retry_after, error.quotas
            raise failure from None


def _failure(field: str, fault: Fault, cause: str) -> GatewayError:
    return GatewayError(fault, f"{field}: the content could not be rated: {cause}", field=field, final=True)
