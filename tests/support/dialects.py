"""The smallest request in each client dialect, and the smallest reply in each provider dialect."""

import pytest

from tests.support import anthropic, bedrock, responses
from tests.support.outcomes import READERS
from tests.support.provider import stream, whole

CLIENTS = ("openai-chat", "gemini", "merge", "anthropic", "openai-responses")
PROVIDERS = ("openai-chat", "gemini", "anthropic", "openai-responses", "bedrock")
TWO_SIDED = tuple(name for name in PROVIDERS if name in CLIENTS)
EMBEDDING_CLIENTS = ("openai-chat", "gemini", "merge")
EMBEDDING_PROVIDERS = ("openai-chat", "gemini")
PRICED = "openai-chat/priced"
PROVIDER_KEY = "sk-provider-secret-0123456789"
BASE_PATHS = {"bedrock": "", "openai-responses": "/v1", "openai-chat": "/v1", "gemini": "", "anthropic": ""}

both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def provider_config(url):
    """A provider for each dialect, named after it."""
    return "".join(
        f'[providers.{name}]\ndialect = "{name}"\nbase_url = "{url}{path}"\napi_key = "{PROVIDER_KEY}"\n'
        for name, path in BASE_PATHS.items()
    )


def addressed(client, model, body, streamed=False):
    """The path, and the body with its model and stream switch."""
    if client == "gemini":
        return (
            f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if streamed else 'generateContent'}",
            body,
        )
    body = {**body, "model": model, "stream": streamed}
    if client == "anthropic":
        return "/v1/messages", body
    if client == "openai-responses":
        return "/v1/responses", body
    if client == "merge":
        return "/merge/v1/responses", body
    return "/v1/chat/completions", {**body, "stream_options": {"include_usage": True}} if streamed else body


def hello(client, text="Hello"):
    return {
        "anthropic": {"max_tokens": 4096, "messages": [{"role": "user", "content": text}]},
        "gemini": {"contents": [{"role": "user", "parts": [{"text": text}]}]},
        "openai-responses": {"input": text},
        "merge": {"input": [{"type": "message", "role": "user", "content": text}]},
        "openai-chat": {"messages": [{"role": "user", "content": text}]},
    }[client]


def ask(gateway, client, model, streamed=False, headers=None, key=None, **fields):
    response = gateway.post(*addressed(client, model, hello(client) | fields, streamed), headers, key)
    response.outcome = READERS[client](response.text)
    return response


USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
USAGE_METADATA = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}


def chat_reply(finish="stop", usage=USAGE, **message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def chat_chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def chat_ending(finish="stop", usage=USAGE):
    return chat_chunk(finish), {**chat_chunk(), "choices": [], "usage": usage}, "data: [DONE]\n\n"


def gemini_reply(*parts, finish="STOP", usage=USAGE_METADATA, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "index": 0, **fields}
    if finish:
        candidate["finishReason"] = finish
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m", "responseId": "r1"}


def text_chunk(provider, text):
    if provider == "bedrock":
        return bedrock.delta(text=text)
    if provider == "openai-responses":
        return "".join(responses.opening()) + responses.text_chunk(text)
    if provider == "anthropic":
        return anthropic.opening() + anthropic.text_chunk(text)
    return gemini_reply({"text": text}, finish=None) if provider == "gemini" else chat_chunk(content=text)


def ending(provider):
    if provider == "bedrock":
        return bedrock.ending()
    if provider == "anthropic":
        return anthropic.ending()
    return (gemini_reply({"text": ""}),) if provider == "gemini" else chat_ending()


def says(*pieces):
    """Answers with this text in whichever dialect and form it is asked."""

    def answer(seen):
        if seen.path.startswith("/model/"):
            return bedrock.says(pieces, seen.path.endswith("-stream"))
        if seen.path.endswith("/responses"):
            return responses.says(pieces, seen.body.get("stream"))
        if seen.path.endswith("/messages"):
            return anthropic.says(pieces, seen.body.get("stream"))
        provider = "openai-chat" if "chat/completions" in seen.path else "gemini"
        if "alt=sse" in seen.path or seen.body.get("stream"):
            chunks = [text_chunk(provider, piece) if isinstance(piece, str) else piece for piece in pieces]
            return stream(*chunks, *ending(provider))
        text = "".join(piece for piece in pieces if isinstance(piece, str))
        reply = whole(gemini_reply({"text": text}) if provider == "gemini" else chat_reply(content=text))
        reply.chunks[:0] = [piece for piece in pieces if not isinstance(piece, str)]
        return reply

    return answer
