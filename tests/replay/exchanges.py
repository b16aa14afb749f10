"""Choosing recorded exchanges, and running a check over all of them."""

import json
import re
from collections import Counter

from tests.support.provider import Answer
from tests.support.shared import recordings

_GENERATION = {
    "openai-responses": r"/responses($|\?)",
    "anthropic": r"/messages($|\?)",
    "openai-chat": r"chat/completions",
    "gemini": r":(g|streamG)enerateContent",
}
_EMBEDDING = {"openai-chat": r"/embeddings", "gemini": r":(batchEmbedContents|embedContent)"}


def generations(dialect):
    return [each for each in recordings(dialect) if re.search(_GENERATION[dialect], each["path"])]


def most(dialect, count):
    """How many a test may expect, given that there are fewer recordings of Responses."""
    return count * 0.85 if dialect == "openai-responses" else count


def embeddings(dialect):
    return [each for each in recordings(dialect) if re.search(_EMBEDDING[dialect], each["path"])]


def body_of(exchange):
    response = exchange["response"]
    return response if isinstance(response, str) else json.dumps(response)


def recorded_answer(exchange):
    content_type = "text/event-stream" if exchange["stream"] else "application/json"
    return Answer([body_of(exchange)], exchange["status"], {"content-type": content_type})


def check_all(exchanges, check, at_least):
    """Fails with the commonest faults and an example of each."""
    assert len(exchanges) >= at_least
    faults, examples = Counter(), {}
    for exchange in exchanges:
        try:
            check(exchange)
        except (AssertionError, ValueError) as error:
            kind = re.sub(r"\d+|'[^']{20,}'", "_", str(error))[:70]
            faults[kind] += 1
            examples.setdefault(kind, f"{exchange['id']} ({exchange.get('provider')}): {str(error)[:500]}")
    assert not faults, "\n".join(f"{count} like {examples[kind]}" for kind, count in faults.most_common(12))
