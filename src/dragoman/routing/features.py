"""What the complexity score sees of a prompt. A change here needs a run of tools/fit_complexity.py."""

import re
from itertools import combinations, pairwise
from math import log, log1p
from typing import NamedTuple
from zlib import crc32

# Bytes read from each end, which bounds the time that any text takes.
_EDGE = 900
_TOKEN = re.compile(r"[^\W\d]+|\d+|[^\w ]")
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"\d+")
_OPTION = re.compile(r"\n[A-H]\. ")
_OPERATOR = re.compile(r"[=+*/^<>\\$%]")
_SENTENCE = re.compile(r"[.?!]\s")
_NEGATIONS = frozenset(["not", "except", "least", "false"])
_LIST_ITEM = re.compile(r"^ {0,8}(?:\d{1,2}[.)]|[-*]) ", re.MULTILINE)
_DEMANDS = frozenset(
    {
        "analyse",
        "analyze",
        "debug",
        "derive",
        "design",
        "implement",
        "optimise",
        "optimize",
        "prove",
        "refactor",
    }
)
# The median size of the fitted prompts that offer no choices.
_USUAL_BYTES = 220


class Features(NamedTuple):
    terms: set[int]
    """Hashes of the words, word pairs and numbers."""
    measures: list[float]
    prior: float
    """The part of the score that is set by rule, in the model's unit: the strong model's expected lead."""


def features(text: str) -> Features:
    read = _ends(text)
    # In bytes, which measure content more evenly across scripts than characters do.
    size = len(read.strip().encode()) * len(text) / (len(read) or 1)
    read = read.strip()
    question, *options = _OPTION.split(read.removesuffix("\nAnswer:"), maxsplit=8)
    words = _words(read)
    terms = {*words, *map(" ".join, pairwise(words)), *_NUMBER.findall(read)}
    return Features(
        set(map(crc32, map(str.encode, terms))),
        [
            log1p(len(read)),
            len(set(words)) / (len(words) + 1),
            len(read) / (len(words) + 1),
            log1p(len(_OPERATOR.findall(read))),
            *_measures(question, options),
        ],
        _prior(read, words, size, bool(options)),
    )


def _ends(text: str) -> str:
    """The head and tail of a text, without lone surrogates, which cannot be hashed."""
    if len(text) > 2 * _EDGE:
        text = f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    encoded = text.encode(errors="replace")
    if len(encoded) > 2 * _EDGE:
        encoded = encoded[:_EDGE] + b"\n" + encoded[-_EDGE:]
    return encoded.decode(errors="ignore")


def _words(text: str) -> list[str]:
    return _TOKEN.findall(_DIGIT.sub("0", text.lower()))


def _measures(question: str, options: list[str]) -> list[float]:
    """The shape of a question, and how hard its choices, if any, are to tell apart."""
    asked = set(_words(question))
    numbers = _NUMBER.findall(question)
    digits = sum(map(len, numbers))
    choices = [set(_words(option)) for option in options]
    offered = set[str]().union(*choices)
    likeness = [len(a & b) / (len(a | b) or 1) for a, b in combinations(choices, 2)] or [0]
    sizes = [len(option) for option in options] or [0]
    option_digits = len(_DIGIT.findall("".join(options)))
    return [
        log1p(len(question)),
        log1p(len(numbers)),
        log1p(len(set(numbers))),
        log1p(digits),
        digits / (len(question) + 1),
        sum(map(str.isupper, question)) / (len(question) + 1),
        log1p(len(_SENTENCE.findall(question))),
        log1p(question.count(",")),
        log1p(question.count("\n")),
        len(asked & _NEGATIONS),
        bool(options),
        log1p(sum(sizes) / len(sizes)),
        (max(sizes) - min(sizes)) / (max(sizes) + 1),
        sizes[0] / (sum(sizes) + 1),
        sizes[-1] / (sum(sizes) + 1),
        sum(likeness) / len(likeness),
        max(likeness),
        min(likeness),
        log1p(option_digits),
        option_digits / (sum(sizes) + 1),
        len(asked & offered) / (len(offered) + 1),
        any("of the above" in option for option in options),
    ]


def _prior(text: str, words: list[str], size: float, has_options: bool) -> float:
    """Exams hold no small talk and no long tasks, so the data cannot teach where those belong."""
    if has_options:
        return 0.1 * log(max(1, size / (2 * _EDGE)))
    steps = len(_LIST_ITEM.findall(text)) + text.count("```") // 2 + 2 * len(_DEMANDS.intersection(words))
    return 0.1 * log((size + 1) / _USUAL_BYTES) + 0.03 * min(steps, 6)
