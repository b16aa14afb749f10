"""Safety settings and ratings."""

from dragoman.core.errors import invalid
from dragoman.core.events import CandidateEnd, End, Event, Finish, Start
from dragoman.core.losses import Losses
from dragoman.core.messages import Extras
from dragoman.core.requests import Request
from dragoman.core.safety import Level, Rating, Thresholds
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import extend, to_json
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.wire import NAME, read_enum

FIELD = "safetySettings"
_PREFIX = "HARM_CATEGORY_"
# In the order of their numbers. The first six are PaLM's.
_CATEGORIES = tuple(
    _PREFIX + name
    for name in (
        *("DEROGATORY", "TOXICITY", "VIOLENCE", "SEXUAL", "MEDICAL", "DANGEROUS"),
        *("HARASSMENT", "HATE_SPEECH", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT"),
        *("CIVIC_INTEGRITY", "JAILBREAK"),
    )
)
_VERTEX_CATEGORIES = {
    f"{_PREFIX}IMAGE_{name}" for name in ("HATE", "DANGEROUS_CONTENT", "HARASSMENT", "SEXUALLY_EXPLICIT")
}
_BLOCKING = {
    "BLOCK_LOW_AND_ABOVE": Level.LOW,
    "BLOCK_MEDIUM_AND_ABOVE": Level.MEDIUM,
    "BLOCK_ONLY_HIGH": Level.HIGH,
}
_THRESHOLDS = (*_BLOCKING, "BLOCK_NONE", "OFF")


def read_safety(settings: list[wire.SafetySetting], request: Request) -> None:
    request.safety = read_thresholds(settings, FIELD, "category")
    request.extras = extend(request.extras, NAME, (FIELD,), to_json(settings), essential=bool(request.safety))


def read_thresholds(settings: list[wire.SafetySetting], field: str, harm_field: str) -> Thresholds | None:
    """Only those that block."""
    seen, blocking = set(), {}
    for at, setting in enumerate(settings):
        path, named = f"{field}[{at}].{harm_field}", str(setting.category).upper()
        category = named if named in _VERTEX_CATEGORIES else read_enum(setting.category, _CATEGORIES, path)
        if category is None:
            raise invalid(path, "this field is required")
        if category in seen:
            raise invalid(path, f"{category} has a setting already")
        seen.add(category)
        threshold = read_enum(setting.threshold, _THRESHOLDS, f"{field}[{at}].threshold")
        if threshold in _BLOCKING:
            blocking[category.removeprefix(_PREFIX).lower()] = _BLOCKING[threshold]
    return blocking or None


def without_settings(extras: Extras, losses: Losses) -> Extras | None:
    """For a request whose thresholds the gateway enforces."""
    fields = dict(extras.fields)
    field = FIELD if extras.dialect == NAME else "safety_settings"
    losses.emulate(field)
    for at, setting in enumerate(fields.pop((field,))):
        for name in sorted(setting.keys() - {"category", "threshold"}):
            losses.drop(f"{field}[{at}].{name}")
    return Extras(extras.dialect, fields, extras.essential) if fields else None


def category_of(harm: str) -> str:
    return _PREFIX + harm.upper()


def _write_ratings(ratings: list[Rating]) -> list[Document]:
    return [
        {"category": category_of(each.harm), "probability": each.level.name}
        | ({"blocked": True} if each.blocked else {})
        for each in ratings
    ]


def blocked_prompt(ratings: list[Rating]) -> list[Event]:
    feedback = {"blockReason": "SAFETY", "safetyRatings": _write_ratings(ratings)}
    return [
        Start(),
        CandidateEnd(0, Finish("content_filter", "SAFETY", NAME, prompt_blocked=True)),
        End(None, Extras(NAME, {("promptFeedback",): feedback})),
    ]


def rated_ending(ending: CandidateEnd, ratings: list[Rating], losses: Losses) -> CandidateEnd:
    if not ratings:
        return ending
    if ending.extras:  # They are another dialect's, as Gemini's answers are not rated here.
        losses.discard(ending.extras, "choices[]")
    blocked = any(rating.blocked for rating in ratings)
    finish = Finish("content_filter", "SAFETY", NAME) if blocked else ending.finish
    return CandidateEnd(ending.candidate, finish, Extras(NAME, {("safetyRatings",): _write_ratings(ratings)}))
