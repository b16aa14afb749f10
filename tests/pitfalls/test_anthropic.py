"""What goes wrong on the way to an Anthropic provider."""

import json

import pytest

from dragoman.dialects.anthropic.errors import read_error
from dragoman.gateway.blame import another_model_might_serve
from tests.support.accounts import log_of, new_key
from tests.support.anthropic import answer, events, message, parsed
from tests.support.dialects import CLIENTS, ask, both_ways
from tests.support.outcomes import frames
from tests.support.provider import named, stream, whole
from tests.support.rules.anthropic import broken_rule
from tests.support.samples import PNG, WEATHER_SCHEMA, b64, chat_call, chat_tools, gemini_tools, user_parts

SONNET = "anthropic/claude-sonnet-4-5"
MARK, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
THOUGHTS = [
    {"type": "thinking", "thinking": "Look it up.", "signature": "c2lnbmVk"},
    {"type": "redacted_thinking", "data": "aGlkZGVu"},
]
CALL = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Oslo"}}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "17"}]}
USER = {"role": "user", "content": "Weather?"}
TOOLS = [{"name": "weather", "input_schema": WEATHER_SCHEMA}]


def sent(provider, response):
    assert response.status == 200, response.text
    assert broken_rule(provider.body) is None
    return provider.body


def text(words, mark=None):
    return {"type": "text", "text": words, **({"cache_control": mark} if mark else {})}


@both_ways
def test_thinking_comes_back_in_place_from_a_client_that_echoes_only_its_calls(gateway, provider, streamed):
    provider.answer(
        answer(message(*THOUGHTS, {**CALL, "id": f"toolu_{streamed}"}, stop="tool_use"), streamed)
    )
    options = {"tools": chat_tools("weather"), "reasoning_effort": "low"}
    first = frames(ask(gateway, "openai-chat", SONNET, streamed, **options).text)
    outputs = [
        choice.get("delta") or choice.get("message") or {} for each in first for choice in each["choices"]
    ]
    call_id = next(output["tool_calls"][0]["id"] for output in outputs if output.get("tool_calls"))
    history = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "tool_calls": [chat_call(call_id)]},
        {"role": "tool", "tool_call_id": call_id, "content": "17"},
    ]
    body = sent(provider, ask(gateway, "openai-chat", SONNET, streamed, messages=history, **options))
    assert body["messages"][1]["content"][:2] == THOUGHTS and body["thinking"]["type"] == "enabled"


@both_ways
def test_signed_thinking_is_replayed_and_unsigned_thinking_is_left_out(gateway, provider, streamed):
    unsigned = {"type": "thinking", "thinking": "From elsewhere.", "signature": ""}
    history = [USER, {"role": "assistant", "content": [*THOUGHTS, unsigned, CALL]}, RESULT]
    response = ask(gateway, "anthropic", SONNET, streamed, messages=history, tools=TOOLS)
    assert sent(provider, response)["messages"][1]["content"] == [*THOUGHTS, CALL]
    assert response.dropped == ["messages[1].content[2]"]


@both_ways
@pytest.mark.parametrize(
    ("options", "budget"),
    [
        ({"max_tokens": 500}, None),
        ({"max_tokens": 4000}, 3000),
        ({"tool_choice": "required"}, None),
        ({}, 24576),
    ],
)
def test_thinking_is_fitted_to_the_limit_and_yields_to_a_forced_tool(
    gateway, provider, streamed, options, budget
):
    options = {"reasoning_effort": "high", "temperature": 0.2, "tools": chat_tools("weather"), **options}
    response = ask(gateway, "openai-chat", SONNET, streamed, **options)
    body = sent(provider, response)
    assert body.get("thinking", {}).get("budget_tokens") == budget
    assert body["max_tokens"] == options.get("max_tokens", 64000)
    assert ("reasoning_effort" in response.dropped) == (budget is None)


@pytest.mark.parametrize(
    ("model", "thinking", "effort"),
    [
        ("claude-sonnet-4-5", {"type": "enabled", "budget_tokens": 2048}, None),
        ("claude-opus-5-6", {"type": "adaptive", "display": "omitted"}, {"effort": "low"}),
    ],
)
def test_claude_codes_thinking_takes_the_form_that_the_model_has(gateway, provider, model, thinking, effort):
    options = {"thinking": {"type": "adaptive", "display": "omitted"}, "output_config": {"effort": "low"}}
    history = [USER, {"role": "system", "content": "Be brief."}]
    options |= {"messages": history, "max_tokens": 128000}
    body = sent(provider, ask(gateway, "anthropic", f"anthropic/{model}", **options))
    assert (body["thinking"], body.get("output_config")) == (thinking, effort)
    assert (body["messages"][1]["role"], body["max_tokens"]) == (
        ("system", 128000) if effort else ("user", 64000)
    )


def test_gemini_clis_settings_suit_claude(gateway, provider):
    config = {"temperature": 1, "topP": 0.95, "topK": 64, "thinkingConfig": {"includeThoughts": True}}
    call = {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": {}}}]}
    result = user_parts({"functionResponse": {"name": "weather", "response": {"output": "17"}}})
    options = {"generationConfig": config, "tools": gemini_tools("weather")}
    assert "thinking" in sent(provider, ask(gateway, "gemini", SONNET, **options))
    contents = [*user_parts({"text": "Hi"}), call, *result]
    body = sent(provider, ask(gateway, "gemini", SONNET, contents=contents, **options))
    assert body.get("thinking", {}).get("type") != "enabled" and not {"temperature", "top_p"} <= body.keys()


@both_ways
def test_odd_calls_keep_their_results_under_ids_that_claude_takes(gateway, provider, streamed):
    def step(*calls):
        results = [{"role": "tool", "tool_call_id": each["id"], "content": each["id"]} for each in calls[:1]]
        return [{"role": "assistant", "content": "", "tool_calls": list(calls)}, *results]

    history = [
        USER,
        *step(chat_call("fn.read:0", arguments='{"a"')),
        *step(chat_call("fn.read:0"), chat_call()),
    ]
    body = sent(provider, ask(gateway, "openai-chat", SONNET, streamed, messages=history))
    assert [len(turn["content"]) for turn in body["messages"]] == [1, 1, 1, 2, 2]
    assert body["messages"][1]["content"][0]["input"] == {"unparsed_arguments": '{"a"'}
    assert sent(provider, ask(gateway, "openai-chat", SONNET, streamed, messages=history)) == body


@both_ways
@pytest.mark.parametrize("client", ["openai-chat", "anthropic"])
def test_blank_text_and_empty_turns_are_left_out(gateway, provider, client, streamed):
    history = [
        {"role": "user", "content": [text(""), text("One"), text(" \n")]},
        {"role": "assistant", "content": " "},
        {"role": "user", "content": "Two"},
    ]
    body = sent(provider, ask(gateway, client, SONNET, streamed, messages=history))
    assert {turn["role"] for turn in body["messages"]} == {"user"}


@both_ways
def test_a_conversation_gets_cache_marks_on_a_prefix_that_does_not_change(gateway, provider, streamed):
    history, prefixes = [{"role": "system", "content": "Rules"}, USER], []
    for turn in range(3):
        sent(
            provider,
            ask(gateway, "openai-chat", SONNET, streamed, messages=history, tools=chat_tools("b", "a")),
        )
        raw = provider.seen[-1].raw.decode()
        assert raw.count("cache_control") == (3 if turn else 0)
        assert ("cache_control" in provider.body["messages"][-1]["content"][-1]) == bool(turn)
        prefixes.append(
            raw.replace(',"cache_control":{"type":"ephemeral"}', "").partition('],"max_tokens"')[0]
        )
        history += [{"role": "assistant", "content": f"Answer {turn}"}, {"role": "user", "content": "More"}]
    assert prefixes[1].startswith(prefixes[0]) and prefixes[2].startswith(prefixes[1])
    assert [tool["name"] for tool in provider.body["tools"]] == ["b", "a"]


@both_ways
@pytest.mark.parametrize("client", ["openai-chat", "anthropic"])
def test_a_clients_marks_stay_within_claudes_rules(gateway, provider, client, streamed):
    def marks_of(*marks):
        content = [text(str(at), mark) for at, mark in enumerate(marks)]
        history = [{"role": "user", "content": content}, {"role": "assistant", "content": "A"}, USER]
        response = ask(gateway, client, SONNET, streamed, messages=history)
        body = sent(provider, response)
        found = [block.get("cache_control") for block in body["messages"][0]["content"]]
        assert json.dumps(body).count("cache_control") == sum(map(bool, found))
        return found, response.dropped, response.emulated

    assert marks_of(HOUR, MARK) == ([HOUR, MARK], [], [])
    assert marks_of(MARK, HOUR) == ([HOUR, HOUR], [], ["messages[0].content[0].cache_control"])
    assert marks_of(*[MARK] * 5) == ([MARK, None, *[MARK] * 3], ["messages[0].content[1].cache_control"], [])


@both_ways
@pytest.mark.parametrize("client", CLIENTS)
def test_cached_tokens_and_searches_are_billed_once_at_their_own_rates(gateway, provider, client, streamed):
    usage = {
        "input_tokens": 1000,
        "output_tokens": 100,
        "cache_read_input_tokens": 10000,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000},
        "server_tool_use": {"web_search_requests": 1},
    }
    provider.answer(answer(message(text("Hi"), usage=usage), streamed))
    response = ask(gateway, client, SONNET, streamed)
    assert response.outcome.usage == (14000, 100, 14100, 10000)
    expected = (1000 * 3 + 100 * 15 + 10000 * 0.3 + 2000 * 3.75 + 1000 * 6) / 1e6 + 0.01
    assert log_of(gateway, response)["cost_usd"] == pytest.approx(expected)


@pytest.mark.parametrize("client", CLIENTS)
def test_an_overload_is_an_error_before_output_and_after(gateway, provider, client):
    overloaded = {"type": "overloaded_error", "message": "Overloaded"}
    opening = events(message(text("Half")))[:3]
    provider.answer(stream(opening[0], named("error", error=overloaded)))
    assert ask(gateway, client, SONNET, True).status == (529 if client == "anthropic" else 503)
    provider.answer(stream(*opening, 0.05, named("error", error=overloaded)))
    response = ask(gateway, client, SONNET, True)
    assert (response.outcome.text, response.outcome.error) == ("Half", "Overloaded")
    assert log_of(gateway, response)["status"] == 503


def test_counting_sends_the_system_text_and_tools_and_nothing_else(gateway, provider):
    provider.answer(whole({"input_tokens": 42}))
    asked = {"system": "Rules", "tools": TOOLS, "messages": [USER]}
    assert gateway.post("/v1/messages/count_tokens?beta=true", {"model": SONNET, **asked}).json == {
        "input_tokens": 42
    }
    assert provider.body == {"model": "claude-sonnet-4-5", **asked}
    counted = gateway.post(f"/v1beta/models/{SONNET}:countTokens", {"contents": user_parts({"text": "Hi"})})
    assert counted.json["totalTokens"] == 42 and provider.body.keys() == {"model", "messages"}


def test_schemas_take_a_form_that_claude_accepts(gateway, provider):
    number = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    union = {"anyOf": [{"$ref": "#/$defs/N"}, WEATHER_SCHEMA], "$defs": {"N": number}}
    tools = [{"type": "function", "function": {"name": "a.b", "parameters": union}}]

    def with_schema(schema):
        form = {"type": "json_schema", "json_schema": {"name": "r", "schema": schema}}
        response = ask(gateway, "openai-chat", SONNET, tools=tools, response_format=form)
        assert "response_format" in response.emulated
        return sent(provider, response)

    body = with_schema(number)
    assert list(body["tools"][0]["input_schema"]["properties"]) == ["n", "city"]
    assert '"minimum":1' in body["output_config"]["format"]["schema"]["properties"]["n"]["description"]
    tree = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}}
    body = with_schema(tree)
    assert "output_config" not in body and '"children"' in body["system"][0]["text"]


def test_a_tools_image_stays_in_its_result(gateway, provider):
    image = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{b64(PNG)}"}}
    result = {"role": "tool", "tool_call_id": "c1", "content": [text("Here"), image]}
    history = [USER, {"role": "assistant", "tool_calls": [chat_call()]}, result]
    body = sent(provider, ask(gateway, "openai-chat", SONNET, messages=history))
    source = body["messages"][2]["content"][0]["content"][1]["source"]
    assert source == {"type": "base64", "media_type": "image/png", "data": b64(PNG)}


def test_betas_reach_only_anthropic_and_cannot_change_a_projects_bill(gateway, provider):
    beta, key = {"anthropic-beta": "fast-mode-2026-02-01"}, new_key(gateway)["key"]
    ask(gateway, "anthropic", "gemini/m", headers=beta)
    assert ask(gateway, "anthropic", SONNET, headers=beta, key=key).status == 200
    assert [seen.headers.get("anthropic-beta") for seen in provider.seen] == [None, beta["anthropic-beta"]]
    assert provider.seen[1].headers["anthropic-version"] and provider.seen[1].headers["x-api-key"] != key
    stored = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    for fields in (
        {"speed": "fast"},
        {"container": "container_1"},
        {"tools": [{"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5"}]},
        {"messages": [{"role": "user", "content": [stored]}]},
        {"headers": {"anthropic-beta": "output-128k-2025-02-19"}},
    ):
        assert ask(gateway, "anthropic", SONNET, key=key, **fields).status == 403
        assert ask(gateway, "anthropic", SONNET, **fields).status == 200


@both_ways
def test_a_reply_that_cannot_be_relayed_keeps_its_blocks(gateway, provider, streamed):
    found = {"type": "web_search_result", "url": "https://a.example", "title": "A", "encrypted_content": "ZQ"}
    cited = {
        "type": "web_search_result_location",
        "url": found["url"],
        "cited_text": "q",
        "encrypted_index": "aQ",
    }
    blocks = [
        *THOUGHTS,
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "é"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [found]},
        text("Café: "),
        {**text("open"), "citations": [cited]},
        {**CALL, "caller": {"type": "direct"}},
    ]
    provider.answer(answer(message(*blocks, stop="tool_use"), streamed))
    # A name that needs an alias rules out passing the frames on.
    tools = [
        {"name": "a.b", "input_schema": WEATHER_SCHEMA},
        {"type": "web_search_20250305", "name": "web_search"},
    ]
    assert parsed(ask(gateway, "anthropic", SONNET, streamed, tools=tools).text)["content"] == blocks


def test_claude_takes_over_a_tool_loop_that_another_model_began(gateway, provider):
    options = {
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "messages": [USER, {"role": "assistant", "content": [CALL]}, RESULT],
    }
    response = ask(gateway, "anthropic", SONNET, tools=TOOLS, **options)
    assert sent(provider, response)["context_management"] == {"edits": []}
    assert response.dropped == ["thinking", "context_management.edits"]


@both_ways
def test_a_line_break_works_as_a_stop_sequence(gateway, provider, streamed):
    provider.answer(answer(message(text("One\nTwo")), streamed))
    response = ask(gateway, "openai-chat", SONNET, streamed, stop=["\n", "END"])
    assert (sent(provider, response)["stop_sequences"], response.outcome.text) == (["END"], "One")


def test_a_call_that_only_fills_the_cache_asks_for_no_output(gateway, provider):
    assert sent(provider, ask(gateway, "anthropic", SONNET, max_tokens=0))["max_tokens"] == 0


@pytest.mark.parametrize(
    ("model", "asked", "taken", "effort"),
    [
        ("sonnet-5-5", "disabled", {"type": "between_tools"}, "high"),
        ("opus-5", "between_tools", {"type": "disabled"}, "high"),
        ("sonnet-5-6", "between_tools", None, "max"),
    ],
)
def test_thinking_is_switched_off_in_the_models_own_way(gateway, provider, model, asked, taken, effort):
    options = {"thinking": {"type": asked}, "output_config": {"effort": "max"}}
    response = ask(gateway, "anthropic", f"anthropic/claude-{model}", **options)
    body = sent(provider, response)
    assert (body.get("thinking"), body["output_config"]["effort"]) == (taken, effort)
    assert "thinking" in response.emulated


@pytest.mark.parametrize("model", ["sonnet-5-5", "sonnet-5-6", "mythos-5-1"])
def test_a_forced_tool_never_reaches_a_model_that_has_none(gateway, provider, model):
    options = {"tools": chat_tools("weather"), "tool_choice": "required"}
    assert ask(gateway, "openai-chat", f"anthropic/claude-{model}", **options).status == 400
    assert not provider.seen


def test_adaptive_thinking_goes_on_after_a_call_made_without_thinking(gateway, provider):
    result = {"role": "tool", "tool_call_id": "c1", "content": "17"}
    history = [USER, {"role": "assistant", "tool_calls": [chat_call("c1")]}, result]
    options = {"messages": history, "tools": chat_tools("weather"), "reasoning_effort": "high"}
    body = sent(provider, ask(gateway, "openai-chat", "anthropic/claude-opus-4-8", **options))
    assert (body["thinking"]["type"], body["output_config"]) == ("adaptive", {"effort": "high"})


def test_a_results_failed_status_is_an_error_elsewhere(gateway, provider):
    failed = {"role": "user", "content": [RESULT["content"][0] | {"status": "failed"}]}
    options = {"messages": [USER, {"role": "assistant", "content": [CALL]}, failed], "tools": TOOLS}
    assert sent(provider, ask(gateway, "anthropic", SONNET, **options))["messages"][2] == failed
    ask(gateway, "anthropic", "bedrock/m", **options)
    assert provider.seen[-1].body["messages"][2]["content"][0]["toolResult"]["status"] == "error"


def test_a_rewritten_stream_keeps_all_of_a_compaction_block(gateway, provider):
    fields = {"content": "So far.", "encrypted_content": "ZQ"}
    found = events(message({"type": "compaction", "content": None}, text("Hi")))
    found.insert(2, named("content_block_delta", index=0, delta={"type": "compaction_delta", **fields}))
    provider.answer(stream(*found))
    response = ask(gateway, "anthropic", SONNET, True, tools=[TOOLS[0] | {"name": "a.b"}])
    assert frames(response.text)[1]["content_block"] == {"type": "compaction", **fields}


@pytest.mark.parametrize(
    "said",
    [
        "Your credit balance is too low to access the Anthropic API.",
        "You have reached your specified workspace API usage limits.",
    ],
)
def test_a_spent_account_is_not_the_requests_fault(said):
    body = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": said}})
    assert another_model_might_serve(read_error(400, body.encode()))
