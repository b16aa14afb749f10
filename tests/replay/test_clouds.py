"""The clouds' recordings that the tests of each dialect do not reach."""

import base64
import json
import re
from urllib.parse import unquote

import pytest

from tests.replay.contents import CONTENTS, camel
from tests.replay.exchanges import body_of, check_all, generations, in_foreground, recorded_answer, wire_bytes
from tests.replay.test_replies import with_accepted_differences
from tests.replay.test_requests import vectors_of
from tests.support import bedrock
from tests.support.dialects import CLIENTS, EMBEDDING_CLIENTS, PROVIDERS, addressed, ask, hello, says
from tests.support.gateway import Gateway
from tests.support.outcomes import READERS
from tests.support.provider import stream, whole
from tests.support.rules import RULES
from tests.support.shared import needs_shared, recordings
from tests.support.specs import validate

pytestmark = needs_shared


@pytest.fixture(scope="module")
def clouds(running_provider, tmp_path_factory):
    own = {
        "bedrock": "",
        "vertex": 'project = "p"',
        "azure": 'dialect = "openai-chat"',
        "azure-responses": 'preset = "azure"\ndialect = "openai-responses"',
    }
    config = "".join(
        f'[providers.{name}]\nbase_url = "{running_provider.url}"\napi_key = "dummy-key"\n{more}\n'
        for name, more in own.items()
    )
    with Gateway(tmp_path_factory.mktemp("clouds"), config + "[media]\nfetch = false\n") as gateway:
        yield gateway


def matching(name, path, provider=None):
    return [
        each
        for each in recordings(name)
        if re.search(path, each["path"]) and provider in (None, each["provider"])
    ]


def model_of(exchange):
    return unquote(re.search(r"/models?/([^/]+)(/[\w-]+|:[a-zA-Z?=]+)$", exchange["path"])[1])


def check_reply(response, client, recorded):
    expected, got = (with_accepted_differences(each, client) for each in (recorded, response.outcome))
    assert got == expected, f"{got} for {expected}"


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("name", "dialect", "file", "path", "at_least"),
    [
        ("vertex", "gemini", "vertex", "enerateContent", 180),
        ("azure", "openai-chat", "openai-chat", "/openai/deployments", 1),
        ("azure-responses", "openai-responses", "openai-responses", "/responses", 5),
    ],
)
def test_replies_and_errors_arrive_intact(clouds, provider, name, dialect, file, path, at_least, client):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        response = ask(clouds, client, f"{name}/m", exchange["stream"])
        if "UNEXPECTED_TOOL_CALL" in body_of(exchange):  # A failure, for which only Gemini has a finish.
            assert "UNEXPECTED_TOOL_CALL" in response.text and response.outcome.finish != "stop"
            return
        assert response.status == exchange["status"], response.text
        if response.status == 200:
            check_reply(response, client, READERS[dialect](body_of(exchange)))

    check_all(matching(file, path, None if file == "vertex" else "azure"), check, at_least)


@pytest.mark.parametrize("dialect", ["vertex", *PROVIDERS])
def test_vertex_requests_reach_every_provider_or_are_refused_by_name(clouds, gateway, provider, dialect):
    def check(exchange):
        provider.answer(says("Hi"))
        through, model = (
            (clouds, f"vertex/{model_of(exchange)}") if dialect == "vertex" else (gateway, f"any-{dialect}/m")
        )
        response = through.post(*addressed("gemini", model, exchange["request"], exchange["stream"]))
        if (
            response.status == 400
            and dialect not in ("vertex", "gemini")
            and "does not support" in response.text
        ):
            return
        assert response.status == 200, response.text
        sent, received = (
            CONTENTS["gemini"](exchange["request"]),
            CONTENTS.get(dialect, CONTENTS["gemini"])(provider.body),
        )
        assert all(text in "".join(received.texts) for text in sent.texts if text.strip()), "text"
        assert (received.media, received.calls) == (sent.media, sent.calls), "media or calls"
        # An older model takes calls that have no result, and within a dialect they pass.
        lax = dialect == "gemini" and RULES[dialect](camel(exchange["request"]))
        if dialect in RULES and not lax:
            assert (broken := RULES[dialect](provider.body)) is None, broken
        if dialect == "vertex":
            assert provider.seen[0].path.endswith(exchange["path"].partition("/publishers")[2]), "path"
            assert camel(exchange["request"]).keys() - {"generationConfig"} <= provider.body.keys(), "fields"

    check_all([each for each in matching("vertex", "enerateContent") if each["status"] == 200], check, 170)


@pytest.mark.parametrize("client", [name for name in CLIENTS if name in CONTENTS and name != "gemini"])
def test_other_dialects_requests_fit_vertexs_description(clouds, provider, client):
    def check(exchange):
        provider.answer(says("Hi"))
        if (
            clouds.post(
                *addressed(client, "vertex/gemini-2.5-flash", in_foreground(exchange)["request"])
            ).status
            == 200
        ):
            validate("vertex", "GoogleCloudAiplatformV1GenerateContentRequest", provider.body)
            served.append(exchange)

    served, exchanges = (
        [],
        [each for each in generations(client) if each["status"] == 200 and each["request"]][::5],
    )
    check_all(exchanges, check, 100)
    assert len(served) > len(exchanges) / 2


@pytest.mark.parametrize("client", CLIENTS)
def test_claudes_replies_from_invoke_model_are_anthropics_own(gateway, provider, client):
    """The gateway uses Converse for Claude, so these can only come by way of Anthropic's dialect."""

    def check(exchange):
        answer = whole(exchange["response"])
        if exchange["stream"]:
            chunks = (payload["bytes"] for _, payload in bedrock.parse_events(wire_bytes(exchange)))
            answer = stream(*(json.loads(base64.b64decode(chunk)) for chunk in chunks))
        provider.answer(answer)
        check_reply(
            ask(gateway, client, "any-anthropic/m", exchange["stream"]),
            client,
            READERS["anthropic"]("".join(answer.chunks)),
        )

    check_all([each for each in matching("bedrock", r"claude.*/invoke") if each["status"] == 200], check, 25)


def as_anthropic(block):
    ((kind, value),) = block.items()
    if kind in ("image", "document") and "bytes" in value["source"]:
        data = value["source"]["bytes"]
        if value["format"] == "txt":
            return {"type": "text", "text": base64.b64decode(data).decode()}
        media_type = f"{'image' if kind == 'image' else 'application'}/{value['format']}"
        return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}
    if kind == "toolUse":
        return {"type": "tool_use", "id": value["toolUseId"], "name": value["name"], "input": value["input"]}
    if kind == "toolResult":
        return {
            "type": "tool_result",
            "tool_use_id": value["toolUseId"],
            "content": as_anthropic_blocks(value["content"]),
        }
    return (
        {"type": "text", "text": value if kind == "text" else json.dumps(value)}
        if kind in ("text", "json")
        else None
    )


def as_anthropic_blocks(blocks):
    return list(filter(None, map(as_anthropic, blocks)))


def test_converse_requests_are_rebuilt_from_the_same_conversation(clouds, provider):
    """No client speaks Converse, so each recording is first put as an Anthropic client would put it."""

    def check(exchange):
        recorded = exchange["request"]
        specs = [
            tool["toolSpec"] for tool in recorded.get("toolConfig", {}).get("tools", []) if "toolSpec" in tool
        ]
        request = {
            "max_tokens": 4096,
            "system": as_anthropic_blocks(recorded.get("system", [])),
            "messages": [
                {**turn, "content": as_anthropic_blocks(turn["content"])} for turn in recorded["messages"]
            ],
            "tools": [{"name": spec["name"], "input_schema": spec["inputSchema"]["json"]} for spec in specs],
        }
        provider.answer(says("Hi"))
        response = clouds.post(
            *addressed("anthropic", f"bedrock/{model_of(exchange)}", request, exchange["stream"])
        )
        assert response.status == 200, response.text
        assert provider.seen[0].path == exchange["path"], "path"
        assert RULES["bedrock"](provider.body) is None, RULES["bedrock"](provider.body)
        validate("bedrock", "ConverseRequest", provider.body)
        sent, received = CONTENTS["anthropic"](request), CONTENTS["bedrock"](provider.body)
        assert set(filter(str.strip, sent.texts)) <= set(received.texts), "text"
        assert (received.media, received.calls, received.tools) == (sent.media, sent.calls, sent.tools), (
            "content"
        )

    # Left out: what Anthropic's dialect cannot say, which is video, files in S3 and Nova's own tools.
    usable = [
        each
        for each in generations("bedrock")
        if not re.search('"(video|s3Location|server_tool_use)"', json.dumps(each["request"]))
    ]
    check_all(
        [each for each in usable if each["status"] == 200 and isinstance(each["request"], dict)], check, 170
    )


def recorded_embeddings(exchange):
    """The texts, and their vectors."""
    request, reply = exchange["request"], exchange["response"]
    if "texts" in request:
        vectors = reply["embeddings"]
        return request["texts"], vectors["float"] if isinstance(vectors, dict) else vectors
    if "inputText" in request:
        return [request["inputText"]], [reply["embedding"]]
    if "instances" in request:
        return [each["content"] for each in request["instances"]], [
            each["embeddings"]["values"] for each in reply["predictions"]
        ]
    if "content" in request:
        return [request["content"]["parts"][0]["text"]], [reply["embedding"]["values"]]
    return [request["singleEmbeddingParams"]["text"]["value"]], [reply["embeddings"][0]["embedding"]]


@pytest.mark.parametrize("client", EMBEDDING_CLIENTS)
@pytest.mark.parametrize(("name", "at_least"), [("bedrock", 28), ("vertex", 3)])
def test_embeddings_arrive_intact(clouds, provider, name, at_least, client):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        model, (texts, vectors) = f"{name}/{model_of(exchange)}", recorded_embeddings(exchange)
        if client == "gemini":
            body = {"requests": [{"content": {"parts": [{"text": text}]}} for text in texts]}
            response = clouds.post(f"/v1beta/models/{model}:batchEmbedContents", body)
        else:
            response = clouds.post(
                f"{'/merge' if client == 'merge' else ''}/v1/embeddings", {"model": model, "input": texts}
            )
        assert response.status == 200, response.text
        assert vectors_of(client, response.json) == vectors, "vectors"
        assert recorded_embeddings({**exchange, "request": provider.body})[0] == texts, "texts"
        assert provider.body.keys() <= exchange["request"].keys(), "fields"
        assert provider.seen[0].path.rpartition("/model")[2] == exchange["path"].rpartition("/model")[2], (
            "path"
        )

    check_all(matching(name, r"embed.*(/invoke|:predict|:embedContent)|profile.*/invoke"), check, at_least)


@pytest.mark.parametrize(
    ("name", "path", "at_least"), [("bedrock", "/count-tokens", 9), ("vertex", ":countTokens", 3)]
)
def test_token_counts_and_their_errors_arrive_intact(clouds, provider, name, path, at_least):
    def check(exchange):
        provider.answer(recorded_answer(exchange))
        response = clouds.post(f"/v1beta/models/{name}/m:countTokens", hello("gemini"))
        recorded = exchange["response"]
        assert response.status == exchange["status"], response.text
        assert response.json.get("totalTokens") == recorded.get("inputTokens", recorded.get("totalTokens"))

    check_all(matching(name, path), check, at_least)
