"""Rating content in the categories of OpenAI's moderation API, with such an API or with any chat model."""

from fnmatch import fnmatchcase

from dragoman.accounts.ledger import Ledger
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import MAX_MODEL_NAME
from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.core.messages import Media
from dragoman.dialects.openai_chat.moderation_requests import ModerationRequest
from dragoman.dialects.openai_chat.moderations import FLAGGED, Result, read_result
from dragoman.gateway.judging import together
from dragoman.gateway.pipeline import Gateway, enforce_strict
from dragoman.gateway.safety.material import Item
from dragoman.gateway.safety.rating import Rater

_DEFAULT_MODEL = "omni-moderation-latest"
_AT_ONCE = 4
# A kind of harm -> the category that means the same, if one does.
_SAME = {"harassment": "harassment", "hate_speech": "hate", "sexually_explicit": "sexual"}
_NARROWER = {
    "harassment": ("harassment/threatening",),
    "hate_speech": ("hate/threatening",),
    "sexually_explicit": ("sexual/minors",),
    "dangerous_content": (
        *("illicit", "illicit/violent", "violence", "violence/graphic"),
        *("self-harm", "self-harm/intent", "self-harm/instructions"),
    ),
}


async def moderate(
    gateway: Gateway, ledger: Ledger, request: ModerationRequest, tab: Tab
) -> tuple[list[Result], str]:
    """A result for each input, and the model that rated them."""
    call = tab.call
    call.requested_model = request.model[:MAX_MODEL_NAME]
    rater = _rater(gateway, ledger, request.model, tab)
    for items in request.inputs:
        for media in items:
            if isinstance(media, Media) and rater.uncovered(["sexually_explicit"], "image"):
                raise invalid(media.path, f"{rater.model} cannot rate images")
    if request.model not in ("", rater.model):
        call.losses.emulate("model")
    if not rater.moderates:
        call.losses.emulate("results[*].category_scores")
    enforce_strict(call)
    await tab.admit()
    rate, results = _relay if rater.moderates else _judge, []
    for at in range(0, len(request.inputs), _AT_ONCE):
        results += await together(
            tab, (rate(rater, each, tab) for each in request.inputs[at : at + _AT_ONCE])
        )
    return results, rater.model


def _rater(gateway: Gateway, ledger: Ledger, model: str, tab: Tab) -> Rater:
    """The config's rater stands in for OpenAI's models where no provider serves them."""
    if not model and gateway.rater:
        return gateway.rater
    model = model or _DEFAULT_MODEL
    try:
        gateway.router.permitted(model, tab)
        return Rater(gateway, ledger, model, gateway.catalog)
    except GatewayError as error:
        if error.fault is not Fault.UNKNOWN_MODEL or not fnmatchcase(model, "*-moderation-*"):
            raise
    if gateway.rater:
        return gateway.rater
    problem = f"No provider serves {model[:80]}. Name a chat model, or set [safety] model in the config."
    raise GatewayError(Fault.UNKNOWN_MODEL, problem, field="model")


async def _relay(rater: Rater, items: list[Item], tab: Tab) -> Result:
    """The worst of each category."""
    worst, *others = [await rater.moderate(item, read_result, tab) for item in items]
    for other in others:
        worst.flagged |= other.flagged
        for name, score in other.category_scores.items():
            if score is not None:
                worst.category_scores[name] = max(score, worst.category_scores.get(name) or 0)
                worst.categories[name] = worst.categories.get(name) or other.categories.get(name)
        for name, kinds in other.category_applied_input_types.items():
            known = worst.category_applied_input_types.setdefault(name, [])
            known += [kind for kind in kinds if kind not in known]
    return worst


async def _judge(rater: Rater, items: list[Item], tab: Tab) -> Result:
    """A narrower category is asked about only if its kind of harm is flagged, and never scores above that."""
    text = "\n".join(item for item in items if isinstance(item, str))
    media = [item for item in items if isinstance(item, Media)]
    harms = dict.fromkeys(_NARROWER, 0.0) | await rater.rate(text, media, list(_NARROWER), tab)
    suspected = [name for harm, names in _NARROWER.items() if harms[harm] >= FLAGGED for name in names]
    narrower = await rater.rate(text, media, suspected, tab)
    scores = {name: harms[harm] for harm, name in _SAME.items()}
    scores |= {
        name: min(harms[harm], narrower.get(name, 1)) for harm, names in _NARROWER.items() for name in names
    }
    kinds = ["text"] * bool(text) + ["image"] * bool(media)
    return Result(
        category_scores=dict(scores),
        categories={name: score >= FLAGGED for name, score in scores.items()},
        category_applied_input_types=dict.fromkeys(scores, kinds),
        flagged=max(harms.values()) >= FLAGGED,
    )
