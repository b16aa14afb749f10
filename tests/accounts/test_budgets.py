"""Holding and settling money."""

import asyncio
import json
from calendar import timegm

import aiohttp
import pytest

from dragoman.accounts.periods import bounds
from dragoman.accounts.purses import Purse
from dragoman.accounts.records import Budget
from tests.support.accounts import admin, log_of, new_key, unique, usage_of
from tests.support.dialects import (
    CLIENTS,
    PRICED,
    addressed,
    ask,
    chat_chunk,
    chat_reply,
    hello,
    provider_config,
    says,
)
from tests.support.gateway import Gateway
from tests.support.provider import MockProvider, stream, whole
from tests.support.waiting import eventually


def talkative(seen):
    """Says 500 tokens, or as many as it may."""
    made = min(seen.body.get("max_tokens") or seen.body.get("max_completion_tokens") or 500, 500)
    reply = whole(
        chat_reply(
            content="Hi", usage={"prompt_tokens": 10, "completion_tokens": made, "total_tokens": 10 + made}
        )
    )
    reply.chunks.insert(0, 0.002)
    return reply


@pytest.mark.parametrize("limit", [None, 500])
def test_a_thousand_at_once_stay_within_a_budget_and_can_spend_it(gateway, provider, limit):
    key = new_key(gateway, budget_usd=0.05)
    provider.answer(talkative)
    path, body = addressed("openai-chat", PRICED, hello("openai-chat") | {"max_tokens": limit})

    async def until_served_or_broke(session):
        while True:
            async with session.post(gateway.url + path, json=body) as response:
                if response.status != 429:
                    return response.status
            await asyncio.sleep(0.1)

    async def crowd():
        headers, connector = {"authorization": f"Bearer {key['key']}"}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(headers=headers, connector=connector) as session:
            return await asyncio.gather(*(until_served_or_broke(session) for _ in range(1000)))

    statuses, usage = asyncio.run(crowd()), usage_of(gateway, key)
    assert set(statuses) == {200, 402} and usage["requests"] == statuses.count(200) == len(provider.seen)
    assert 0.05 * 0.999 <= usage["cost_usd"] <= 0.05
    assert admin(gateway, "GET", f"/keys/{key['id']}")["budgets"][0]["held_usd"] == 0


@pytest.mark.parametrize("client", CLIENTS)
def test_the_last_request_is_capped_and_told_so_and_the_next_gets_402(gateway, provider, client):
    key = new_key(gateway, budget_usd=0.001)
    provider.answer(talkative)
    last = ask(gateway, client, PRICED, key=key["key"])
    cap = int(last.headers["x-dragoman-output-cap"])
    assert 235 < cap < 250 and cap in provider.body.values() and "okens" in last.emulated[0]
    assert log_of(gateway, last)["output_cap"] == cap
    refused = ask(gateway, client, "sturdy", key=key["key"])
    assert refused.status == 402 and "The key's budget of $0.001" in refused.text and len(provider.seen) == 1


@pytest.mark.parametrize("scope", ["project", "customer"])
def test_a_budget_covers_all_its_keys_and_counts_earlier_spend(gateway, provider, scope):
    first = new_key(gateway)
    second, customer = new_key(gateway, project=first["project"]), {"x-dragoman-customer": unique("customer")}
    ask(gateway, "merge", PRICED, headers=customer, key=first["key"])
    subject = first["project"] if scope == "project" else customer["x-dragoman-customer"]
    wanted = {"scope": scope, "subject": subject, "limit_usd": 0.00003, "period": "month"}
    budget = admin(gateway, "POST", "/budgets", wanted)
    assert (budget["spent_usd"], budget["remaining_usd"]) == (0.00003, 0)
    assert ask(gateway, "merge", PRICED, headers=customer, key=second["key"]).status == 402
    admin(gateway, "PATCH", f"/budgets/{budget['id']}", {"hard": False})
    assert ask(gateway, "merge", PRICED, headers=customer, key=second["key"]).status == 200
    assert admin(gateway, "PATCH", f"/budgets/{budget['id']}", {"period": "year"})["spent_usd"] == 0.00006


def test_the_gateways_budget_binds_the_admin_and_survives_a_restart(tmp_path, provider):
    config = f'{provider_config(provider.url)}[models."{PRICED}"]\nper_request = 1\n'
    config += "input_per_million = 0\noutput_per_million = 0"
    with Gateway(tmp_path, config) as gateway:
        admin(gateway, "POST", "/budgets", {"scope": "gateway", "limit_usd": 2, "period": "week"})
        assert ask(gateway, "gemini", PRICED).status == 200
    with Gateway(tmp_path, config) as gateway:
        assert [ask(gateway, "gemini", PRICED).status for _ in range(2)] == [200, 402]


def test_an_unknown_price_is_not_zero(gateway, provider):
    bound, free = new_key(gateway, budget_usd=100), new_key(gateway, budget_usd=100, budget_hard=False)
    refused = ask(gateway, "openai-chat", "gemini/m", key=bound["key"])
    assert refused.status == 403 and "no known price" in refused.text and not provider.seen
    assert ask(gateway, "openai-chat", "sturdy", key=bound["key"]).status == 200
    assert log_of(gateway, ask(gateway, "openai-chat", "gemini/m", key=free["key"]))["cost_usd"] is None
    usage = usage_of(gateway, free)
    assert (usage["cost_usd"], usage["unpriced_requests"], usage["input_tokens"]) == (None, 1, 10)


@pytest.mark.parametrize("streamed", [False, True])
def test_hanging_up_frees_the_slot_and_the_hold_and_bills_an_estimate(gateway, provider, streamed):
    key = new_key(gateway, budget_usd=1, max_concurrent=1)
    provider.answer(says("x" * 400, 60))
    connection = gateway.open("POST", *addressed("gemini", PRICED, hello("gemini"), streamed), key=key["key"])
    if streamed:
        with connection.getresponse() as response:
            response.readline()
    eventually(lambda: provider.seen)
    connection.close()
    assert provider.seen[0].hung_up.wait(10)
    entry = eventually(lambda: admin(gateway, "GET", f"/logs?key={key['id']}")["data"])[0]
    assert (entry["status"], entry["estimated"], entry["output_tokens"]) == (499, True, 100 * streamed)
    budget = admin(gateway, "GET", f"/keys/{key['id']}")["budgets"][0]
    assert budget["held_usd"] == 0 and budget["spent_usd"] == entry["cost_usd"] > 0
    provider.answer(says("Hi"))
    assert ask(gateway, "gemini", PRICED, key=key["key"]).status == 200


def test_a_failed_stream_is_billed_and_a_refusal_is_not(gateway, provider):
    key = new_key(gateway, budget_usd=1)
    provider.answer(
        stream(chat_chunk(content="x" * 40), 0.05, cut=True), whole({"error": {"message": "No"}}, 500)
    )
    cut, refused = (log_of(gateway, ask(gateway, "merge", PRICED, True, key=key["key"])) for _ in range(2))
    assert (cut["status"], cut["estimated"], cut["output_tokens"]) == (502, True, 10)
    assert (refused["status"], refused["usage"], refused["cost_usd"]) == (500, None, None)
    usage = usage_of(gateway, key)
    assert (usage["requests"], usage["errors"], usage["estimated_requests"]) == (1, 2, 1)


def test_a_reply_without_counts_is_billed_as_an_estimate(gateway, provider):
    provider.answer(whole(chat_reply(content="x" * 80, usage=None)))
    response = ask(gateway, "gemini", PRICED)
    entry = log_of(gateway, response)
    assert "usageMetadata" not in response.json
    assert entry["estimated"] and entry["output_tokens"] >= 20 and entry["cost_usd"] > 80e-6


def test_each_alert_is_delivered_once_and_retried_until_it_is(gateway, provider):
    hook = MockProvider()
    hook.answer(whole({}, 500), whole({}))
    key = new_key(gateway)
    wanted = {"scope": "key", "subject": key["id"], "limit_usd": 0.00007, "alert_at": [40, 80]}
    admin(gateway, "POST", "/budgets", wanted | {"webhook_url": f"{hook.url}/secret-path"})
    assert [ask(gateway, "merge", PRICED, key=key["key"]).status for _ in range(4)] == [200, 200, 402, 402]
    eventually(lambda: len(hook.seen) == 4)
    hook.close()
    assert [seen.body["percent"] for seen in hook.seen] == [40, 40, 80, None]
    shown = gateway.output + json.dumps([admin(gateway, "GET", path) for path in ("/audit", "/budgets")])
    assert "secret-path" not in shown


@pytest.mark.parametrize(
    ("period", "first", "after"),
    [
        ("day", (2024, 12, 31), (2025, 1, 1)),
        ("week", (2024, 12, 30), (2025, 1, 6)),
        ("month", (2024, 12, 1), (2025, 1, 1)),
        ("quarter", (2024, 10, 1), (2025, 1, 1)),
        ("year", (2024, 1, 1), (2025, 1, 1)),
    ],
)
def test_a_budget_starts_afresh_with_its_period(period, first, after):
    now, start, end = timegm((2024, 12, 31, 23, 59, 59)), timegm((*first, 0, 0, 0)), timegm((*after, 0, 0, 0))
    assert bounds(period, now) == (start, end)
    purse = Purse(Budget(id="b", created_at=0, scope="key", subject="k", amount=100, period=period), now)
    purse.charge(70, now)
    assert (purse.left(end - 1), purse.left(end)) == (30, 100)
