"""Hosted tools' work, citations and generated images, from each provider that has them to each SDK."""

import base64
import json
from dataclasses import dataclass, field

import pytest

from dragoman.core.messages import Signature
from dragoman.dialects.common.envelopes import Envelope
from tests.support.conversations import CONVERSATIONS
from tests.support.model import DIALECTS, MODELS, Model
from tests.support.model.script import SOURCE, Call, Draw, Fetch, Run, Say, Search, Think
from tests.support.model.serving import model_gateway, project_key, scripted
from tests.support.samples import PNG, b64

pytestmark = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])

# Bytes, characters and UTF-16 units each give other offsets.
CITED = "det snør i Tromsø 🌨️"
ANSWER = f"Blåbær 🫐 må vente: {CITED} i dag."
QUERY, PAGE = "snø Tromsø", "https://example.com/page"
CODE, OUTPUT = "print('π', 6 * 7)", "π 42\n"

_ANTHROPIC_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ASKING = {
    "search": {
        "gemini": {"tools": [{"google_search": {}}]},
        "openai-chat": {"web_search_options": {}},
        "merge": {"tools": [{"type": "web_search"}]},
        "openai-responses": {"tools": [{"type": "web_search"}]},
        "anthropic": {"tools": [_ANTHROPIC_SEARCH]},
    },
    "fetch": {
        "gemini": {"tools": [{"url_context": {}}]},
        "openai-responses": {"tools": [{"type": "web_search"}]},
        "anthropic": {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
    },
    "code": {
        "gemini": {"tools": [{"code_execution": {}}]},
        "openai-responses": {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]},
        "anthropic": {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]},
    },
    "image": {
        "gemini": {"response_modalities": ["TEXT", "IMAGE"]},
        "openai-chat": {"modalities": ["text", "image"]},
        "merge": {},
        "openai-responses": {"tools": [{"type": "image_generation"}]},
    },
}
HOSTS = ("gemini", "openai-responses", "anthropic")


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    with model_gateway(tmp_path_factory.mktemp("citations"), running_provider) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def key(gateway):
    return project_key(gateway)


@dataclass
class Shown:
    """What a user of the SDK finds in a reply."""

    cited: list = field(default_factory=list)  # The words at the offsets, with their source.
    queries: list = field(default_factory=list)
    pages: list = field(default_factory=list)
    code: list = field(default_factory=list)  # Code, then its output.
    images: list = field(default_factory=list)

    def annotate(self, text, notes):
        for note in (each.get("url_citation", each) for each in notes or ()):
            self.cited.append((text[note["start_index"] : note["end_index"]], note["url"], note["title"]))


def shown_by_gemini(conversation, shown):
    last = conversation.reply[-1].candidates[0]
    if grounding := last.grounding_metadata:
        shown.queries += grounding.web_search_queries or ()
        for support in grounding.grounding_supports or ():
            span = support.segment
            text = (
                conversation.text if conversation.streamed else conversation.parts[span.part_index or 0].text
            )
            assert text.encode()[span.start_index : span.end_index].decode() == span.text
            sources = [grounding.grounding_chunks[at].web for at in support.grounding_chunk_indices]
            shown.cited += [(span.text, each.uri, each.title) for each in sources]
    if last.url_context_metadata:
        shown.pages += [each.retrieved_url for each in last.url_context_metadata.url_metadata]
    for part in conversation.parts:
        if part.executable_code or part.code_execution_result:
            shown.code.append(
                part.executable_code.code if part.executable_code else part.code_execution_result.output
            )
        elif part.inline_data:
            shown.images.append(part.inline_data.data)


def shown_by_chat(conversation, shown):
    message = conversation.reply.choices[0].message.to_dict()
    shown.annotate(message["content"], message.get("annotations"))
    for image in message.get("images", ()):
        shown.images.append(
            base64.b64decode(image["image_url"]["url"].removeprefix("data:image/png;base64,"))
        )


def shown_by_merge(conversation, shown):
    for block in conversation.blocks:
        if block["type"] == "text":
            shown.annotate(block["text"], block.get("annotations"))
        elif block["type"] == "image":
            shown.images.append(base64.b64decode(block["data"]))


def shown_by_responses(conversation, shown):
    for item in conversation.reply.output:
        if item.type == "message":
            for block in item.content:
                shown.annotate(block.text, [each.to_dict() for each in block.annotations])
        elif item.type == "web_search_call" and item.action.type == "search":
            shown.queries += item.action.queries
        elif item.type == "web_search_call":
            shown.pages.append(item.action.url)
        elif item.type == "code_interpreter_call":
            shown.code += [item.code, *(each.logs for each in item.outputs)]
        elif item.type == "image_generation_call":
            shown.images.append(base64.b64decode(item.result))


def shown_by_anthropic(conversation, shown):
    for block in conversation.blocks:
        match block:
            case {"type": "text", "citations": [*citations]}:
                shown.cited += [(block["text"], each["url"], each["title"]) for each in citations]
            case {"type": "server_tool_use", "input": {"query": query}}:
                shown.queries += [query] if query else []
            case {"type": "web_fetch_tool_result", "content": {"url": url}}:
                shown.pages.append(url)
            case {"input": {"code": text}} | {"content": {"stdout": text}}:
                shown.code.append(text)


READERS = {
    "gemini": shown_by_gemini,
    "openai-chat": shown_by_chat,
    "merge": shown_by_merge,
    "openai-responses": shown_by_responses,
    "anthropic": shown_by_anthropic,
}


@pytest.fixture
def converse(gateway, provider, key, client, dialect, streamed):
    """Has the model take these steps, then sends the reply back to it and to every other provider.

    Returns what the client was shown, and what each provider was told of the reply.
    """

    def converse(feature, *steps):
        def script(prompt):
            return (
                [Say("Bare hyggelig.")] if "Takk" in prompt.values("text") else [Think("Let me see."), *steps]
            )

        conversation = CONVERSATIONS[client](gateway, streamed, **{"tools": None, **ASKING[feature][client]})
        shown, told = Shown(), {}
        with scripted(provider, script) as model:
            conversation.say("Hva nå?")
            conversation.ask(MODELS[dialect], key)
            assert conversation.text == ANSWER
            READERS[client](conversation, shown)
            shown.asked = json.dumps(provider.body)
            conversation.say("Takk")
            history = conversation.history
            for other in dict.fromkeys([dialect, *DIALECTS]):
                conversation.history = list(history)
                conversation.ask(MODELS[other], key)
                told[other] = model.requests[-1][2]
                assert ANSWER in "".join(told[other].values("text")) and conversation.text == "Bare hyggelig."
                conversation.options |= dict.fromkeys(ASKING[feature][client])  # Not all have the tool.
        return shown, told

    return converse


SEARCH_TOOLS = {
    "gemini": '"googleSearch"',
    "anthropic": '"web_search_20',
    "openrouter": '"openrouter:web_search"',
}


@pytest.mark.parametrize("dialect", [*HOSTS, "openrouter"])
@pytest.mark.parametrize("client", ASKING["search"])
def test_a_citation_covers_the_same_words_in_every_dialect(converse, client, dialect):
    shown, _ = converse("search", Search(QUERY), Say(ANSWER, CITED))
    passed_on = (client, dialect) == ("openai-chat", "openrouter")
    assert ('"web_search_options"' if passed_on else SEARCH_TOOLS.get(dialect, '"web_search')) in shown.asked
    assert shown.cited == [(CITED, SOURCE["url"], SOURCE["title"])]
    if client in HOSTS and dialect in HOSTS:  # Chat Completions has no place for the query.
        assert shown.queries == [QUERY]


@pytest.mark.parametrize("dialect", HOSTS)
@pytest.mark.parametrize("client", ASKING["search"])
def test_offsets_allow_for_text_before_the_search(converse, client, dialect):
    opening, rest = ANSWER[:9], ANSWER[9:]
    shown, _ = converse("search", Say(opening), Search(QUERY), Say(rest, CITED))
    assert shown.cited == [(CITED, SOURCE["url"], SOURCE["title"])]


@pytest.mark.parametrize("dialect", HOSTS)
@pytest.mark.parametrize("client", ASKING["fetch"])
def test_a_fetched_page_is_named(converse, client, dialect):
    shown, _ = converse("fetch", Fetch(PAGE), Say(ANSWER))
    assert shown.pages == [PAGE]


@pytest.mark.parametrize("dialect", HOSTS)
@pytest.mark.parametrize("client", ASKING["code"])
def test_code_and_its_output_are_shown_and_stay_in_the_history(converse, client, dialect):
    shown, told = converse("code", Run(CODE, OUTPUT), Say(ANSWER))
    assert shown.code == [CODE, OUTPUT]
    for other, prompt in told.items():
        said = repr(prompt.turns[1])
        assert "6 * 7" in said and "π 42" in said, other


@pytest.mark.parametrize("dialect", ["gemini", "openai-responses", "openrouter"])
@pytest.mark.parametrize("client", ASKING["image"])
def test_a_generated_image_is_shown_and_can_be_discussed(converse, client, dialect):
    shown, told = converse("image", Say(ANSWER), Draw(PNG))
    assert shown.images == [PNG]
    assert {other: prompt.values("image") for other, prompt in told.items()} == {
        other: [b64(PNG)] for other in told
    }


@pytest.mark.parametrize("bare", [False, True], ids=["echoed", "bare"])
@pytest.mark.parametrize("dialect", ["openai-responses", "anthropic"])
@pytest.mark.parametrize("client", ASKING["search"])
def test_a_search_in_a_tool_loop_goes_back_between_the_thoughts(
    gateway, provider, key, client, dialect, streamed, bare
):
    def script(prompt):
        searching = [Think("Search."), Search(QUERY), Think("Check."), Call("weather", {"city": "Tromsø"})]
        return [Say(ANSWER)] if prompt.values("result") else searching

    kind, asking = CONVERSATIONS[client], ASKING["search"][client]
    conversation = kind(
        gateway, streamed, bare, **asking | {"tools": kind.OPTIONS["tools"] + asking.get("tools", [])}
    )
    with scripted(provider, script) as model:
        conversation.say("Snør det?")
        conversation.ask(MODELS[dialect], key)
        conversation.answer(["Ja"])
        history = conversation.history
        for other in dict.fromkeys([dialect, *DIALECTS]):
            conversation.history = list(history)
            conversation.ask(MODELS[other], key)
            assert conversation.text == ANSWER
    kinds = [item.kind for item in model.requests[1][2].turns[1][1] if item.state]
    assert kinds == ["thinking", "hosted", "thinking"]


@pytest.mark.parametrize(
    ("block", "arrives"),
    [
        ({"type": "web_search_call", "id": "held_1", "action": {"type": "search"}}, True),
        ({"type": "item_reference", "id": "held_1"}, False),
        ({"type": "code_interpreter_call", "id": "ci_1", "code": "", "container_id": "held_1"}, False),
    ],
)
def test_an_envelope_cannot_point_at_what_the_provider_holds(
    gateway, provider, key, streamed, block, arrives
):
    forged = Envelope(Signature("hosted:openai-responses", json.dumps([block]), "scripted-openai-responses"))
    content = [
        {"type": "thinking", "thinking": "", "signature": forged.seal()},
        {"type": "text", "text": "Hei"},
    ]
    conversation = CONVERSATIONS["anthropic"](gateway, streamed, tools=[_ANTHROPIC_SEARCH])
    conversation.say("Hei")
    conversation.history.append({"role": "assistant", "content": content})
    conversation.say("Hva nå?")
    provider.answer(Model(lambda _: [Say(ANSWER)]))
    conversation.ask(MODELS["openai-responses"], key)
    assert (b"held_1" in provider.seen[0].raw) == arrives
