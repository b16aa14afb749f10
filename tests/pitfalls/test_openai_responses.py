"""Responses clients on other providers, and other clients on a Responses provider."""

import json

import pytest

from tests.support import anthropic, responses
from tests.support.accounts import log_of, new_key
from tests.support.dialects import (
    PROVIDER_KEY,
    ask,
    both_ways,
    chat_chunk,
    chat_ending,
    chat_reply,
    gemini_reply,
    says,
)
from tests.support.gateway import Gateway
from tests.support.outcomes import frames
from tests.support.provider import stream, whole
from tests.support.rules.openai_responses import broken_rule
from tests.support.samples import PNG, WEATHER_SCHEMA, b64, chat_call, chat_tools, gemini_tools

CLIENT = "openai-responses"
NATIVE = "openai-responses/m"

QUESTION = {"role": "user", "content": "Weather?"}
WEATHER = {"type": "function", "name": "weather", "parameters": WEATHER_SCHEMA}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
PATCH = {"type": "custom", "name": "patch", "description": "Edits files.", "format": GRAMMAR}
CLOCK = {"type": "namespace", "name": "clock", "description": "Time.", "tools": [WEATHER | {"name": "now"}]}


def gemini_says(*parts, **fields):
    chunks = [*(gemini_reply(part, finish=None) for part in parts[:-1]), gemini_reply(parts[-1], **fields)]
    return lambda seen: stream(*chunks) if "alt=sse" in seen.path else whole(gemini_reply(*parts, **fields))


def chat_says(finish="stop", **message):
    chunks = chat_chunk(**message), *chat_ending(finish)
    return lambda seen: stream(*chunks) if seen.body.get("stream") else whole(chat_reply(finish, **message))


def chat_calls(name, arguments):
    return chat_says("tool_calls", tool_calls=[chat_call("c1", name, json.dumps(arguments), index=0)])


def output_of(gateway, model, streamed, **fields):
    reply = ask(gateway, CLIENT, model, streamed, **fields)
    assert reply.status == 200, reply.text
    responses.check_with_sdk(reply.text)
    return responses.final(reply.text)["output"]


def result(call_id="c1", output="Sunny"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


@both_ways
def test_signatures_travel_in_reasoning_items_and_ids_stay_short(gateway, provider, streamed):
    signature = b64(b"state" * 300)
    signed = {"functionCall": {"name": "weather", "args": {}}, "thoughtSignature": signature}
    provider.answer(gemini_says({"text": "Let me see", "thoughtSignature": "QUJD"}, signed), says("Hi"))
    output = output_of(gateway, "gemini/m", streamed, tools=[WEATHER])
    call = output[-1]
    assert call["type"] == "function_call" and len(call["call_id"]) <= 40

    # Under another id, so that the gateway's own memory cannot be what brings it back.
    history = [QUESTION, *output[:-1], call | {"call_id": "x"}, result("x")]
    ask(gateway, CLIENT, "gemini/m", input=history, tools=[WEATHER])
    assert [part["thoughtSignature"] for part in provider.body["contents"][1]["parts"]] == ["QUJD", signature]

    reply = ask(gateway, CLIENT, NATIVE, input=history, tools=[WEATHER])
    assert broken_rule(provider.body) is None and "reasoning" not in str(provider.body["input"])
    assert any(path.endswith("encrypted_content") for path in reply.dropped)


@both_ways
@pytest.mark.parametrize("echo", ["everything", "only the call"])
def test_a_reasoning_item_comes_back_whole_and_only_to_its_issuer(gateway, provider, streamed, echo):
    thought = responses.reasoning("First.", "Second.")
    provider.answer(responses.replies(thought, responses.call()), says("Hi"))
    reply = ask(gateway, "openai-chat", NATIVE, streamed, tools=chat_tools("weather"))
    assert reply.outcome.thinking == "First.\n\nSecond."
    assert provider.body["store"] is False and provider.body["include"] == ["reasoning.encrypted_content"]
    outputs = [
        choice.get("delta") or choice.get("message", {})
        for each in frames(reply.text)
        for choice in each["choices"]
    ]
    first = next(output["tool_calls"][0] for output in outputs if output.get("tool_calls"))
    call = chat_call(
        first["id"], **({"extra_content": first["extra_content"]} if echo == "everything" else {})
    )
    history = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Sunny"},
    ]

    ask(gateway, "openai-chat", NATIVE, messages=history, tools=chat_tools("weather"))
    _, replayed, *rest = provider.body["input"]
    assert (replayed["id"], replayed["encrypted_content"]) == (thought["id"], thought["encrypted_content"])
    assert [item["type"] for item in rest] == ["function_call", "function_call_output"]
    assert broken_rule(provider.body) is None

    ask(gateway, "openai-chat", "gemini/m", messages=history, tools=chat_tools("weather"))
    assert thought["encrypted_content"] not in provider.seen[-1].raw.decode()


@both_ways
def test_a_refused_reasoning_item_is_left_out_of_one_more_try(gateway, provider, streamed):
    error = {
        "message": "The encrypted content gAAA could not be verified.",
        "code": "invalid_encrypted_content",
    }
    provider.answer(whole({"error": error}, 400), says("Hi"))
    history = [QUESTION, responses.reasoning(), responses.call(), result()]
    reply = ask(gateway, CLIENT, NATIVE, streamed, input=history)
    assert reply.outcome.text == "Hi" and reply.dropped == ["input[1]"]
    assert [len(seen.body["input"]) for seen in provider.seen] == [4, 3]


@both_ways
@pytest.mark.parametrize(
    ("tool", "name", "arguments", "expected"),
    [
        (PATCH, "patch", {"input": "+ é\n"}, {"type": "custom_tool_call", "name": "patch", "input": "+ é\n"}),
        (CLOCK, "clock__now", {}, {"type": "function_call", "name": "now", "namespace": "clock"}),
        (
            CLOCK | {"name": "functions", "tools": [PATCH]},
            "patch",
            {"input": "x"},
            {"type": "custom_tool_call", "name": "patch", "namespace": "functions", "input": "x"},
        ),
        (
            {"type": "apply_patch"},
            "apply_patch",
            {"type": "delete_file", "path": "a"},
            {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}},
        ),
        ({"type": "shell"}, "shell", {"commands": ["ls"]}, {"type": "shell_call"}),
        ({"type": "local_shell"}, "local_shell", {"command": ["ls"]}, {"type": "local_shell_call"}),
    ],
)
@pytest.mark.parametrize("declared", ["in tools", "in the input"])
def test_special_tools_are_wrapped_and_their_calls_unwrapped(
    gateway, provider, streamed, declared, tool, name, arguments, expected
):
    fields = {"input": [QUESTION], "tools": [tool]}
    if declared == "in the input":
        fields = {"input": [{"type": "additional_tools", "role": "developer", "tools": [tool]}, QUESTION]}
    provider.answer(chat_calls(name, arguments), says("Hi"))
    (call,) = output_of(gateway, "openai-chat/m", streamed, **fields)
    assert [tool["function"]["name"] for tool in provider.body["tools"]] == [name]
    assert expected.items() <= call.items()

    answer = result() | {"type": f"{call['type']}_output"}
    ask(gateway, CLIENT, "openai-chat/m", **fields | {"input": [*fields["input"], call, answer]})
    _, asked, answered = provider.body["messages"]
    function = asked["tool_calls"][0]["function"]
    assert (function["name"], json.loads(function["arguments"]), answered["content"]) == (
        name,
        arguments,
        "Sunny",
    )


def test_a_wrapped_tool_shows_its_grammar_and_is_reported(gateway, provider):
    reply = ask(
        gateway, CLIENT, "openai-chat/m", tools=[PATCH], tool_choice={"type": "custom", "name": "patch"}
    )
    assert GRAMMAR["definition"] in provider.body["tools"][0]["function"]["description"]
    assert provider.body["tool_choice"]["function"] == {"name": "patch"} and reply.emulated == ["tools[0]"]


def test_tools_that_a_search_found_become_callable(gateway, provider):
    search = {"type": "tool_search", "execution": "client", "parameters": WEATHER_SCHEMA}
    provider.answer(chat_calls("tool_search", {"city": "x"}), chat_calls("clock__now", {}))
    (call,) = output_of(gateway, "openai-chat/m", True, tools=[search])
    assert (call["type"], call["execution"], call["arguments"]) == (
        "tool_search_call",
        "client",
        {"city": "x"},
    )
    found = {"type": "tool_search_output", "call_id": "c1", "execution": "client", "tools": [CLOCK]}
    (call,) = output_of(gateway, "openai-chat/m", True, tools=[search], input=[QUESTION, call, found])
    assert "clock__now" in provider.body["messages"][-1]["content"] and call["namespace"] == "clock"


@both_ways
def test_a_chat_clients_custom_tool_works_on_other_providers(gateway, provider, streamed):
    tools = [{"type": "custom", "custom": {"name": "patch"}}]
    provider.answer(gemini_says({"functionCall": {"name": "patch", "args": {"input": "+x"}}}), says("Hi"))
    body = {"model": "gemini/m", "messages": [QUESTION], "tools": tools, "stream": streamed}
    choices = [each["choices"][0] for each in frames(gateway.post("/v1/chat/completions", body).text)]
    (call,) = [
        call for each in choices for call in each["delta" if streamed else "message"].get("tool_calls", [])
    ]
    assert (call["type"], call["custom"]) == ("custom", {"name": "patch", "input": "+x"})

    body["messages"] += [{"role": "assistant", "tool_calls": [call]}]
    body["messages"] += [{"role": "tool", "tool_call_id": call["id"], "content": "Done"}]
    gateway.post("/v1/chat/completions", body)
    assert provider.body["contents"][1]["parts"][0]["functionCall"]["args"] == {"input": "+x"}
    gateway.post("/v1/chat/completions", body | {"model": "openai/m"})
    assert (
        provider.body["tools"] == tools and provider.body["messages"][1]["tool_calls"][0]["type"] == "custom"
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [WEATHER, {"type": "computer"}]}, "tools[1]"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"input": [{"type": "item_reference", "id": "msg_held"}]}, "input[0]"),
        ({"input": [{"id": "msg_held"}]}, "input[0]"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}, "input[0]"),
        ({"tools": [{"type": "code_interpreter", "container": "cntr_1"}]}, "tools[0]"),
        ({"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}, "tools[0]"),
    ],
)
def test_what_only_its_own_provider_holds_is_refused_by_name(gateway, provider, fields, named):
    reply = ask(gateway, CLIENT, "gemini/m", **fields)
    assert reply.status == 400 and reply.json["error"]["param"].startswith(named)
    if named != "tools[1]":
        # Other keys' ids are looked for in the gateway's own store.
        status = 400 if named == "previous_response_id" else 404 if "msg_held" in str(fields) else 403
        assert ask(gateway, CLIENT, NATIVE, key=new_key(gateway)["key"], **fields).status == status
    assert not provider.seen
    assert ask(gateway, CLIENT, NATIVE, **fields).status == 200 and fields.items() <= provider.body.items()


def test_messages_between_codex_agents_reach_any_model(gateway, provider):
    task = {
        "type": "agent_message",
        "content": [{"type": "encrypted_content", "encrypted_content": "Say hi"}],
    }
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    reply = ask(gateway, CLIENT, "openai-chat/m", input=[task, update], reasoning={"effort": "ultra"})
    assert provider.body["messages"] == [{"role": "user", "content": "Say hi"}] and reply.dropped == [
        "input[1]"
    ]
    ask(gateway, CLIENT, NATIVE, input=[task, update], reasoning={"effort": "ultra"})
    assert (provider.body["input"], provider.body["reasoning"]) == ([task, update], {"effort": "ultra"})


def test_a_provider_stores_only_a_conversation_that_it_already_holds(gateway, provider):
    assert ask(gateway, CLIENT, "gemini/m", store=True).json["store"] is True
    reply = ask(gateway, CLIENT, NATIVE, key=new_key(gateway)["key"], store=True)
    assert not reply.dropped and provider.body["store"] is False
    assert not ask(gateway, CLIENT, NATIVE, store=True).dropped and provider.body["store"] is False
    reply = ask(gateway, CLIENT, NATIVE, previous_response_id="resp_held")
    assert reply.json["id"] == "resp_1" and provider.body["store"] is True


@both_ways
def test_an_image_in_a_result_stays_an_image(gateway, provider, streamed):
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{b64(PNG)}"}
    history = [QUESTION, responses.call(), responses.call("c2"), result("c1", [image]), result("c2")]
    ask(gateway, CLIENT, "openai-chat/m", streamed, input=history)
    *_, first, second, shown = provider.body["messages"]
    assert (first["role"], second["role"], shown["content"][1]["image_url"]["url"]) == (
        "tool",
        "tool",
        image["image_url"],
    )

    blob = {"inlineData": {"mimeType": "image/png", "data": b64(PNG)}}
    contents = [
        {"role": "model", "parts": [{"functionCall": {"name": "f"}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {}, "parts": [blob]}}]},
    ]
    ask(gateway, "gemini", NATIVE, streamed, contents=contents)
    assert provider.body["input"][-1]["output"][-1] == image | {"detail": "auto"}


@both_ways
def test_parallel_and_empty_calls_are_separate_items(gateway, provider, streamed):
    calls = [
        {"functionCall": {"name": "weather", **args}} for args in ({"args": {"a": 1}}, {}, {"args": {"a": 2}})
    ]
    provider.answer(gemini_says({"text": "Hm", "thought": True}, {"text": "Well"}, *calls))
    output = output_of(gateway, "gemini/m", streamed, tools=[WEATHER])
    assert [item["type"] for item in output[:2]] == ["reasoning", "message"]
    assert [json.loads(item["arguments"]) for item in output[2:]] == [{"a": 1}, {}, {"a": 2}]
    assert len({item["id"] for item in output}) == 5 and len({item["call_id"] for item in output[2:]}) == 3


def test_interleaved_calls_of_a_provider_are_kept_apart(gateway, provider):
    calls = responses.call("c1", arguments='{"a":1}'), responses.call("c2", arguments='{"a":2}')
    first, *middle, last = responses.events(responses.response(*calls, responses.call("c3", arguments="")))
    mixed = [event for pair in zip(middle[:9], middle[9:18], strict=True) for event in pair]
    provider.answer(stream(first, *mixed, *middle[18:], last))
    reply = ask(gateway, "gemini", NATIVE, True, tools=gemini_tools("weather"))
    assert reply.outcome.calls == [("weather", {"a": 1}), ("weather", {"a": 2}), ("weather", {})]


@pytest.mark.parametrize(
    "failure",
    [
        (),
        (responses.named("error", code="server_error", message="Boom"),),
        (responses.named("response.failed", response={"status": "failed", "error": {"message": "Boom"}}),),
    ],
)
@pytest.mark.parametrize("client", [CLIENT, "openai-chat"])
def test_a_provider_that_fails_midway_never_looks_finished(gateway, provider, client, failure):
    provider.answer(stream(*responses.opening(), responses.text_chunk("Hi"), *failure))
    reply = ask(gateway, client, NATIVE, True)
    assert reply.outcome.text == "Hi" and ("Boom" if failure else "before finishing") in reply.outcome.error
    assert (
        client != CLIENT
        or frames(reply.text)[-1]["response"]["id"] == frames(reply.text)[0]["response"]["id"]
    )
    assert log_of(gateway, reply)["error"]


def test_a_cut_stream_closes_no_unfinished_call(gateway, provider):
    provider.answer(stream(chat_chunk(tool_calls=[chat_call(arguments='{"ci', index=0)])))
    text = ask(gateway, CLIENT, "openai-chat/m", True).text
    responses.check_with_sdk(text)
    assert "output_item.done" not in text and responses.final(text)["error"]["code"] == "server_error"


@both_ways
@pytest.mark.parametrize(("finish", "reason"), [("length", "max_output_tokens"), ("content_filter",) * 2])
def test_an_unfinished_answer_is_incomplete(gateway, provider, streamed, finish, reason):
    provider.answer(chat_says(finish, content="Hi"))
    reply = responses.final(ask(gateway, CLIENT, "openai-chat/m", streamed).text)
    assert (reply["status"], reply["incomplete_details"]["reason"]) == ("incomplete", reason)


@both_ways
def test_an_overflow_has_the_code_that_makes_agents_compact(gateway, provider, streamed):
    provider.answer(whole({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}, 400))
    reply = ask(gateway, CLIENT, "both", streamed)
    assert (reply.status, reply.json["error"]["code"], len(provider.seen)) == (
        400,
        "context_length_exceeded",
        1,
    )


def test_an_overflow_inside_a_stream_is_a_400_for_other_clients(gateway, provider):
    error = {
        "code": "context_length_exceeded",
        "message": "Your input exceeds the context window of this model.",
    }
    provider.answer(stream(responses.opening()[0], responses.named("error", error=error)))
    reply = ask(gateway, "openai-chat", NATIVE, True)
    assert (reply.status, reply.json["error"]["code"]) == (400, "context_length_exceeded")


@both_ways
@pytest.mark.parametrize("client", [CLIENT, "openai-chat"])
def test_usage_is_counted_once_in_its_buckets(gateway, provider, client, streamed):
    details = {"input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": 3}}
    search = {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "q"}}
    provider.answer(responses.replies(search, responses.message("Hi"), usage=responses.USAGE | details))
    reply = ask(gateway, client, NATIVE, streamed)
    assert reply.outcome.usage == (10, 5, 15, 4)
    assert log_of(gateway, reply)["usage"] == {
        "input": 6,
        "cache_read": 4,
        "output": 2,
        "reasoning": 3,
        "searches": 1,
    }


@both_ways
def test_citations_count_characters_and_searches_are_shown(gateway, provider, streamed):
    grounding = {
        "webSearchQueries": ["øl"],
        "groundingChunks": [{"web": {"uri": "https://example.com/a", "title": "A"}}],
        "groundingSupports": [
            {"segment": {"startIndex": 5, "endIndex": 8, "text": "øl"}, "groundingChunkIndices": [0]}
        ],
    }
    provider.answer(gemini_says({"text": "Blå "}, {"text": "øl."}, groundingMetadata=grounding), says("Hi"))
    output = output_of(gateway, "gemini/m", streamed, tools=[{"type": "web_search"}])
    assert provider.body["tools"] == [{"googleSearch": {}}]
    by_type = {item["type"]: item for item in output}
    (block,) = by_type["message"]["content"]
    assert [block["text"][note["start_index"] : note["end_index"]] for note in block["annotations"]] == ["øl"]
    assert by_type["web_search_call"]["action"]["queries"] == ["øl"]

    ask(gateway, CLIENT, NATIVE, input=[QUESTION, *output, QUESTION])
    assert [(item.get("id"), item["role"]) for item in provider.body["input"][1:]] == [
        (None, "assistant"),
        (None, "user"),
    ]


@both_ways
def test_a_providers_citations_reach_a_gemini_client_in_bytes(gateway, provider, streamed):
    note = {
        "type": "url_citation",
        "url": "https://example.com/a",
        "title": "A",
        "start_index": 4,
        "end_index": 6,
    }
    provider.answer(
        responses.replies(responses.message("Å. "), responses.message("Blå øl.", annotations=[note]))
    )
    reply = ask(gateway, "gemini", NATIVE, streamed, tools=[{"googleSearch": {}}])
    assert provider.body["tools"] == [{"type": "web_search"}]
    (candidate,) = frames(reply.text)[-1]["candidates"]
    segment = candidate["groundingMetadata"]["groundingSupports"][0]["segment"]
    text = reply.outcome.text if streamed else candidate["content"]["parts"][segment["partIndex"]]["text"]
    assert text.encode()[segment["startIndex"] : segment["endIndex"]] == "øl".encode()


@both_ways
def test_code_and_images_come_back_as_their_own_items(gateway, provider, streamed):
    code = {"executableCode": {"language": "PYTHON", "code": "print(2)"}}
    ran = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "2"}}
    provider.answer(gemini_says(code, ran, {"inlineData": {"mimeType": "image/png", "data": b64(PNG)}}))
    tools = [{"type": "code_interpreter", "container": {"type": "auto"}}, {"type": "image_generation"}]
    run, image = output_of(gateway, "gemini/m", streamed, tools=tools)
    assert provider.body["generationConfig"]["responseModalities"] == ["TEXT", "IMAGE"]
    assert (run["code"], run["outputs"], image["result"]) == (
        "print(2)",
        [{"type": "logs", "logs": "2"}],
        b64(PNG),
    )


def test_options_of_other_dialects_keep_their_meaning(gateway, provider):
    reply = ask(gateway, "openai-chat", NATIVE, max_tokens=1, tools=chat_tools("a.b"), verbosity="low")
    assert broken_rule(provider.body) is None and reply.emulated == ["max_tokens"]
    assert provider.body["tools"][0]["strict"] is False and provider.body["text"] == {"verbosity": "low"}


def test_tokens_are_counted_by_the_provider_or_estimated(gateway, provider):
    provider.answer(whole({"input_tokens": 7}))
    body = {"model": NATIVE, "input": "Hello", "instructions": "Be brief"}
    assert gateway.post("/openai/v1/responses/input_tokens", body).json["input_tokens"] == 7
    assert (provider.seen[0].path, provider.body) == ("/v1/responses/input_tokens", body | {"model": "m"})
    reply = gateway.post("/v1/responses/input_tokens", body | {"model": "openai-chat/m"})
    assert reply.json["input_tokens"] > 0 and reply.emulated == ["input_tokens"]


def test_a_websocket_is_told_to_use_http(gateway):
    assert gateway.get("/v1/responses", {"Upgrade": "websocket", "Connection": "Upgrade"}).status == 426
    assert gateway.get("/v1/responses").status == 405


def test_a_provider_with_both_dialects_gives_each_client_its_own(provider, tmp_path):
    place = f'preset = "openai"\nbase_url = "{provider.url}/v1"\napi_key = "{PROVIDER_KEY}"\n'
    config = f"""
        [providers.both]\n{place}also_speaks = ["openai-responses"]
        [providers.proxy]\n{place}
        [providers.openai]\n{place}dialect = "openai-responses"
    """
    with Gateway(tmp_path, config) as gateway:
        for client, model, path in [
            (CLIENT, "both/gpt-5", "/v1/responses"),
            ("openai-chat", "both/gpt-5", "/v1/chat/completions"),
            ("openai-chat", "both/gpt-5-codex", "/v1/responses"),
            (CLIENT, "proxy/gpt-5", "/v1/chat/completions"),
            ("openai-chat", "openai/gpt-5", "/v1/responses"),
        ]:
            reply = ask(gateway, client, model, temperature=0.5)
            assert (provider.seen[-1].path, reply.dropped) == (path, ["temperature"])
            assert log_of(gateway, reply)["cost_usd"] > 0


@both_ways
def test_claudes_thinking_survives_a_client_that_returns_no_summary(gateway, provider, streamed):
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "QUJD"},
        {"type": "redacted_thinking", "data": "REVG"},
        {"type": "tool_use", "id": "toolu_9", "name": "weather", "input": {}},
    ]
    reply = anthropic.message(*blocks, stop="tool_use")
    provider.answer(stream(*anthropic.events(reply)) if streamed else whole(reply), says("Hi"))
    *thoughts, call = output_of(gateway, "anthropic/m", streamed, tools=[WEATHER])
    history = [
        QUESTION,
        *({**item, "summary": [], "content": None} for item in thoughts),
        call,
        result("toolu_9"),
    ]
    ask(gateway, CLIENT, "anthropic/m", input=history, tools=[WEATHER], reasoning={"effort": "low"})
    assert (
        provider.body["messages"][1]["content"] == blocks and provider.body["thinking"]["type"] != "disabled"
    )


@both_ways
def test_a_responses_provider_that_knows_only_functions_gets_them(provider, tmp_path, streamed):
    config = (
        f'[providers.lab]\ndialect = "{CLIENT}"\nbase_url = "{provider.url}/v1"\nlacks = ["custom_tools"]'
    )
    provider.answer(
        responses.replies(responses.reasoning("Hm"), responses.call("c1", "patch", '{"input":"x"}'))
    )
    with Gateway(tmp_path, config) as gateway:
        thought, call = output_of(gateway, "lab/m", streamed, tools=[PATCH])
        assert (call["type"], call["input"]) == ("custom_tool_call", "x")
        answer = result() | {"type": "custom_tool_call_output"}
        ask(gateway, CLIENT, "lab/m", tools=[PATCH], input=[QUESTION, thought, call, answer])
    _, replayed, *rest = provider.body["input"]
    assert replayed == responses.reasoning("Hm") and provider.body["tools"][0]["type"] == "function"
    assert [item["type"] for item in rest] == ["function_call", "function_call_output"]


def test_embeddings_use_openais_api_and_are_guarded(gateway, provider):
    provider.answer(whole({"data": [{"embedding": [1.0]}]}))
    body = {"model": NATIVE, "input": "Hello"}
    assert gateway.post("/v1/embeddings", body).json["data"][0]["embedding"] == [1.0]
    assert provider.seen[0].path == "/v1/embeddings"
    assert gateway.post("/v1/embeddings", body | {"models": ["x"]}, key=new_key(gateway)["key"]).status == 403
