"""Choosing recorded exchanges, and running a check over all of them."""

import base64
import json
import re
from collections import Counter

from tests.support import bedrock
from tests.support.provider import Answer
from tests.support.shared import recordings

_GENERATION = {
    "bedrock": r"/converse",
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


def wire_bytes(exchange):
    is_binary = "eventstream-base64" in exchange["notes"]
    return base64.b64decode(exchange["response"]) if is_binary else body_of(exchange).encode()


def body_of(exchange):
    """A binary stream is given as the whole reply that it adds up to."""
    if "eventstream-base64" in exchange["notes"]:
        return json.dumps(bedrock.whole_reply(wire_bytes(exchange)))
    response = exchange["response"]
    return response if isinstance(response, str) else json.dumps(response)


def recorded_answer(exchange):
    content_type = "text/event-stream" if exchange["stream"] else "application/json"
    return Answer([wire_bytes(exchange)], exchange["status"], {"content-type": content_type})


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


def in_foreground(exchange):
    """The provider must have seen the request by the time that the reply comes."""
    return exchange | {
        "request": {name: value for name, value in exchange["request"].items() if name != "background"}
    }
