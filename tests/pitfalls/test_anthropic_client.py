"""What goes wrong between an Anthropic client and other providers."""

import pytest

from tests.support.anthropic import check_order, parsed
from tests.support.dialects import ask, both_ways, chat_chunk, chat_ending, chat_reply, gemini_reply
from tests.support.provider import stream, whole
from tests.support.samples import WEATHER_SCHEMA, chat_call

USER = {"role": "user", "content": "Weather?"}
TOOLS = [{"name": "weather", "input_schema": WEATHER_SCHEMA}]
SEARCH = [{"type": "web_search_20250305", "name": "web_search"}]
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1; cch=1f;"}


def from_gemini(streamed, *parts, **fields):
    if not streamed:
        return whole(gemini_reply(*parts, **fields))
    return stream(*(gemini_reply(part, finish=None) for part in parts), gemini_reply({"text": ""}, **fields))


def echo(gateway, model, streamed, reply, **options):
    calls = [block for block in reply["content"] if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "17"} for call in calls]
    history = [
        USER,
        {"role": "assistant", "content": reply["content"]},
        {"role": "user", "content": results or "On"},
    ]
    response = ask(gateway, "anthropic", model, streamed, messages=history, **options)
    assert response.status == 200, response.text
    return response


@both_ways
def test_geminis_signatures_return_to_their_parts_and_to_no_other_provider(gateway, provider, streamed):
    call = {"functionCall": {"name": "weather", "args": {}}, "thoughtSignature": "QUJD"}
    provider.answer(from_gemini(streamed, {"text": "Looking.", "thoughtSignature": "REVG"}, call))
    reply = parsed(ask(gateway, "anthropic", "gemini/m", streamed, tools=TOOLS).text)
    assert (reply["stop_reason"], reply["content"][-1]["input"]) == ("tool_use", {})
    echo(gateway, "gemini/m", streamed, reply, tools=TOOLS)
    assert [part["thoughtSignature"] for part in provider.body["contents"][1]["parts"]] == ["REVG", "QUJD"]

    provider.answer(whole({"error": {"message": "Seen"}}, 400))
    history = [USER, {"role": "assistant", "content": reply["content"]}]
    ask(gateway, "anthropic", "anthropic/m", streamed, messages=history)
    assert [block["type"] for block in provider.body["messages"][1]["content"]] == ["text", "tool_use"]


@both_ways
@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_reasoning_and_odd_call_ids_make_the_round_trip(gateway, provider, streamed, display):
    output = {
        "reasoning_content": "Hmm.",
        "content": "Looking.",
        "tool_calls": [chat_call("fn.read:0", index=0)],
    }
    chunks = [chat_chunk(**{name: value}) for name, value in output.items()]
    provider.answer(stream(*chunks, *chat_ending()) if streamed else whole(chat_reply(**output)))
    options = {"tools": TOOLS, "thinking": {"type": "adaptive", "display": display}}
    reply = parsed(ask(gateway, "anthropic", "deepseek/m", streamed, **options).text)
    thinking, text, call = reply["content"]
    assert thinking["thinking"] == ("" if display == "omitted" else "Hmm.") and text["text"] == "Looking."
    assert (call["input"], reply["stop_reason"]) == ({"city": "Oslo"}, "tool_use") and ":" not in call["id"]
    echo(gateway, "deepseek/m", streamed, reply, **options)
    _, answered, result = provider.body["messages"]
    assert (answered["reasoning_content"], result["tool_call_id"]) == ("Hmm.", "fn.read:0")


@both_ways
def test_claude_codes_billing_line_reaches_only_anthropic(gateway, provider, streamed):
    system = [BILLING, {"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}]
    for model in ("gemini/m", "openai-chat/m"):
        assert "system[0]" in ask(gateway, "anthropic", model, streamed, system=system).dropped
        assert b"billing" not in provider.seen[-1].raw and b"Rules" in provider.seen[-1].raw
    ask(gateway, "anthropic", "anthropic/m", streamed, system=system)
    assert provider.body["system"] == system


@both_ways
def test_claude_code_finds_the_answer_in_the_last_block(gateway, provider, streamed):
    provider.answer(from_gemini(streamed, {"text": "Done."}, {"text": "", "thoughtSignature": "QUJD"}))
    reply = parsed(ask(gateway, "anthropic", "gemini/m", streamed, system=[BILLING]).text)
    assert reply["content"] == [{"type": "text", "text": "Done."}]


@both_ways
def test_a_grounded_answer_is_split_at_its_citations_and_can_be_echoed(gateway, provider, streamed):
    grounding = {
        "webSearchQueries": ["café hours"],
        "groundingChunks": [{"web": {"uri": "https://a.example", "title": "A"}}],
        "groundingSupports": [{"segment": {"startIndex": 7, "endIndex": 14}, "groundingChunkIndices": [0]}],
    }
    provider.answer(
        from_gemini(streamed, {"text": "Café: it o"}, {"text": "pen."}, groundingMetadata=grounding)
    )
    reply = parsed(ask(gateway, "anthropic", "gemini/m", streamed, tools=SEARCH).text)
    use, found, *texts = reply["content"]
    assert (use["input"], found["content"][0]["url"]) == ({"query": "café hours"}, "https://a.example")
    assert [(each["text"], len(each.get("citations", []))) for each in texts] == [
        ("Café: ", 0),
        ("it open", 1),
        (".", 0),
    ]
    assert reply["usage"]["server_tool_use"]["web_search_requests"] == 1

    provider.answer(whole({"error": {"message": "Seen"}}, 400))
    ask(
        gateway,
        "anthropic",
        "anthropic/m",
        messages=[USER, {"role": "assistant", "content": reply["content"]}],
    )
    assert provider.body["messages"][1]["content"] == [
        {"type": "text", "text": each["text"]} for each in texts
    ]


def test_documents_and_search_results_reach_other_models_as_text(gateway, provider):
    words = [{"type": "text", "text": "Third"}]
    content = [
        {
            "type": "document",
            "title": "First",
            "source": {"type": "text", "media_type": "text/plain", "data": "1"},
        },
        {"type": "document", "context": "Second", "source": {"type": "content", "content": words}},
        {
            "type": "search_result",
            "source": "s",
            "title": "T",
            "content": words,
            "citations": {"enabled": True},
        },
    ]
    history = [{"role": "user", "content": content}]
    response = ask(gateway, "anthropic", "gemini/m", messages=history)
    assert [part["text"] for part in provider.body["contents"][0]["parts"]] == [
        "First\n1",
        "Second\nThird",
        "T\ns\nThird",
    ]
    assert response.dropped == ["messages[0].content[2].citations"]
    ask(gateway, "anthropic", "anthropic/m", messages=history)
    assert provider.body["messages"] == history


def test_a_tool_that_only_claude_can_use_is_refused_by_name(gateway, provider):
    tools = [*TOOLS, {"type": "computer_20250124", "name": "computer"}]
    assert ask(gateway, "anthropic", "gemini/m", tools=tools).outcome.error.startswith("tools[1]: gemini/m")
    assert not provider.seen


@both_ways
def test_a_context_overflow_is_worded_so_that_claude_code_compacts(gateway, provider, streamed):
    provider.answer(whole({"error": {"message": "Too many tokens", "code": "context_length_exceeded"}}, 400))
    response = ask(gateway, "anthropic", "both", streamed)
    assert (response.status, response.json["error"]["type"], len(provider.seen)) == (
        400,
        "invalid_request_error",
        1,
    )
    assert response.json["error"]["message"].startswith("prompt is too long")


@pytest.mark.parametrize("tools", [TOOLS, SEARCH])
def test_a_stream_that_breaks_ends_with_an_error_event(gateway, provider, tools):
    provider.answer(stream(gemini_reply({"text": "Half"}, finish=None), 0.05, cut=True))
    response = ask(gateway, "anthropic", "gemini/m", True, tools=tools)
    assert response.outcome.text == "Half" and check_order(response.text)[-1]["error"]["type"] == "api_error"


@both_ways
def test_a_stop_sequence_is_named_where_it_is_known(gateway, provider, streamed):
    reply = parsed(ask(gateway, "anthropic", "openai-chat/blind", streamed, stop_sequences=["i"]).text)
    assert (reply["content"][0]["text"], reply["stop_reason"], reply["stop_sequence"]) == (
        "H",
        "stop_sequence",
        "i",
    )


def test_an_estimated_count_covers_system_text_and_tools_and_says_so(gateway):
    def count(**fields):
        response = gateway.post(
            "/v1/messages/count_tokens", {"model": "openai-chat/m", "messages": [USER], **fields}
        )
        assert response.emulated == ["input_tokens"]
        return response.json["input_tokens"]

    assert 0 < count() < count(system="Rules " * 9) < count(system="Rules " * 9, tools=TOOLS)


@pytest.mark.parametrize(
    ("block", "field"),
    [
        ({"type": "text"}, "text"),
        ({"type": "tool_use", "name": "f"}, "id"),
        ({"type": "tool_use", "id": "a", "name": "f", "input": 3}, "input"),
        ({"type": "tool_result"}, "tool_use_id"),
        ({"type": "image"}, "source"),
        (
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "*"}},
            "source.data",
        ),
        ({"type": "thinking", "thinking": "", "signature": "ZHJhZ29tYW4xAA"}, "signature"),
    ],
)
def test_a_faulty_block_is_named(gateway, block, field):
    response = ask(gateway, "anthropic", "gemini/m", messages=[{"role": "user", "content": [block]}])
    assert response.status == 400 and response.outcome.error.startswith(f"messages[0].content[0].{field}:")


def test_a_call_id_that_the_provider_uses_on_every_turn_is_new_to_the_client(gateway, provider):
    provider.answer(whole(chat_reply(tool_calls=[chat_call("call_0")])))
    first = parsed(ask(gateway, "anthropic", "openai-chat/m", tools=TOOLS).text)
    second = parsed(echo(gateway, "openai-chat/m", False, first, tools=TOOLS).text)
    assert first["content"][0]["id"] == "call_0" != second["content"][0]["id"]
    echo(gateway, "openai-chat/m", False, second, tools=TOOLS)
    assert provider.body["messages"][-1]["tool_call_id"] == "call_0"


@pytest.mark.parametrize("fields", [{"messages": []}, {"max_tokens": None}])
def test_messages_and_an_output_limit_are_required(gateway, fields):
    response = ask(gateway, "anthropic", "anthropic/m", **fields)
    assert response.status == 400 and response.outcome.error.startswith(*fields)
