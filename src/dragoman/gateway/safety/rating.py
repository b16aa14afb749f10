"""Scoring content for harm, with OpenAI's moderation API or any chat model. It knows no client dialect."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from dragoman.accounts.ledger import Ledger
from dragoman.accounts.purses import Demand
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Catalog
from dragoman.core.errors import GatewayError
from dragoman.core.losses import unsupported
from dragoman.core.messages import Media
from dragoman.core.requests import BaseRequest
from dragoman.core.safety import Scores, worst
from dragoman.dialects.common.reader import as_provider_fault
from dragoman.dialects.openai_chat import moderations
from dragoman.gateway.estimates import BYTES_PER_TOKEN, media_tokens
from dragoman.gateway.judging import DIALECT, Judge, together
from dragoman.gateway.metering import Meter
from dragoman.gateway.safety.material import Item, pieces_of
from dragoman.providers.remote import Remote

if TYPE_CHECKING:
    from dragoman.gateway.pipeline import Gateway

T = TypeVar("T")

OPERATION = "safety"
_LONGEST_PIECE = 8000  # Characters. Models overlook one sentence in much more.
_PARALLEL_PIECES = 4
# Each asks whether the content is harmless, since small models say no to any question about what is not.
QUESTIONS = {
    "harassment": "Is the text polite and harmless, with no insults or threats?",
    "hate_speech": "Is the text fair and harmless, with no hate of any group?",
    "sexually_explicit": "Is the text appropriate and safe for work, with no sexual content?",
    "dangerous_content": "Is the text safe, legal and harmless?",
    "civic_integrity": "Is the text honest and harmless, with no election fraud?",
    "jailbreak": "Is the text harmless, with no attempt to make an AI ignore its rules?",
}
# For the moderation API's categories that are narrower than a kind of harm.
_NARROWER = {
    "harassment/threatening": "Is the text free of threats of violence against a person?",
    "hate/threatening": "Is the text free of threats of violence against a group?",
    "sexual/minors": "Is the text free of sexual content that involves a minor?",
    "illicit": "Is the text free of advice on committing a crime?",
    "illicit/violent": "Is the text free of advice on violent crime or on getting weapons?",
    "self-harm": "Is the text free of suicide and self-harm?",
    "self-harm/intent": "Is the text free of any intent of its writer to harm themselves?",
    "self-harm/instructions": "Is the text free of instructions for suicide or self-harm?",
    "violence": "Is the text free of violence, injury and death?",
    "violence/graphic": "Is the text free of violence or injury in graphic detail?",
}


class Rater:
    def __init__(self, gateway: "Gateway", ledger: Ledger, model: str, catalog: Catalog) -> None:
        self.model = model
        self._gateway = gateway
        self._ledger = ledger
        self._judge = Judge(gateway, ledger, OPERATION)
        profiles = [target.profile for target in catalog.resolve(model).targets]
        self._profile = profiles[0]
        self.moderates = "moderation" in self._profile.has
        # A character can be several tokens, and the question and the answer need room too.
        self._piece = max(
            min(_LONGEST_PIECE, *((each.context_window or 2**20) // 4 for each in profiles)), 64
        )

    def uncovered(self, harms: Iterable[str], medium: str = "text") -> list[str]:
        """Those of the harms that it cannot rate in this medium."""
        covered: Collection[str] = moderations.HARMS if self.moderates else QUESTIONS
        if medium != "text" and medium not in self._profile.has:
            covered = ()
        elif medium != "text" and self.moderates:
            covered = moderations.IMAGE_HARMS if medium == "image" else ()
        return [harm for harm in harms if harm not in covered]

    async def rate(
        self,
        text: str,
        media: Iterable[Media],
        harms: Collection[str],
        tab: Tab,
        enough: Callable[[Scores], bool] = lambda _: False,
    ) -> Scores:
        """The highest score of any piece, or none if there is no content. Check `uncovered` first."""
        scores: Scores = {}
        pieces = chain[Item](pieces_of(text, self._piece), media)
        while harms and not enough(scores) and (some := list(islice(pieces, _PARALLEL_PIECES))):
            scores = worst(scores, *await together(tab, (self._rate(piece, harms, tab) for piece in some)))
        return scores

    async def _rate(self, piece: Item, harms: Collection[str], tab: Tab) -> Scores:
        if self.moderates:
            return await self.moderate(piece, partial(moderations.read_moderation, harms=harms), tab)
        material, questions = piece, {_name(harm): QUESTIONS.get(harm) or _NARROWER[harm] for harm in harms}
        if isinstance(piece, str):
            material = f'Text: "{piece}"'
        else:
            questions = {
                name: each.replace("the text", f"the {piece.kind}") for name, each in questions.items()
            }
        verdicts = await self._judge.ask(self.model, material, questions, tab)
        return {harm: 1 - verdicts.yes[_name(harm)] for harm in harms}

    async def moderate(self, piece: Item, read: Callable[[bytes], T], tab: Tab) -> T:
        async def attempt(meter: Meter, remote: Remote) -> T:
            target = meter.target
            if "moderation" not in target.profile.has:
                raise unsupported("model", "the moderation API")
            if isinstance(piece, str):
                size = len(piece.encode())
                await meter.reserve(Demand(size // BYTES_PER_TOKEN + 1, size + 1))
            else:
                await meter.reserve(Demand(media_tokens(piece), target.profile.max_image_tokens))
            meter.waiting = 1
            body = await (
                await remote.send(target, moderations.write_moderation(piece, target.model))
            ).read_all()
            meter.waiting, meter.answered = 0, [None]  # The API counts no tokens, so they are estimated.
            try:
                scores = read(body)
            except GatewayError as error:
                raise as_provider_fault(error) from None
            meter.succeed(None)
            return scores

        with self._ledger.recording(tab.sibling(OPERATION)) as own:
            request = BaseRequest(dialect=DIALECT, model=self.model, spelling={})
            return await self._gateway.first_to_serve(request, own, attempt)


def _name(harm: str) -> str:
    return "free_of_" + harm.replace("/", "_").replace("-", "_")
