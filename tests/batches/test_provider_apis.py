import json

import anthropic
import openai
import pytest

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config, ConfigError, ModelConfig, ProviderConfig, RatesConfig
from tests.support.accounts import new_key, usage_of
from tests.support.batch_provider import BatchProvider, Job
from tests.support.batches import answers, finished, request, results, start, stats
from tests.support.dialects import BASE_PATHS, PROVIDER_KEY, ask
from tests.support.gateway import Gateway
from tests.support.waiting import eventually

DIALECTS = ("openai-chat", "openai-responses", "anthropic", "gemini")
APIS = ("openai-chat", "anthropic", "gemini")
FULL = (10 * 1 + 5 * 4) / 1e6
HALF = FULL / 2


def config(url):
    text = '[routes]\nlive-first = ["off/m", "gemini/m"]\n[routing]\ncooldown = 0\n'
    for name, dialect in {**{each: each for each in DIALECTS}, "off": "openai-chat"}.items():
        text += f"""
            [providers.{name}]
            dialect = "{dialect}"
            base_url = "{url}{BASE_PATHS[dialect]}"
            api_key = "{PROVIDER_KEY}"
            batch_api = {str(name != "off").lower()}
            batch_discount = 0.5
            [models."{name}/m"]
            input_per_million = 1.0
            output_per_million = 4.0
            max_output_tokens = 100000
            [models."{name}/embed"]
            input_per_million = 1.0
        """
    return text


@pytest.fixture(scope="module")
def running_provider():
    with BatchProvider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), config(running_provider.url)) as gateway:
        yield gateway


@pytest.fixture
def account(gateway):
    return new_key(gateway)


@pytest.fixture
def key(account):
    return account["key"]


def texts(job):
    return [each.error.code if each.error else each.response.text for each in job.dest.inlined_responses]


def spent(gateway, account):
    return pytest.approx(usage_of(gateway, account)["cost_usd"], abs=1e-10)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_items_go_through_the_providers_api_at_its_rate(gateway, provider, client, account, dialect):
    source = [request(f"<{text}>") for text in ("a", "invalid", "broken", "b")]
    source.append({**request("<one STOP two>"), "config": {"stop_sequences": ["STOP"]}})

    job = finished(client, client.batches.create(model=f"{dialect}/m", src=source))

    stopped = "one " if dialect == "openai-responses" else "one STOP two"  # Only there is it emulated.
    assert texts(job) == ["a", 3, "live broken", "b", stopped]
    assert [len(each.requests) for each in provider.jobs.values()] == [5]
    assert spent(gateway, account) == 3 * HALF + FULL
    assert provider.is_clean


@pytest.mark.parametrize("dialect", ["openai-chat", "gemini"])
def test_embeddings(gateway, provider, client, account, dialect):
    source = {"inlined_requests": {"contents": ["<a>", "<abc>"]}}

    job = finished(client, client.batches.create_embeddings(model=f"{dialect}/embed", src=source))

    vectors = [each.response.embedding.values for each in job.dest.inlined_embed_content_responses]
    assert vectors == [[1, 1], [3, 1]]
    assert spent(gateway, account) == 2 * 10 * 0.5 / 1e6


@pytest.mark.parametrize("dialect", APIS)
def test_cancelling_reaches_the_provider_and_keeps_what_it_finished(
    gateway, provider, client, account, dialect
):
    provider.working = True
    job = client.batches.create(model=f"{dialect}/m", src=[request("<a>"), request("<b>")])
    eventually(lambda: provider.jobs)

    client.batches.cancel(name=job.name)

    job = finished(client, job)
    assert (job.state.name, texts(job)) == ("JOB_STATE_CANCELLED", ["a", 1])
    assert spent(gateway, account) == HALF
    assert provider.is_clean and not provider.live


def test_what_cannot_go_that_way_runs_the_ordinary_way(gateway, provider, client, account):
    several = {**request("<a>"), "config": {"candidate_count": 2}}
    fanned = client.batches.create(model="anthropic/m", src=[several])
    routed = client.batches.create(model="live-first", src=[request("<b>")])

    assert len(finished(client, fanned).dest.inlined_responses[0].response.candidates) == 2
    assert texts(finished(client, routed)) == ["live b"]
    assert spent(gateway, account) == 3 * FULL
    assert not provider.jobs


@pytest.mark.parametrize(("status", "answer", "cost"), [(429, "a", HALF), (400, "live a", FULL)])
def test_a_refused_chunk_is_erased_and_its_items_still_run(
    gateway, provider, account, key, status, answer, cost
):
    provider.refusals = [status]

    assert answers(results(gateway, key, start(gateway, key, ["<a>"], model="openai-chat/m"))) == [answer]
    assert spent(gateway, account) == cost
    assert provider.is_clean


def test_anthropics_format_with_a_model_for_each_item(gateway, provider, account, key):
    params = {"max_tokens": 9, "messages": [{"role": "user", "content": "<a>"}]}
    requests = [{"custom_id": name, "params": {**params, "model": f"{name}/m"}} for name in (*APIS, "off")]
    with anthropic.Anthropic(api_key=key, base_url=gateway.url) as client:
        batches = client.messages.batches
        id = batches.create(requests=requests).id
        eventually(lambda: batches.retrieve(id).processing_status == "ended")

        assert [each.result.message.content[0].text for each in batches.results(id)] == [*"aaa", "live a"]
    assert spent(gateway, account) == 3 * HALF + FULL


def test_openais_format(gateway, provider, account, key):
    body = {"model": "anthropic/m", "input": "<a>"}
    line = json.dumps({"custom_id": "x", "method": "POST", "url": "/v1/responses", "body": body})
    with openai.OpenAI(api_key=key, base_url=f"{gateway.url}/v1") as client:
        file = client.files.create(file=("in.jsonl", line.encode()), purpose="batch")
        id = client.batches.create(
            input_file_id=file.id, endpoint="/v1/responses", completion_window="24h"
        ).id
        output = client.files.content(eventually(lambda: client.batches.retrieve(id).output_file_id)).json()

    assert output["response"]["body"]["output"][0]["content"][0]["text"] == "a"
    assert spent(gateway, account) == HALF


def test_chunks_are_bounded(gateway, provider, key):
    prompts = [str(number) for number in range(1001)]

    path = start(gateway, key, [f"<{each}>" for each in prompts], model="gemini/m")

    assert answers(results(gateway, key, path)) == prompts
    assert sorted(len(job.requests) for job in provider.jobs.values()) == [1, 1000]


def test_crashes_lose_nothing_and_repeat_nothing(provider, tmp_path):
    settings = config(provider.url)
    provider.working = provider.mute = True
    with Gateway(tmp_path, settings) as gateway:
        accounts = [new_key(gateway, budget_usd=1.3) for _ in APIS]
        batches = [
            (account["key"], start(gateway, account["key"], ["<a>", "<b>"], model=f"{dialect}/m"))
            for account, dialect in zip(accounts, APIS, strict=True)
        ]
        eventually(lambda: len(provider.jobs) == 3)
        gateway.kill()  # No submission has been answered.

    others = [("x", {"text": "<x>"}), ("y", {"text": "<y>"})]
    stranger = provider.jobs["stranger"] = Job("stranger", "/v1/messages", others)
    with Gateway(tmp_path, settings) as gateway:
        # The batch holds $0.40 again, which leaves too little for three answers of up to $0.40 each.
        assert ask(gateway, "openai-chat", "off/m", key=batches[0][0], n=3).status == 429
        provider.working, provider.stall = False, True
        eventually(lambda: stats(gateway, *batches[0])[0] == 1)
        gateway.kill()  # In the middle of the results.

    provider.stall = False
    with Gateway(tmp_path, settings) as gateway:
        assert [answers(results(gateway, *batch)) for batch in batches] == [["a", "b"]] * 3
        assert [spent(gateway, account) for account in accounts] == [2 * HALF] * 3
        assert provider.jobs.pop("stranger") and not (stranger.deleted or stranger.cancelled)
        eventually(lambda: provider.is_clean)
    assert len(provider.jobs) == 3 and not provider.live


@pytest.mark.parametrize("name", ["local", "ollama", "bedrock", "deepseek"])
def test_a_provider_without_such_an_api_refuses_the_switch(name):
    with pytest.raises(ConfigError, match=f"providers.{name}.batch_api"):
        Catalog(Config(providers={name: ProviderConfig(batch_api=True, api_key="k")}), {})


OWN = ModelConfig(input_per_million=8.0)
CUSTOM = {"dialect": "openai-chat", "base_url": "http://127.0.0.1:9/v1"}


@pytest.mark.parametrize(
    ("provider_fields", "model", "expected"),
    [
        ({"preset": "anthropic"}, ModelConfig(), 1.5),
        ({"preset": "anthropic"}, OWN, 4),
        ({"preset": "anthropic", "batch_discount": 0.25}, OWN, 6),
        (CUSTOM, OWN, 8),
        (CUSTOM, ModelConfig(input_per_million=8.0, tiers={"batch": RatesConfig(input_per_million=1.0)}), 1),
    ],
)
def test_the_batch_rate(provider_fields, model, expected):
    name, provider = "p/claude-sonnet-4-5", ProviderConfig(batch_api=True, api_key="k", **provider_fields)
    target = Catalog(Config(providers={"p": provider}, models={name: model}), {}).target(name)

    assert target.at_batch_rate.pricing.at(tier="default").per_million("input") == expected
