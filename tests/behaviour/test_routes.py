"""Names, routes, model lists, and what happens when a client hangs up."""

import pytest

from tests.support.dialects import CLIENTS, PROVIDERS, addressed, ask, hello, says
from tests.support.provider import stream, whole
from tests.support.samples import PNG, b64, user_parts
from tests.support.waiting import eventually


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_route_moves_on_from_a_provider_that_is_down(gateway, provider, client, streamed):
    response = ask(gateway, client, "sturdy", streamed)
    assert (response.outcome.text, response.headers["x-dragoman-model"]) == ("Hi", "openai-chat/priced")


@pytest.mark.parametrize(
    "failure",
    [whole({"error": {"message": "busy"}}, 429), whole("oops", 500), stream({"error": {"message": "late"}})],
)
def test_a_route_moves_on_from_a_failure_before_any_output(gateway, provider, failure):
    provider.answer(failure, says("Second"))
    response = ask(gateway, "openai-chat", "both", True)
    assert (response.outcome.text, response.headers["x-dragoman-model"]) == ("Second", "gemini/second")


def test_a_clients_mistake_is_not_tried_again(gateway, provider):
    provider.answer(whole({"error": {"message": "No such option"}}, 400))
    assert ask(gateway, "openai-chat", "both").status == 400
    assert len(provider.seen) == 1


def test_content_goes_to_the_first_model_that_can_take_it(gateway, provider):
    contents = user_parts({"inlineData": {"mimeType": "image/png", "data": b64(PNG)}})
    assert ask(gateway, "gemini", "seeing", contents=contents).headers["x-dragoman-model"] == "gemini/m"
    assert len(provider.seen) == 1

    refusal = ask(gateway, "gemini", "openai-chat/blind", contents=contents)
    assert refusal.outcome.error == "contents[0].parts[0]: openai-chat/blind does not support image/png input"
    assert len(provider.seen) == 1


def test_patterns_and_odd_names(gateway, provider):
    assert ask(gateway, "gemini", "alias-anything").headers["x-dragoman-model"] == "openai-chat/priced"
    ask(gateway, "openai-chat", "gemini/../files?x=1")
    assert provider.seen[-1].path == "/v1beta/models/..%2Ffiles%3Fx%3D1:generateContent"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("dialect", PROVIDERS)
def test_hanging_up_cancels_the_providers_call(gateway, provider, dialect, streamed):
    provider.answer(says("Hi", 60, "there"))
    connection = gateway.open("POST", *addressed("gemini", f"{dialect}/m", hello("gemini"), streamed))
    if streamed:
        response = connection.getresponse()
        assert b"Hi" in response.readline()
        response.close()
    eventually(lambda: provider.seen)
    connection.close()
    assert provider.seen[0].hung_up.wait(10)


@pytest.mark.parametrize("prefix", ["/v1", "/v1beta", "/v1alpha", "/gemini/v1beta"])
def test_gemini_model_pages_add_up_to_the_whole_list(gateway, prefix):
    names, token, headers = [], "", {"x-goog-api-key": gateway.key}
    while token is not None:
        page = gateway.get(f"{prefix}/models?pageSize=200&pageToken={token}", headers).json
        names += [model["name"].removeprefix("models/") for model in page["models"]]
        token = page.get("nextPageToken")
    assert names == [model["id"] for model in gateway.get("/v1/models").json["data"]]
    assert {"default", "sturdy", "local/chat", "openai-chat/priced", "openai/gpt-4o"} <= set(names)


def test_one_model_in_each_dialect(gateway):
    assert gateway.get("/v1beta/models/openai/gpt-4o").json["inputTokenLimit"] == 128000
    assert gateway.get("/v1/models/openai%2Fgpt-4o").json["id"] == "openai/gpt-4o"
    offer = gateway.get("/merge/v1/models?model=openai-chat/priced").json["vendors"]["openai-chat"]
    assert offer["pricing"] == {"currency": "USD", "input_per_million": 1.0, "output_per_million": 4.0}
    assert gateway.get("/v1beta/models/nothing-like-it").status == 404
    assert gateway.get("/v1beta/models?pageToken=zzz").status == 400
