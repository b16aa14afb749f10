from collections import Counter

import pytest
from merge_gateway import MergeGateway

from tests.support.accounts import admin, log_of, new_key, unique
from tests.support.dialects import CLIENTS, ask, chat_reply, hello, says
from tests.support.gateway import Gateway
from tests.support.provider import whole
from tests.support.routes import policy, vendor

pytestmark = pytest.mark.usefixtures("provider", "backup")
HARD = (
    "Design a lock-free queue for several producers and consumers. First state its invariants, then prove "
    "that it is linearizable, derive its amortized cost, and finally explain how to reclaim its memory "
    "safely. Compare hazard pointers with epochs step by step, and write the code in Rust with tests."
)


def sdk(gateway, key=None):
    return MergeGateway(api_key=key or gateway.key, base_url=f"{gateway.url}/merge/v1")


def test_weighted(gateway):
    route = policy(gateway, "a", "b", "keyed", strategy="weighted", weights=[3, 1, 0])
    served = Counter(vendor(ask(gateway, "gemini", route)) for _ in range(200))
    assert 110 < served["a"] < 190 and not served["keyed"]


def test_lowest_cost_puts_unknown_prices_last(gateway):
    assert (
        vendor(ask(gateway, "gemini", policy(gateway, "a", "a/dear", "b/cheap", strategy="lowest_cost")))
        == "b"
    )


def test_least_latency_measures_each_model_and_keeps_to_the_quickest(gateway, provider):
    provider.answer(says(1, "Hi"))
    route = policy(gateway, "a", "b", strategy="least_latency")
    assert [vendor(ask(gateway, "gemini", route)) for _ in range(4)] == ["a", "b", "b", "b"]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [("", "a"), ("tier=gold", "b"), ("seats=9", "a"), ("seats=11", "keyed"), ("seats=x", "a")],
)
def test_tag_rules(gateway, tags, expected):
    rules = [
        {"tags": {"tier": "gold"}, "models": ["b/m"]},
        {"any": [{"tag": "seats", "op": "gt", "value": 10}], "models": ["keyed/m"]},
    ]
    route = policy(gateway, "a", strategy="tags", rules=rules)
    assert vendor(ask(gateway, "gemini", route, headers={"x-dragoman-tags": tags})) == expected


@pytest.mark.parametrize(("prompt", "tier", "served"), [("Hi", 1, "b"), (HARD, 2, "a")])
def test_intelligent_routing_explains_itself(gateway, prompt, tier, served):
    name = policy(gateway, "b/cheap", "a/dear", strategy="intelligent")
    [listed] = [each for each in sdk(gateway).routing.list_policies().data if each.name == name]
    assert listed.is_intelligent and [each.model for each in listed.providers] == ["cheap", "dear"]
    reply = sdk(gateway).responses.create(
        input=prompt, routing_policy_id=listed.id, include_routing_metadata=True
    )
    routing = reply.routing
    assert (routing.policy_id, routing.policy_name, routing.strategy) == (listed.id, name, "intelligent")
    assert (routing.selected_tier, routing.total_tiers, routing.model_used[0]) == (tier, 2, served)
    assert routing.adjusted_score == pytest.approx(routing.complexity_score**2)
    assert routing.cost_usd > 0 and 0 < routing.latency.llm_call_ms <= routing.latency.total_ms
    [attempt] = admin(gateway, "GET", f"/logs/{reply.id}")["attempts"]
    assert attempt["reason"] == routing.routing_reason and f"tier {tier} of 2" in attempt["reason"]


def test_the_nearest_scope_has_the_default(gateway):
    key, customer = new_key(gateway), {"x-dragoman-customer": unique("customer")}
    for model, scope, subject in [
        ("a", "project", key["project"]),
        ("b", "customer", customer["x-dragoman-customer"]),
        ("keyed", "key", key["id"]),
    ]:
        name = policy(gateway, model, scope=scope, subject=subject, is_default=True)
        assert vendor(ask(gateway, "merge", None, headers=customer, key=key["key"])) == model
    stranger = new_key(gateway)["key"]
    assert ask(gateway, "gemini", name, key=stranger).status == 404
    assert name not in gateway.get("/merge/v1/routing/policies", key=stranger).text
    assert name in gateway.get("/v1/models", key=key["key"]).text


def test_merges_ways_to_choose(gateway):
    route = policy(gateway, "a", "b")
    assert vendor(ask(gateway, "merge", route, vendor="b")) == "b"
    assert vendor(ask(gateway, "merge", route, vendors=["b", "a"])) == "b"
    assert vendor(ask(gateway, "merge", f"@alias/{route}")) == "a"
    assert vendor(ask(gateway, "merge", None, headers={"X-Merge-Routing-Policy-Id": route})) == "a"
    order = [{"model": "a/m", "priority": 2}, {"model": "b/m", "priority": 1}]
    assert vendor(ask(gateway, "merge", None, priority_order=order)) == "b"
    limited = new_key(gateway, models=["a/*"])["key"]
    assert ask(gateway, "merge", None, priority_order=["b/m"], key=limited).status == 403
    assert vendor(ask(gateway, "merge", policy(gateway, "b", "a"), key=limited)) == "a"


def test_a_model_whose_window_is_too_small_is_skipped(gateway, provider):
    long = hello("gemini", "word " * 2000)
    assert vendor(ask(gateway, "gemini", policy(gateway, "a/small", "b"), **long)) == "b"
    assert not provider.seen
    assert vendor(ask(gateway, "gemini", "a/small", **long)) == "a"  # The count is only an estimate.


def test_a_conversation_stays_with_its_model_and_credential(gateway, provider, backup):
    route, homes = policy(gateway, "keyed", "keyed", strategy="weighted"), set()
    for _ in range(12):
        provider.answer(says("Hi"))
        turns = [{"role": "user", "content": unique("question")}]
        for _ in range(4):
            ask(gateway, "openai-chat", route, messages=turns)
            turns += [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": "And?"}]
        [home] = {(seen.body["model"], seen.headers["authorization"]) for seen in provider.seen}
        homes.add(home)
    assert len(homes) > 1


def test_a_project_that_retains_nothing(gateway, provider, backup):
    form = {"name": unique("project"), "zero_retention": True, "store_bodies": True}
    key = new_key(gateway, project=admin(gateway, "POST", "/projects", form)["id"])["key"]
    route, secret = policy(gateway, "a", "b", cache_seconds=60), unique("private")
    backup.answer(says(secret), says(secret), whole({"error": {"message": f"Bad: {secret}"}}, 400))
    replies = [ask(gateway, "openai-chat", route, key=key, **hello("openai-chat", secret)) for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 400]
    assert "zero_retention" in ask(gateway, "gemini", "a/m", key=key).text and not provider.seen
    cache = {"model": "models/b/m", **hello("gemini", secret * 999)}
    batch = {
        "batch": {
            "displayName": "b",
            "inputConfig": {"requests": {"requests": [{"request": hello("gemini", secret)}]}},
        }
    }
    upload = {"X-Goog-Upload-Protocol": "resumable", "X-Goog-Upload-Command": "start"}
    for path, body, headers in [
        ("/v1beta/cachedContents", cache, None),
        ("/v1beta/models/b/m:batchGenerateContent", batch, None),
        ("/upload/v1beta/files", {}, upload),
    ]:
        assert "retains nothing" in gateway.post(path, body, headers, key).text
    log_of(gateway, replies[-1])
    assert not [
        file
        for file in gateway.data_dir.rglob("*")
        if file.is_file() and secret.encode() in file.read_bytes()
    ]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_the_response_cache_is_exact_free_and_a_projects_own(gateway, provider, client, streamed):
    route, own, other = policy(gateway, "a/dear", cache_seconds=60), new_key(gateway), new_key(gateway)
    provider.answer(says("One", 0.05, " two"))
    first, second = (ask(gateway, client, route, streamed, key=own["key"]) for _ in range(2))
    assert first.outcome == second.outcome and second.outcome.text == "One two" and len(provider.seen) == 1
    assert [reply.headers["x-dragoman-cache"] for reply in (first, second)] == ["miss", "hit"]
    assert log_of(gateway, first)["cost_usd"] > 0 and log_of(gateway, second)["cost_usd"] == 0
    ask(gateway, client, route, streamed, key=other["key"])
    ask(gateway, client, route, streamed, key=own["key"], **hello(client, "Hello!"))
    assert len(provider.seen) == 3


def test_media_is_cached_and_failures_are_not(gateway, provider):
    route = policy(gateway, "a", cache_seconds=60)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "AAAA" * 50_000}}
    provider.answer(whole({}, 500), whole(chat_reply(content="See", images=[image])))
    failed, first, second = (ask(gateway, "gemini", route) for _ in range(3))
    assert failed.status >= 500 and len(provider.seen) == 2
    assert "inlineData" in first.text and first.json["candidates"] == second.json["candidates"]


def test_drafts_through_merges_sdk(gateway):
    routing, name = sdk(gateway).routing, unique("draft")
    members = [{"provider": "a", "model": "m", "priority": 2}, {"provider": "b", "model": "m", "priority": 1}]
    for strategy in routing.list_strategies().data:
        assert bool(strategy.ml_routing) == strategy.is_intelligent
        routing.delete_draft(
            routing.create_draft_policy(name=name, strategy=strategy.id, providers=members).draft_id
        )
    draft = routing.create_draft_policy(name=name, strategy="fallback", providers=members)
    assert [each.id for each in routing.list_drafts().data] == [draft.draft_id]
    assert routing.retrieve_draft(draft.draft_id).expires_in_seconds > 0
    assert vendor(ask(gateway, "merge", None, routing_policy_id=draft.draft_id)) == "b"
    assert ask(gateway, "gemini", name).status == 404
    routing.commit_draft(draft.draft_id)
    assert vendor(ask(gateway, "gemini", name)) == "b" and not routing.list_drafts().data
    assert gateway.post("/merge/v1/routing/policies/draft", {}, key=new_key(gateway)["key"]).status == 403


def test_a_customers_policies_through_merges_sdk(gateway):
    customers = sdk(gateway).customers
    customer, policies = (
        customers.create(name="Shop", origin_id=unique("shop")).id,
        customers.routing_policies,
    )
    made = policies.create(
        customer, name="own", strategy="INTELLIGENT", allowed_models=["a/dear", "b/cheap"], is_default=True
    )
    assert made.allowed_models == ["b/cheap", "a/dear"] and policies.list(customer).results == [made]
    assert vendor(ask(gateway, "merge", None, customer=customer)) == "b"
    policies.update(customer, made.id, strategy="PRIORITY", priority_order=[{"model": "a/m", "priority": 1}])
    assert vendor(ask(gateway, "merge", None, customer=customer)) == "a"
    policies.delete(customer, made.id)
    assert not policies.list(customer).results


@pytest.mark.parametrize(
    ("route", "problem"),
    [
        ({"models": []}, "route.models"),
        ({"models": ["nowhere/m"]}, "nowhere"),
        ({"models": ["a/m"], "strategy": "best"}, "route.strategy"),
        ({"models": ["a/m"], "strategy": "weighted", "weights": [1, 2]}, "one for each model"),
        ({"models": ["a/m"], "rules": [{"models": ["nowhere/m"]}]}, "nowhere"),
        ({"models": ["a/m"], "hedge": 1}, "hedge"),
    ],
)
def test_a_bad_policy_is_refused_with_the_cause(gateway, route, problem):
    response = gateway.post("/admin/policies", {"name": "bad", "route": route})
    assert response.status == 400 and problem in response.text


def test_policies_outlast_a_restart(tmp_path, providers):
    with Gateway(tmp_path, providers) as gateway:
        route = policy(gateway, "a", rules=[{"all": [{"tag": "x", "op": "exists"}], "models": ["b/m"]}])
    with Gateway(tmp_path, providers) as gateway:
        assert vendor(ask(gateway, "gemini", route, headers={"x-dragoman-tags": "x=1"})) == "b"
