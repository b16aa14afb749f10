"""The rule for what a provider lacks: emulate, drop and report, or refuse."""

import json

import pytest

from tests.support.accounts import log_of
from tests.support.dialects import ask, both_ways, chat_reply, gemini_reply, says
from tests.support.outcomes import READERS
from tests.support.provider import whole
from tests.support.samples import b64, chat_tools, gemini_tools, pdf, user_parts


def test_a_hint_is_dropped_and_reported_unless_the_client_is_strict(gateway, provider):
    fields = {"generationConfig": {"topK": 5, "newOption": 1}}
    response = ask(gateway, "gemini", "openai/gpt-4o", **fields)
    assert response.dropped == ["generationConfig.topK", "generationConfig.newOption"]
    assert "top_k" not in provider.body

    strict = ask(gateway, "gemini", "openai/gpt-4o", headers={"x-dragoman-strict": "true"}, **fields)
    assert strict.status == 400 and "generationConfig.topK" in strict.outcome.error
    assert len(provider.seen) == 1


def test_a_field_name_cannot_break_the_report_header(gateway, provider):
    response = ask(gateway, "openai-chat", "gemini/m", **{"a\r\nx-evil: 1, é": 1})
    assert response.dropped == ["a%0D%0Ax-evil:%201%2C%20%C3%A9"] and "x-evil" not in response.headers


@both_ways
def test_candidates_are_fanned_out_and_all_are_counted(gateway, provider, streamed):
    provider.answer(lambda seen: says(f"Seed {seen.body['seed']}")(seen))
    config = {"candidateCount": 3, "seed": 7}
    response = ask(gateway, "gemini", "groq/m", streamed, generationConfig=config)
    assert [READERS["gemini"](response.text, at).text for at in range(3)] == ["Seed 7", "Seed 8", "Seed 9"]
    assert response.outcome.usage == (30, 15, 45, 0)
    assert response.emulated == ["generationConfig.candidateCount"]


def test_a_provider_that_ignores_the_candidate_count_is_called_for_the_rest(gateway, provider):
    assert len(ask(gateway, "openai-chat", "openai-chat/m", n=2).json["choices"]) == 2


@both_ways
def test_a_stop_sequence_is_emulated_across_chunks(gateway, provider, streamed):
    provider.answer(says("one E", "N two EN", "D three"))
    response = ask(gateway, "openai-chat", "openai-chat/blind", streamed, stop=["END"])
    assert (response.outcome.text, response.outcome.finish) == ("one EN two ", "stop")
    assert response.emulated == ["stop"] and "stop" not in provider.body


def test_documents_become_text_for_a_model_that_cannot_read_them(gateway, provider):
    parts = [
        {"inlineData": {"mimeType": "application/pdf", "data": b64(pdf("The code is 4711"))}},
        {"inlineData": {"mimeType": "text/csv", "data": b64("\ufeffnavn,by\nÅse,Oslo".encode())}},
    ]
    response = ask(gateway, "gemini", "openai-chat/blind", contents=user_parts(*parts))
    texts = [block["text"].strip() for block in provider.body["messages"][0]["content"]]
    assert texts == ["The code is 4711", "navn,by\nÅse,Oslo"]
    assert response.emulated == ["contents[0].parts[0]", "contents[0].parts[1]"]


def test_audio_and_pdfs_reach_a_model_that_reads_them(gateway, provider):
    parts = [
        {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}},
        {"inlineData": {"mimeType": "application/pdf", "data": "BBBB"}},
    ]
    ask(gateway, "gemini", "openai-chat/m", contents=user_parts(*parts))
    audio, document = provider.body["messages"][0]["content"]
    assert audio["input_audio"] == {"data": "AAAA", "format": "wav"}
    assert document["file"]["file_data"] == "data:application/pdf;base64,BBBB"


@pytest.mark.parametrize(
    ("calling", "choice", "offered"),
    [
        ({"mode": "AUTO"}, "auto", "abc"),
        ({"mode": "none"}, "none", "abc"),
        ({"mode": "ANY"}, "required", "abc"),
        (
            {"mode": "ANY", "allowedFunctionNames": ["b"]},
            {"type": "function", "function": {"name": "b"}},
            "abc",
        ),
        ({"mode": "ANY", "allowedFunctionNames": ["a", "b"]}, "required", "ab"),
        ({"mode": "VALIDATED", "allowedFunctionNames": ["c"]}, "auto", "c"),
    ],
)
def test_gemini_tool_modes(gateway, provider, calling, choice, offered):
    config = {"functionCallingConfig": calling}
    ask(gateway, "gemini", "openai-chat/m", tools=gemini_tools(*"abc"), toolConfig=config)
    assert provider.body["tool_choice"] == choice
    assert [tool["function"]["name"] for tool in provider.body["tools"]] == list(offered)


@pytest.mark.parametrize(
    ("choice", "calling"),
    [
        ("none", {"mode": "NONE"}),
        ("required", {"mode": "ANY"}),
        ({"type": "function", "function": {"name": "b"}}, {"mode": "ANY", "allowedFunctionNames": ["b"]}),
    ],
)
def test_openai_tool_modes(gateway, provider, choice, calling):
    ask(gateway, "openai-chat", "gemini/m", tools=chat_tools(*"ab"), tool_choice=choice)
    assert provider.body["toolConfig"] == {"functionCallingConfig": calling}


def test_a_forced_call_is_refused_where_it_would_be_ignored(gateway, provider):
    response = ask(gateway, "openai-chat", "ollama/m", tools=chat_tools("a"), tool_choice="required")
    assert response.outcome.error == "tool_choice: ollama/m does not support a forced tool call"


def test_a_hosted_tool_is_dropped_beside_others_and_refused_alone(gateway, provider):
    search = [{"googleSearch": {}}]
    assert ask(gateway, "gemini", "groq/m", tools=gemini_tools("a") + search).dropped == [
        "tools[1].googleSearch"
    ]
    assert ask(gateway, "gemini", "groq/m", tools=search).status == 400


def test_a_list_schema_is_wrapped_for_a_provider_that_takes_only_objects(gateway, provider):
    provider.answer(says('{"value": ', '["a"]}'))
    config = {
        "responseMimeType": "application/json",
        "responseSchema": {"type": "ARRAY", "items": {"type": "STRING"}},
    }
    assert json.loads(
        ask(gateway, "gemini", "openai/gpt-4o", True, generationConfig=config).outcome.text
    ) == ["a"]
    spec = provider.body["response_format"]["json_schema"]
    assert spec["strict"] and spec["schema"]["properties"]["value"] == {
        "type": "array",
        "items": {"type": "string"},
    }


def test_a_schema_becomes_an_instruction_where_there_is_only_json_mode(gateway, provider):
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    assert ask(gateway, "openai-chat", "deepseek/m", response_format=wanted).emulated == ["response_format"]
    assert provider.body["response_format"] == {"type": "json_object"}
    assert '"answer"' in provider.body["messages"][0]["content"]


@pytest.mark.parametrize("streamed", [False, True])
def test_json_by_instruction_loses_its_fence_and_prose_is_no_success_for_a_strict_client(
    gateway, provider, streamed
):
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "array"}}}

    def answer(*pieces, strict="false"):
        provider.answer(says(*pieces))
        return ask(
            gateway,
            "openai-chat",
            "deepseek/m",
            streamed,
            {"x-dragoman-strict": strict},
            response_format=wanted,
        )

    assert answer("`", "``json\n[1,", " 2]\n```", strict="true").outcome.text == "[1, 2]"
    assert answer("[1,", " 2]", strict="true").outcome.text == "[1, 2]"
    assert "not JSON" in answer("Sure!", strict="true").outcome.error
    assert log_of(gateway, answer("Sure!"))["reply_dropped"] == ["output format"]


@pytest.mark.parametrize(("limit", "reason"), [(5, "length"), (6, "stop")])
def test_a_finish_that_is_inferred_tells_when_the_limit_was_reached(gateway, provider, limit, reason):
    provider.answer(whole(chat_reply(finish=None, content="Hi")))
    reply = ask(gateway, "openai-chat", "openai-chat/m", max_tokens=limit)
    assert reply.json["choices"][0]["finish_reason"] == reason


def test_vectors_of_another_model_are_reported_or_refused(gateway, provider):
    provider.answer(whole({"data": [{"index": 0, "embedding": [1.0]}], "usage": {"prompt_tokens": 1}}))
    body = {"model": "sturdy", "input": "a"}
    assert gateway.post("/v1/embeddings", body).dropped == ["model"]
    assert gateway.post("/v1/embeddings", body, {"x-dragoman-strict": "true"}).status >= 400
    assert len(provider.seen) == 1


def test_an_enum_answer_loses_its_quotes(gateway, provider):
    provider.answer(whole(chat_reply(content='"red"')))
    config = {
        "responseMimeType": "text/x.enum",
        "responseSchema": {"type": "STRING", "enum": ["red", "blue"]},
    }
    assert ask(gateway, "gemini", "openai-chat/m", generationConfig=config).outcome.text == "red"


def test_logprobs_are_refused_where_there_are_none(gateway, provider):
    assert ask(gateway, "openai-chat", "groq/m", logprobs=True).status == 400
    assert not provider.seen


def test_embeddings_are_batched_shortened_and_checked(gateway, provider):
    provider.answer(lambda seen: whole({"embeddings": [{"values": [3, 4, 5]}] * len(seen.body["requests"])}))
    response = gateway.post("/v1/embeddings", {"model": "gemini/e", "input": ["a"] * 150, "dimensions": 2})
    assert [item["embedding"] for item in response.json["data"]] == [[0.6, 0.8]] * 150
    assert [len(seen.body["requests"]) for seen in provider.seen] == [100, 50]

    provider.answer(whole({"embeddings": [{"values": [1]}]}))
    assert gateway.post("/v1/embeddings", {"model": "gemini/e", "input": ["a", "b"]}).status == 502


def test_pitfall_53_each_text_keeps_its_vector_its_size_and_its_task(gateway, provider):
    wanted = {"taskType": "RETRIEVAL_QUERY", "outputDimensionality": 2}
    body = {"requests": [{"content": {"parts": [{"text": text}]}, **wanted} for text in "ab"]}
    provider.answer(whole({"embeddings": [{"values": [1, 0]}, {"values": [0, 1]}]}))
    response = gateway.post("/v1beta/models/gemini/e:batchEmbedContents", body)
    assert [each["values"] for each in response.json["embeddings"]] == [[1, 0], [0, 1]]
    sent = provider.body["requests"]
    assert [each["content"]["parts"] for each in sent] == [[{"text": "a"}], [{"text": "b"}]]
    assert all(wanted.items() <= each.items() for each in sent)

    provider.answer(whole({"data": [{"index": at, "embedding": [at, 1 - at]} for at in (0, 1)]}))
    response = gateway.post("/v1beta/models/openai-chat/e:batchEmbedContents", body)
    assert (provider.body["input"], provider.body["dimensions"]) == (["a", "b"], 2)
    assert len(response.json["embeddings"]) == 2 and any("taskType" in each for each in response.dropped)


def test_a_whole_reply_is_sent_on_as_a_valid_stream(gateway, provider):
    reply = gemini_reply({"text": "Hi"}, safetyRatings=[{"category": "HARM_CATEGORY_HARASSMENT"}])
    provider.answer(whole(json.dumps(reply, indent=2)))
    response = ask(gateway, "gemini", "google/m", True, generationConfig={"responseLogprobs": True})
    assert provider.seen[0].path.endswith(":generateContent")
    assert (response.outcome.text, response.outcome.finish) == ("Hi", "stop")
