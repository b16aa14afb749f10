"""Batches under limits, budgets, failures and restarts."""

import sqlite3
import time
from collections import Counter

import pytest

from tests.support.accounts import admin, new_key, usage_of
from tests.support.batches import (
    MODEL,
    answers,
    create,
    echo,
    ended,
    jsonl,
    numbers,
    prompt,
    results,
    start,
    stats,
)
from tests.support.dialects import ask, provider_config
from tests.support.gateway import Gateway
from tests.support.provider import whole
from tests.support.waiting import eventually

COST = 30e-6  # Of ten tokens in and five out.


def config(provider, settings):
    prices = f'[models."{MODEL}"]\ninput_per_million = 1.0\noutput_per_million = 4.0\n'
    return f"{provider_config(provider.url)}{prices}[batches]\n{settings}"


def hanging(text):
    return 0 if text.startswith(("Hello", "quick")) else 60


def cancel(gateway, key, path):
    gateway.post(f"{path}:cancel", {}, key=key)
    ended(gateway, key, path)


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_pitfall_51_a_restart_resumes_and_bills_each_item_once(tmp_path, provider, stop):
    settings = config(provider, "concurrency = 8")
    provider.answer(echo(lambda text: 60 * (text == "7" or int(text) >= 200)))
    with Gateway(tmp_path, settings) as gateway:
        account = new_key(gateway, budget_usd=1000)
        key = account["key"]
        path = start(gateway, key, jsonl(numbers(400)), headers={"x-dragoman-tags": "job=night"})
        eventually(lambda: len(provider.seen) == 207)  # The last results are in the journal alone.
        getattr(gateway.process, stop)()
    provider.answer(echo())
    with Gateway(tmp_path, settings) as gateway:
        assert answers(results(gateway, key, path)) == numbers(400) and stats(gateway, key, path) == (
            400,
            0,
            0,
        )
        assert sorted(int(prompt(seen)) for seen in provider.seen) == [7, *range(200, 400)]
        for usage in (usage_of(gateway, account), admin(gateway, "GET", "/usage?tag=job%3Dnight")):
            assert (usage["requests"], usage["cost_usd"]) == (400, pytest.approx(400 * COST))


@pytest.mark.opens_the_data_folder
def test_nothing_more_is_spent_while_the_database_cannot_be_written(tmp_path, provider):
    provider.answer(echo(0.05))
    with Gateway(tmp_path, config(provider, "concurrency = 2")) as gateway:
        account = new_key(gateway)
        path = start(gateway, account["key"], numbers(200))
        eventually(lambda: provider.seen)
        lock = sqlite3.connect(gateway.data_dir / "dragoman.db", isolation_level=None)
        lock.execute("BEGIN IMMEDIATE")
        eventually(lambda: "locked" in gateway.output)
        assert len(provider.seen) < 40
        provider.answer(echo())
        lock.close()
        assert answers(results(gateway, account["key"], path)) == numbers(200)
        assert usage_of(gateway, account)["requests"] == 200


def test_a_spent_budget_fails_the_remaining_items(gateway, provider):
    provider.answer(echo())
    account = new_key(gateway, budget_usd=10 * COST)
    found = answers(results(gateway, account["key"], start(gateway, account["key"], numbers(30))))
    served = len(provider.seen)
    assert 5 < served <= 10 and found == numbers(served) + [8] * (30 - served)
    assert usage_of(gateway, account)["cost_usd"] == pytest.approx(served * COST)


def test_a_key_cannot_batch_a_model_that_it_may_not_use(gateway):
    assert create(gateway, new_key(gateway, models=["other"])["key"], ["a"]).status == 403


def test_rate_limits_are_waited_out_and_failures_tried_a_few_times(gateway, provider, key):
    times = []

    def answer(seen):
        if prompt(seen) == "busy":
            times.append(time.monotonic())
            if len(times) == 1:
                return whole({"error": {"message": "slow down"}}, 429, **{"retry-after": "1"})
        status = {"broken": 500, "wrong": 400}.get(prompt(seen))
        return whole({"error": {"message": "no"}}, status) if status else echo()(seen)

    provider.answer(answer)
    path = start(gateway, key, ["busy", "broken", "wrong", "fine"])
    assert answers(results(gateway, key, path)) == ["busy", 13, 3, "fine"] and times[1] - times[0] >= 0.99
    assert Counter(map(prompt, provider.seen)) == {"busy": 2, "broken": 4, "wrong": 1, "fine": 1}


@pytest.mark.parametrize(
    ("limits", "taken"),
    [
        ({"max_concurrent": 4}, 3),
        ({"max_concurrent": 1}, 1),
        ({"requests_per_minute": 8}, 6),
        ({"budget_usd": 2}, 2),
    ],
)
def test_a_batch_leaves_room_for_its_keys_live_calls(gateway, provider, limits, taken):
    provider.answer(echo(hanging))
    key = new_key(gateway, **limits)["key"]
    path = start(gateway, key, numbers(20))
    eventually(lambda: len(provider.seen) >= taken)
    assert ask(gateway, "openai-chat", MODEL, key=key).status == 200 and len(provider.seen) == taken + 1
    cancel(gateway, key, path)


def test_a_stuck_batch_holds_up_no_other_project(gateway, provider, key):
    provider.answer(echo(hanging))
    stuck, other = start(gateway, key, numbers(200)), new_key(gateway)["key"]
    eventually(lambda: len(provider.seen) == 64)
    texts = numbers(100, "quick")
    assert answers(results(gateway, other, start(gateway, other, texts))) == texts
    cancel(gateway, key, stuck)


def test_revoking_the_key_stops_its_batch(gateway, provider):
    provider.answer(echo(hanging))
    account = new_key(gateway)
    colleague = new_key(gateway, project=account["project"])["key"]
    path = start(gateway, account["key"], numbers(100))
    eventually(lambda: provider.seen)
    admin(gateway, "DELETE", f"/keys/{account['id']}")
    operation = ended(gateway, colleague, path)
    assert (
        operation["metadata"]["state"] == "BATCH_STATE_FAILED" and "revoked" in operation["error"]["message"]
    )
    assert len(provider.seen) <= 64


def test_higher_priority_goes_first(tmp_path, provider):
    provider.answer(echo(hanging))
    with Gateway(tmp_path, config(provider, "concurrency = 1")) as gateway:
        blocker = start(gateway, None, ["stuck"])
        eventually(lambda: provider.seen)
        paths = [start(gateway, None, [f"quick {n}"] * 2, priority=n) for n in (-1, 0, 5)]
        gateway.request("PATCH", f"{paths[0]}:updateGenerateContentBatch", {"priority": 3})
        assert gateway.get(paths[2]).json["metadata"]["state"] == "BATCH_STATE_PENDING"
        cancel(gateway, None, blocker)
        ended(gateway, None, paths[1])
        assert [prompt(seen)[6:] for seen in provider.seen[1:]] == ["5", "5", "-1", "-1", "0", "0"]


def test_a_batch_expires_and_is_later_forgotten(tmp_path, provider):
    provider.answer(echo(hanging))
    with Gateway(
        tmp_path, config(provider, f"hours = {1.5 / 3600}\nretention_days = {2 / 86400:f}")
    ) as gateway:
        path = start(gateway, None, jsonl(["quick", "stuck"]))
        batch = ended(gateway, None, path)["metadata"]
        assert batch["state"] == "BATCH_STATE_EXPIRED" and answers(results(gateway, None, path)) == [
            "quick",
            4,
        ]
        eventually(lambda: gateway.get(path).status == 404)
        assert gateway.get(f"/v1beta/{batch['output']['responsesFile']}").status == 403
