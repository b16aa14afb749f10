"""What goes wrong on the way to Bedrock and back. Every upstream body must keep Converse's rules."""

import json

import pytest

from tests.support import anthropic, bedrock
from tests.support.bedrock import answers, delta, ending, event, events
from tests.support.dialects import CLIENTS, ask, both_ways
from tests.support.outcomes import frames
from tests.support.provider import whole
from tests.support.rules.bedrock import broken_rule
from tests.support.samples import (
    PNG,
    WEATHER_SCHEMA,
    b64,
    chat_call,
    chat_tools,
    gemini_tools,
    pdf,
    user_parts,
)

CLAUDE = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "bedrock/us.amazon.nova-pro-v1:0"
LLAMA = "bedrock/us.meta.llama4-maverick-17b-instruct-v1:0"
THOUGHTS = [
    {"reasoningContent": {"reasoningText": {"text": "Hmm ☃", "signature": "c2lnbmVk"}}},
    {"reasoningContent": {"redactedContent": "c2VjcmV0"}},
]
USE = {"toolUse": {"toolUseId": "tooluse_1", "name": "weather", "input": {"city": "Oslo"}}}
POINT = {"cachePoint": {"type": "default"}}
TOOLS = chat_tools("weather")

every_client = pytest.mark.parametrize("client", CLIENTS)


@pytest.fixture
def send(gateway, provider):
    def send(*messages, model=CLAUDE, client="openai-chat", streamed=False, reply=None, **fields):
        provider.answer(reply or answers({"text": "Hi"}))
        response = ask(
            gateway, client, model, streamed, **({"messages": messages} if messages else {}), **fields
        )
        assert response.status == 200, response.text
        assert broken_rule(provider.body) is None
        return response, provider.body

    return send


def user(content="Hello"):
    return {"role": "user", "content": content}


def calling(*calls, **fields):
    return {"role": "assistant", "tool_calls": calls or [chat_call()], **fields}


def result(call_id="c1", content="Sunny"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def marked(text, **mark):
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral", **mark}}


@both_ways
@pytest.mark.parametrize("next_model", [CLAUDE, NOVA])
def test_signed_and_redacted_thinking_return_in_place_and_only_to_claude(send, streamed, next_model):
    options = {"client": "gemini", "streamed": streamed, "tools": gemini_tools("weather")}
    options["generationConfig"] = {"thinkingConfig": {"thinkingBudget": 2048}}
    first, _ = send(reply=answers(*THOUGHTS, USE, reason="tool_use"), **options)
    parts = [part for chunk in frames(first.text) for part in chunk["candidates"][0]["content"]["parts"]]
    answer = {"functionResponse": {"name": "weather", "response": {"output": "Sunny"}}}
    contents = [*user_parts({"text": "Hello"}), {"role": "model", "parts": parts}, *user_parts(answer)]

    second, body = send(model=next_model, contents=contents, **options)

    assert body["messages"][1]["content"] == ([*THOUGHTS, USE] if next_model == CLAUDE else [USE])
    assert bool(second.dropped) == (next_model == NOVA)


@both_ways
def test_thinking_survives_a_client_that_echoes_only_the_call(send, streamed):
    use = {"toolUse": USE["toolUse"] | {"toolUseId": f"tooluse_bare_{streamed}"}}
    options = {"streamed": streamed, "tools": TOOLS, "reasoning_effort": "low"}
    first, _ = send(user(), reply=answers(*THOUGHTS, use, reason="tool_use"), **options)
    choices = [
        choice.get("delta") or choice.get("message") or {}
        for each in frames(first.text)
        for choice in each["choices"]
    ]
    call_id = next(choice["tool_calls"][0]["id"] for choice in choices if choice.get("tool_calls"))

    _, body = send(user(), calling(chat_call(call_id)), result(call_id), **options)

    assert body["messages"][1]["content"][:2] == THOUGHTS
    assert body["additionalModelRequestFields"]["thinking"]["type"] == "enabled"


@both_ways
def test_unsigned_thinking_is_left_out_and_reported(send, streamed):
    response, body = send(
        user(),
        calling(reasoning_content="Hmm"),
        result(),
        tools=TOOLS,
        reasoning_effort="low",
        streamed=streamed,
    )
    assert "Hmm" not in json.dumps(body) and "reasoning_effort" in response.dropped


@both_ways
@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({"max_tokens": 500}, False),
        ({"max_tokens": 3000, "temperature": 0.2}, True),
        ({"tools": TOOLS, "tool_choice": "required"}, False),
    ],
)
def test_thinking_gives_way_to_the_output_limit_and_to_a_forced_tool(send, streamed, fields, thinks):
    response, body = send(reasoning_effort="high", streamed=streamed, **fields)
    assert ("budget_tokens" in json.dumps(body)) == thinks
    assert body.get("inferenceConfig", {}).get("maxTokens") == fields.get("max_tokens")
    assert "reasoning_effort" in response.dropped + response.emulated


def test_asking_only_to_see_thoughts_keeps_the_rules_of_thinking(send):
    config = {"temperature": 0, "topK": 64, "thinkingConfig": {"includeThoughts": True}}
    _, body = send(client="gemini", generationConfig=config)
    assert body["additionalModelRequestFields"].keys() == {"thinking"}


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("openai.gpt-oss-120b-1:0", "none", {"reasoning_effort": "low"}),
        ("qwen.qwen3-32b-v1:0", "high", {"reasoning_config": "high"}),
        ("qwen.qwen3-32b-v1:0", "none", None),
        (
            "us.amazon.nova-2-lite-v1:0",
            "low",
            {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}},
        ),
        ("us.amazon.nova-pro-v1:0", "low", None),
    ],
)
def test_each_family_is_asked_to_reason_in_its_own_words(send, model, effort, expected):
    assert (
        send(model=f"bedrock/{model}", reasoning_effort=effort)[1].get("additionalModelRequestFields")
        == expected
    )


@both_ways
def test_a_call_keeps_its_result_though_it_has_none_or_broken_arguments(send, streamed):
    calls = calling(chat_call("a", arguments='{"city":'), chat_call("b"))
    response, body = send(user(), calls, result("a"), user("Go on"), tools=TOOLS, streamed=streamed)
    assert [len(json.dumps(turn).split("toolUseId")) - 1 for turn in body["messages"]] == [0, 2, 2]
    assert response.emulated


@both_ways
def test_ids_that_would_be_refused_or_repeat_are_aliased_the_same_way_on_every_turn(send, streamed):
    step = [calling(chat_call("fn.read:0")), result("fn.read:0")]
    _, earlier = send(user(), *step, *step, model=LLAMA, tools=TOOLS, streamed=streamed)
    _, later = send(user(), *step, *step, *step, model=LLAMA, tools=TOOLS, streamed=streamed)
    assert later["messages"][:5] == earlier["messages"]


@both_ways
def test_names_that_would_be_refused_are_aliased_apart_and_restored(send, streamed):
    names = ["a.b", "a:b", "x" * 70 + "1", "x" * 70 + "2"]

    def call_each(seen):
        specs = [tool["toolSpec"] for tool in seen.body["toolConfig"]["tools"]]
        uses = [
            {"toolUse": {"toolUseId": f"t{at}", "name": spec["name"], "input": {}}}
            for at, spec in enumerate(specs)
        ]
        return answers(*uses, reason="tool_use")(seen)

    response, _ = send(tools=chat_tools(*names), reply=call_each, streamed=streamed)
    assert response.outcome.calls == [(name, {}) for name in names]


@both_ways
@pytest.mark.parametrize(
    ("model", "inside"),
    [
        (CLAUDE, ["image", "document"]),
        (NOVA, ["image"]),
        ("bedrock/us.mistral.pixtral-large-2502-v1:0", ["document"]),
    ],
)
def test_media_in_a_result_stays_media_inside_it_or_after_it(send, streamed, model, inside):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64(PNG)}"}}
    file = {
        "type": "file",
        "file": {"filename": "a.b.pdf", "file_data": f"data:application/pdf;base64,{b64(pdf('x'))}"},
    }
    _, body = send(
        user([file]), calling(), result(content=[image, file]), model=model, tools=TOOLS, streamed=streamed
    )
    first, *after = [block for turn in body["messages"][2:] for block in turn["content"]]
    kinds = [
        [kind for block in blocks for kind in block if kind in ("image", "document")]
        for blocks in (first["toolResult"]["content"], after)
    ]
    assert kinds == [inside, [kind for kind in ("image", "document") if kind not in inside]]


@both_ways
def test_blank_text_and_empty_turns_are_left_out(send, streamed):
    blanks = [
        {"role": "system", "content": " "},
        user("One"),
        {"role": "assistant", "content": ""},
        user(" "),
        user("Two"),
    ]
    _, body = send(
        *blanks, calling(content="\n"), result(content=""), model=LLAMA, tools=TOOLS, streamed=streamed
    )
    assert body["messages"][0]["content"] == [{"text": "One"}, {"text": "Two"}] and "system" not in body


@both_ways
def test_a_blank_stop_sequence_is_applied_by_the_gateway(send, streamed):
    response, body = send(stop=["\n", "END"], reply=answers({"text": "One\nTwo"}), streamed=streamed)
    assert (response.outcome.text, body["inferenceConfig"]["stopSequences"]) == ("One", ["END"])


@both_ways
def test_an_anthropic_client_gets_thinking_back_in_place_and_can_ask_for_citations(send, streamed):
    source = {"type": "text", "media_type": "text/plain", "data": "Oslo is sunny."}
    question = user(
        [{"type": "document", "source": source, "title": "a.txt", "citations": {"enabled": True}}]
    )
    options = {
        "client": "anthropic",
        "streamed": streamed,
        "tools": [{"name": "weather", "input_schema": WEATHER_SCHEMA}],
    }
    options["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    first, _ = send(
        question, reply=answers(*THOUGHTS, {"text": "Let me see"}, USE, reason="tool_use"), **options
    )
    echoed = anthropic.parsed(first.text)["content"]
    answer = user([{"type": "tool_result", "tool_use_id": echoed[-1]["id"], "content": "", "is_error": True}])

    _, body = send(question, {"role": "assistant", "content": echoed}, answer, **options)

    assert body["messages"][1]["content"] == [*THOUGHTS, {"text": "Let me see"}, USE]
    assert body["messages"][0]["content"][-1]["document"]["citations"] == {"enabled": True}


def test_a_conversation_is_made_to_start_with_the_user(send):
    response, body = send({"role": "assistant", "content": "Welcome"}, user())
    assert body["messages"][1]["content"] == [{"text": "Welcome"}] and response.emulated == ["messages"]


@pytest.mark.parametrize("fields", [{}, {"tools": TOOLS, "tool_choice": "none"}])
@pytest.mark.parametrize("model", [CLAUDE, NOVA])
def test_tool_history_survives_a_request_that_allows_no_calls(send, model, fields):
    _, body = send(user(), calling(), result(), user("Sum up"), model=model, **fields)
    assert "Oslo" in json.dumps(body["messages"]) and "Sunny" in json.dumps(body["messages"])
    if model == CLAUDE:
        assert body["additionalModelRequestFields"] == {"tool_choice": {"type": "none"}}
    else:
        assert ("toolConfig" in body) == (not fields)


@both_ways
def test_cache_marks_are_kept_within_the_limit_and_in_order_of_lifetime(send, streamed):
    blocks = [marked("a"), marked("b"), marked("c", ttl="1h"), marked("d")]
    response, body = send({"role": "system", "content": [marked("s")]}, user(blocks), streamed=streamed)
    hour = {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert body["system"] == [{"text": "s"}, hour]
    assert body["messages"][0]["content"] == [
        {"text": "a"},
        {"text": "b"},
        hour,
        {"text": "c"},
        hour,
        {"text": "d"},
        POINT,
    ]
    assert response.dropped == ["messages[1].content[0].cache_control"]


@pytest.mark.parametrize(("model", "expected"), [(CLAUDE, [1, 0, 1]), (NOVA, [1, 0, 0]), (LLAMA, [0, 0, 0])])
def test_a_conversation_gets_cache_points_where_its_model_takes_them(send, model, expected):
    assert "cachePoint" not in json.dumps(send(user(), model=model, tools=TOOLS)[1])
    _, body = send(user(), calling(), result(), model=model, tools=TOOLS)
    assert [turn["content"].count(POINT) for turn in body["messages"]] == expected
    assert (POINT in body["toolConfig"]["tools"]) == (model == CLAUDE)


def test_an_output_schema_is_closed_and_its_limits_described(send):
    schema = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 3}}}
    response, body = send(
        response_format={"type": "json_schema", "json_schema": {"name": "r", "schema": schema}}
    )
    sent = json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
    assert "minimum" in sent["properties"]["age"]["description"] and response.emulated == ["response_format"]


def test_a_tool_whose_schema_is_a_union_keeps_all_its_properties(send):
    union = {
        "anyOf": [WEATHER_SCHEMA, {"$ref": "#/$defs/Zip"}],
        "$defs": {"Zip": {"properties": {"zip": {}}}},
    }
    _, body = send(
        tools=[{"type": "function", "function": {"name": "f", "description": "", "parameters": union}}]
    )
    assert list(body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"]["properties"]) == [
        "city",
        "zip",
    ]


@every_client
def test_a_stream_may_be_split_anywhere(send, client):
    data = b"".join(
        [
            event("messageStart", role="assistant"),
            delta(text="snö ☃"),
            event("novelty"),
            delta(text="!"),
            *ending(),
        ]
    )
    pieces = [piece for at in range(0, len(data), 37) for piece in (data[at : at + 37], 0.001)]
    outcome = send(client=client, streamed=True, reply=events(*pieces))[0].outcome
    assert (outcome.text, outcome.finish, outcome.usage[:3]) == ("snö ☃!", "stop", (10, 5, 15))


@every_client
def test_interleaved_calls_come_out_whole(send, client):
    other = {"toolUse": {"toolUseId": "t2", "name": "weather", "input": {"city": "Rome"}}}
    pairs = zip(bedrock.block_events(0, USE), bedrock.block_events(1, other), strict=True)
    reply = events(*(each for pair in pairs for each in pair), *ending("tool_use"))
    calls = send(client=client, streamed=True, reply=reply)[0].outcome.calls
    assert calls == [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]


@every_client
@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (bedrock.exception("modelStreamErrorException", "It broke"), "It broke"),
        (
            bedrock.frame({":message-type": "error", ":error-code": "X", ":error-message": "It broke"}, b""),
            "It broke",
        ),
        (delta(text="more").replace(b"more", b"mare") + b"".join(ending()), "damaged"),
        (b"\x00\x7f" + delta(text="more")[2:], "damaged"),
        (delta(text="more")[:-3], "before finishing"),
        (b"", "before finishing"),
    ],
    ids=["exception", "error", "payload", "length", "half", "end"],
)
def test_a_failure_after_output_ends_the_stream_as_a_failure(send, client, tail, message):
    outcome = send(client=client, streamed=True, reply=events(delta(text="Hi") + tail))[0].outcome
    assert message in outcome.error and outcome.finish is None


@every_client
def test_throttling_at_the_start_of_a_stream_is_a_429(gateway, provider, client):
    provider.answer(
        events(
            event("messageStart", role="assistant"),
            bedrock.exception("throttlingException", "Too many tokens"),
        )
    )
    assert ask(gateway, client, CLAUDE, True).status == 429


@both_ways
@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, {"message": "Input is too long for requested model."}, (400, "context_length_exceeded")),
        (429, {"message": "Too many tokens, please wait before trying again."}, (429, "rate_limit_exceeded")),
        (
            403,
            {"Message": "Authentication failed: Please make sure your API Key is valid."},
            (502, "provider_error"),
        ),
        (
            403,
            {"message": "You don't have access to the model with the specified model ID."},
            (403, "permission_denied"),
        ),
        (424, {"message": "The model failed"}, (502, "provider_error")),
    ],
)
def test_errors_are_told_apart(gateway, provider, streamed, status, body, expected):
    provider.answer(whole(body, status))
    response = ask(gateway, "openai-chat", CLAUDE, streamed)
    assert (response.status, response.json["error"]["code"]) == expected


@both_ways
@every_client
def test_a_malformed_answer_is_not_a_success(gateway, provider, client, streamed):
    provider.answer(answers({"text": "Hi"}, reason="malformed_tool_use"))
    response = ask(gateway, client, NOVA, streamed)
    assert response.outcome.finish != "stop" and "malformed_tool_use" in response.text


@both_ways
def test_cached_tokens_are_counted_and_billed_once(gateway, send, streamed):
    details = [{"ttl": "5m", "inputTokens": 200}, {"ttl": "1h", "inputTokens": 100}]
    cached = {"cacheReadInputTokens": 1000, "cacheWriteInputTokens": 300, "cacheDetails": details}
    response, _ = send(
        reply=answers({"text": "Hi"}, usage=bedrock.USAGE | cached | {"totalTokens": 1315}), streamed=streamed
    )
    assert response.outcome.usage == (1310, 5, 1315, 1000)
    usage = gateway.get(f"/admin/logs/{response.headers['x-request-id']}").json["usage"]
    assert [usage[name] for name in ("input", "cache_read", "cache_write", "cache_write_1h")] == [
        10,
        1000,
        200,
        100,
    ]


@both_ways
def test_a_citation_points_at_its_own_span(send, streamed):
    citation = {"title": "Atlas", "location": {"web": {"url": "https://example.com/"}}}
    cited = {"citationsContent": {"content": [{"text": "Oslo"}], "citations": [citation]}}
    response, _ = send(reply=answers({"text": "☃ in "}, cited, {"text": "."}), streamed=streamed)
    assert response.outcome.text == "☃ in Oslo."
    assert '"start_index":5,"end_index":9' in response.text


def test_an_arn_is_one_segment_of_the_path(send, provider):
    send(model="bedrock/arn:aws:bedrock:us-east-1:0:inference-profile/../x?y")
    assert (
        provider.seen[0].path
        == "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A0%3Ainference-profile%2F..%2Fx%3Fy/converse"
    )


def test_tokens_are_counted_by_the_model_and_not_by_its_inference_profile(gateway, provider):
    provider.answer(whole({"inputTokens": 21}))
    request = {
        "contents": user_parts({"text": "Hi"}),
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "tools": gemini_tools("f"),
    }

    response = gateway.post(f"/v1beta/models/{CLAUDE}:countTokens", {"generateContentRequest": request})

    assert response.json == {
        "totalTokens": 21,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 21}],
    }
    assert provider.seen[0].path == "/model/anthropic.claude-sonnet-4-5-20250929-v1%3A0/count-tokens"
    assert provider.body["input"]["converse"].keys() == {"messages", "system", "toolConfig"}


@pytest.mark.parametrize(("media_type", "turns"), [("text/csv", 5), ("application/pdf", 3)])
def test_a_document_that_bedrock_would_put_before_claudes_results_gets_its_own_turn(send, media_type, turns):
    data = b64(b"a,b" if media_type == "text/csv" else pdf("Text"))
    attached = {"type": "file", "file": {"filename": "a", "file_data": f"data:{media_type};base64,{data}"}}

    _, body = send(user(), calling(), result(), user([attached]), tools=TOOLS)

    assert len(body["messages"]) == turns and any(
        "document" in each for each in body["messages"][-1]["content"]
    )


def test_fable_is_asked_for_a_schema_in_words(send):
    wanted = {"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER_SCHEMA}}
    model, reply = "bedrock/global.anthropic.claude-fable-5-1", answers({"text": '{"city": "Oslo"}'})

    _, body = send(model=model, reply=reply, response_format=wanted)

    assert "outputConfig" not in body and "JSON Schema" in body["system"][0]["text"]


@pytest.mark.parametrize(("asked", "given"), [("none", "low"), ("max", "max")])
def test_glm_that_always_reasons_takes_every_effort(send, asked, given):
    _, body = send(model="bedrock/global.zai.glm-5.3", reasoning_effort=asked)

    assert body["additionalModelRequestFields"] == {"reasoning_effort": given}
