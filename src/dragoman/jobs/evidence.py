"""Finding an answer's words in the passages, with no model's help."""

import re
from collections.abc import Sequence

from dragoman.core.answers import Passage

_WORD = re.compile(r"[\u3040-\u9fff]|\d+(?:[.,:]\d+)*|[^\W\d_]+")
_SENTENCE = re.compile(r"\S.*?(?:[.!?][\"'”’)]{0,3}(?=\s|$)|[。！？]|$)", re.MULTILINE)
_FILLER = frozenset(
    _WORD.findall(
        "a an the and or but if so as of in on at to by for from with about into than then that this these "
        "those is are was were be been am do does did has have had can could will would it its s he she "
        "they them his her their i you we there what which who whom whose when where why how many much yes "
        "also according passage passages text document provided given based states says answer question "
    )
)
_ENDING = re.compile(r"(?<=[^\W\d]{3})(?:ing|ed|es|e|s)$")


def terms(text: str) -> set[str]:
    words = (word.replace(",", "") for word in _WORD.findall(text.casefold()))
    return {_ENDING.sub("", word) for word in words if word not in _FILLER}


def extract(answer: str, question: str, passages: Sequence[Passage]) -> tuple[str, bool]:
    """A span of a passage, and whether the answer was one. If not, it is the closest sentence."""
    asked, words = terms(question), _WORD.findall(answer)
    if words:
        # Letter case, spacing and punctuation may differ from the passage's.
        pattern = re.compile(
            r"(?<![A-Za-z\d])" + r"[\W_]*".join(map(re.escape, words)) + r"(?![A-Za-z\d])", re.I
        )
        for passage in sorted(passages, key=lambda each: -len(asked & terms(each.text))):
            if found := pattern.search(passage.text):
                return answer if answer in passage.text else found[0], True
    said = terms(answer) - asked

    def closeness(sentence: str) -> int:
        held = terms(sentence)
        return 2 * len(said & held) + len(asked & held)

    return max(
        (each.strip() for passage in passages for each in _SENTENCE.findall(passage.text)), key=closeness
    ), False


def likely_sources(
    answer: str, question: str, passages: Sequence[Passage], most: int
) -> list[tuple[Passage, str]]:
    """Passages that hold what some sentence of the answer adds to the question, each with those sentences."""
    asked, held = terms(question), [terms(passage.text) for passage in passages]
    everything = set[str]().union(*held)
    claims: dict[int, list[str]] = {}
    for sentence in _SENTENCE.findall(answer):
        said = terms(sentence)
        # A bare "Yes" or "No", or a choice among the question's own words, adds none.
        wanted = (said - asked - {"no", "not"}) or said - {"no", "not"} or asked
        if 3 * len(wanted & everything) < len(wanted):
            continue
        first = True
        while len(claims) < most:
            at = max(
                range(len(held)), key=lambda at: (len(wanted & held[at]), len((said | asked) & held[at]))
            )
            # One word in common is chance, unless nothing holds more or it is all that is left.
            if len(wanted & held[at]) < (1 if first or len(wanted) == 1 else 2):
                break
            claims.setdefault(at, []).append(sentence)
            wanted, first = wanted - held[at], False
    return [(passages[at], " ".join(claims[at])) for at in sorted(claims)]
