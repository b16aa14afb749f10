"""Every recorded request that its provider took, sent to a provider of every dialect."""

import base64
import re
from array import array

import pytest

from tests.replay.contents import CONTENTS, camel, listed
from tests.replay.exchanges import check_all, embeddings, generations, in_foreground, most, recorded_answer
from tests.support.dialects import (
    EMBEDDING_CLIENTS,
    EMBEDDING_PROVIDERS,
    PROVIDERS,
    TWO_SIDED,
    addressed,
    says,
)
from tests.support.rules import RULES
from tests.support.shared import needs_shared
from tests.support.specs import validate

pytestmark = needs_shared

SPECS = {
    "bedrock": ("bedrock", "ConverseRequest"),
    "openai-responses": ("openai", "CreateResponse"),
    "anthropic": ("anthropic", "CreateMessageParams"),
    "gemini": ("gemini", "GenerateContentRequest"),
    "openai-chat": ("openai", "CreateChatCompletionRequest"),
}
# What another dialect cannot express and must not drop, so that the request is refused by name.
REFUSABLE = re.compile(
    r"does not support (this tool|this setting|blocking thresholds|(image|audio) output|content of type"
    r"|.* by URL|video/\S+ input)"
)
# Claude has no logprobs, and takes only images, PDFs and text.
BEYOND_CLAUDE = re.compile(
    r"any-anthropic/m does not support (logprobs|(audio|application)/(?!pdf)\S+ input)"
)
# Nor has Converse logprobs, or a format for every kind of file.
BEYOND_CONVERSE = re.compile(r"any-bedrock/m does not support (logprobs|application/(?!pdf)\S+ input)")
# Responses takes no audio, and it and Chat are not known to take files other than PDFs.
BEYOND_OPENAI = re.compile(
    r"any-openai-responses/m does not support audio/|any-openai-\w+/m does not support application/(?!pdf)"
)


def accepted(dialect):
    return [
        in_foreground(each)
        for each in generations(dialect)
        if each["status"] == 200 and isinstance(each["request"], dict)
    ]


def send(gateway, provider, exchange, client, dialect):
    provider.answer(says("Hi"))
    return gateway.post(*addressed(client, f"any-{dialect}/m", exchange["request"], exchange["stream"]))


@pytest.mark.parametrize("dialect", PROVIDERS)
@pytest.mark.parametrize("client", TWO_SIDED)
def test_content_arrives_or_the_request_is_refused_by_name(gateway, provider, client, dialect):
    refused = []

    def check(exchange):
        response = send(gateway, provider, exchange, client, dialect)
        if (
            response.status == 400
            and client != dialect
            and any(
                rule.search(response.text)
                for rule in (REFUSABLE, BEYOND_CLAUDE, BEYOND_CONVERSE, BEYOND_OPENAI)
            )
        ):
            assert not provider.seen
            refused.append(exchange)
            return
        assert response.status == 200, response.text
        body = provider.seen[0].body
        # Some requests lean on stored items, or went to a laxer provider. Within a dialect, they pass.
        own = camel(exchange["request"]) if client == "gemini" else {"store": False} | exchange["request"]
        lax = client == dialect != "anthropic" and RULES[client](own)
        if dialect in RULES and not lax:
            assert (broken := RULES[dialect](body)) is None, broken
        sent, received = CONTENTS[client](exchange["request"]), CONTENTS[dialect](body)
        all_text = "".join(received.texts)
        # Claude and Converse refuse text that is only white space.
        wanted = [text for text in sent.texts if text.strip() or dialect not in ("anthropic", "bedrock")]
        assert all(text in all_text for text in wanted), "text"
        assert received.media == sent.media, "media"
        assert received.calls == sent.calls, f"calls {received.calls}"
        # Other dialects need a result for every call, so a call without one gets one that says so.
        for _ in range(len(sent.calls) - len(sent.results) if client != dialect else 0):
            received.results.remove(next(each for each in received.results if "was not run" in repr(each)))
        assert sorted(map(repr, received.results)) == sorted(map(repr, sent.results)), (
            f"results {received.results}"
        )
        # Or only the allowed ones are offered.
        if not {"toolConfig.functionCallingConfig", "tool_choice"} & set(response.emulated):
            assert received.tools == sent.tools, f"tools {received.tools}"
        # OpenAI lists two audio formats. Other providers of its dialect take more, so they get to decide.
        if client != dialect and not re.search(r'"format":"(?!wav|mp3)\w+"}}', provider.seen[0].raw.decode()):
            validate(*SPECS[dialect], body)

    # A cache that Google holds means nothing to another provider.
    exchanges = [
        each for each in accepted(client) if client == dialect or not each["request"].get("cachedContent")
    ]
    check_all(exchanges, check, at_least=most(client, 1000))
    assert len(refused) < len(exchanges) / 4


def lost_leaves(sent, received, path=""):
    """Where `received` lacks or changes something that `sent` has."""
    if (
        sent in (None, [], {}, "")
        or sent is False
        or (path, sent) == (".top_logprobs", 0)
        or sent == received
    ):
        return []
    if isinstance(sent, dict) and isinstance(received, dict):
        return [lost for key in sent for lost in lost_leaves(sent[key], received.get(key), f"{path}.{key}")]
    if isinstance(sent, list) and isinstance(received, list) and len(sent) == len(received):
        return [lost for pair in zip(sent, received, strict=True) for lost in lost_leaves(*pair, f"{path}[]")]
    if isinstance(sent, dict) and received is None:
        return lost_leaves(sent, {}, path)
    return [path]


# Each way in which a request may change between two ends of one dialect, with its reason.
REWRITTEN = re.compile(
    "|".join(
        [
            r"^\.model$",  # The provider's name for it.
            r"tool_calls\[]\.index$",  # An echo of the stream's numbering, which no provider reads.
            r"^\.(tool_choice|parallel_tool_calls)$",  # Void without tools; `any` is `required`.
            # A number, `default` and `text` say nothing more.
            r"^\.(logprobs|reasoning_effort|response_format\.type)$",
            r"^\.systemInstruction\.role$",  # Google ignores it.
            r"inlineData\.data$|thinkingLevel$|responseModalities\[]$",  # Standard base64, upper-case enums.
            r"content\[]\.caller\.type$",  # `direct` is the default.
            r"content\[]\.(id|tool_use_id)$",  # An id that two calls share is made unique.
            r"^\.(tools|contents)$",  # Declarations share one list, and a model's chunks one turn.
        ]
    )
)


@pytest.mark.parametrize("dialect", TWO_SIDED)
def test_within_one_dialect_every_field_passes(gateway, provider, dialect):
    def check(exchange):
        send(gateway, provider, exchange, dialect, dialect)
        assert provider.seen, "refused"
        sent, received = exchange["request"], provider.seen[0].body
        if dialect == "gemini":
            sent, received = camel(sent), camel(received)
            for body in (sent, received):  # Declarations come first.
                body["tools"] = sorted(
                    listed(body.get("tools")), key=lambda tool: "functionDeclarations" not in tool
                )
        if dialect == "openai-responses":  # Reasoning state is asked for too, as the provider keeps none.
            received["include"] = received.get("include", [])[: len(sent.get("include", []))]
            sent = sent | {"store": None}  # The gateway stores the response itself.
        lost = {path for path in lost_leaves(sent, received) if not REWRITTEN.search(path)}
        assert not lost, str(lost)

    check_all(accepted(dialect), check, at_least=most(dialect, 1000))


def vectors_of(dialect, reply):
    if dialect == "gemini":
        return [item["values"] for item in reply["embeddings"]]
    return [
        list(array("f", base64.b64decode(vector))) if isinstance(vector := item["embedding"], str) else vector
        for item in reply["data"]
    ]


def texts_of(dialect, request):
    if dialect == "gemini":
        return ["\n".join(part["text"] for part in item["content"]["parts"]) for item in request["requests"]]
    return request["input"] if isinstance(request["input"], list) else [request["input"]]


@pytest.mark.parametrize("client", EMBEDDING_CLIENTS)
@pytest.mark.parametrize("dialect", EMBEDDING_PROVIDERS)
def test_embeddings_arrive_intact(gateway, provider, dialect, client):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        model, texts = f"any-{dialect}/m", texts_of(dialect, exchange["request"]) or ["x"]
        if client == "gemini":
            body = {"requests": [{"content": {"parts": [{"text": text}]}} for text in texts]}
            response = gateway.post(f"/v1beta/models/{model}:batchEmbedContents", body)
        else:
            prefix = "/merge" if client == "merge" else ""
            response = gateway.post(f"{prefix}/v1/embeddings", {"model": model, "input": texts})
        if exchange["status"] != 200:
            assert response.status >= 400 and response.json["error"]["message"]
            return
        assert response.status == 200, response.text
        assert texts_of(dialect, provider.body) == texts
        reply = response.json
        assert vectors_of(client, reply) == vectors_of(dialect, exchange["response"]), "vectors"
        recorded = exchange["response"]
        tokens = recorded.get("usage", {}).get("prompt_tokens") or recorded.get("usageMetadata", {}).get(
            "promptTokenCount"
        )
        got = reply.get("usageMetadata", {}).get("promptTokenCount") or reply.get("usage", {}).get(
            "prompt_tokens"
        )
        assert (got or None) == tokens, "usage"
        names = {
            "gemini": ("gemini", "BatchEmbedContentsResponse"),
            "merge": ("merge", "EmbeddingResponseSchema"),
            "openai-chat": ("openai", "CreateEmbeddingResponse"),
        }
        validate(*names[client], reply)

    check_all(embeddings(dialect), check, at_least=30)
