"""Accounts through Merge's SDK and the command line."""

import csv
import io
import json
import subprocess
import sys

import merge_gateway
import pytest

from tests.support.accounts import new_key, unique
from tests.support.dialects import PRICED, ask
from tests.support.gateway import Gateway, command, environment

HELLO = [{"type": "message", "role": "user", "content": "Hello"}]


def merge(gateway, key):
    return merge_gateway.MergeGateway(api_key=key, base_url=f"{gateway.url}/merge/v1")


def test_merges_sdk_manages_customers_and_reads_their_spend(gateway, provider):
    sdk = merge(gateway, gateway.key)
    customer = sdk.customers.create(name="Shop", origin_id=unique("shop"))
    budget = sdk.customers.budgets.create(
        customer.id, spending_limit=5, reset_period="QUARTERLY", spending_limit_type="HARD"
    )
    key = sdk.customers.api_keys.create(customer.id, spending_limit=3, reset_period="daily", rate_limit_rpm=9)
    merge(gateway, key.key).responses.create(model=PRICED, input=HELLO)
    sdk.responses.create(model=PRICED, input=HELLO, customer=customer.id)

    assert customer.id in [each.id for each in sdk.customers.list().results]
    assert sdk.customers.retrieve(customer.id).budgets == [budget.id]
    assert [each.spending_limit for each in sdk.customers.api_keys.list(customer.id).results] == [3]
    assert sdk.customers.usage(customer.id).per_model[0].spend == 60e-6
    summary = sdk.usage.customer_summary(customer.id)
    assert (summary.request_count, summary.total_tokens, len(summary.projects)) == (2, 30, 2)
    assert sdk.usage.customer_daily(customer.id).data[0]["total_spend_usd"] == 60e-6

    sdk.customers.budgets.update(customer.id, budget.id, spending_limit=0.00006)
    assert ask(gateway, "merge", PRICED, key=key.key).json["error"]["code"] == "budget_exceeded"
    sdk.customers.budgets.delete(customer.id, budget.id)
    assert sdk.customers.update(customer.id, status="INACTIVE").status == "INACTIVE"
    assert ask(gateway, "merge", PRICED, key=key.key).status == 403
    sdk.customers.api_keys.delete(customer.id, key.id)
    sdk.customers.delete(customer.id)
    assert ask(gateway, "merge", PRICED, key=key.key).status == 401
    assert ask(gateway, "merge", PRICED, customer=customer.id).status == 403


def test_a_key_sees_and_bills_only_its_own_project(gateway, provider):
    mine, theirs = new_key(gateway, budget_usd=1), new_key(gateway, tags={"team": "theirs"})
    ask(gateway, "merge", PRICED, key=theirs["key"], customer="their customer")
    ask(gateway, "merge", PRICED, project_id=mine["project"])
    response = ask(gateway, "merge", PRICED, key=mine["key"], tags=[{"key": "team", "value": "mine"}])
    assert (response.headers["x-key-limit-usd"], response.headers["x-key-limit-remaining-usd"]) == (
        "1",
        "0.99997",
    )

    sdk = merge(gateway, mine["key"])
    assert [(tag.tag_key, tag.tag_value) for tag in sdk.tags.list().data] == [("team", "mine")]
    assert [row["tag_value"] for row in sdk.usage.tags().data] == ["mine"]
    assert [(row["project_id"], row["request_count"]) for row in sdk.usage.projects().data] == [
        (mine["project"], 2)
    ]
    assert sdk.usage.daily().data == sdk.usage.project_daily(mine["project"]).data != []
    assert (
        sdk.usage.customers().data == [] and sdk.usage.customer_summary("their customer").request_count == 0
    )
    assert ask(gateway, "merge", PRICED, key=mine["key"], project_id=theirs["project"]).status == 403
    with pytest.raises(merge_gateway.APIError, match="another project"):
        sdk.usage.project_daily(theirs["project"])


@pytest.fixture
def run(gateway):
    def run(*arguments):
        result = command(gateway.home, *arguments, "--data-dir", "data", DRAGOMAN_ADMIN_KEY=gateway.key)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_commands_print_tables_json_and_csv_with_text_kept_as_text(gateway, provider, run):
    name = "=1+1 [bold]\u202e" + unique("")
    project = json.loads(
        run("projects", "create", unique("team"), "--budget", 5, "--period", "month", "--json")
    )
    options = ("--project", project["name"], "--rpm", 9, "--expires", "30d", "--tag", "env=dev", "--json")
    key = json.loads(run("keys", "create", name, *options))
    request = ask(gateway, "gemini", PRICED, key=key["key"]).headers["x-request-id"]

    assert "=1+1 [bold]\\u202e" in run("keys", "--project", project["id"])
    assert "$0.00003 of $5.00 a month" in run("projects")
    assert "$0.00003" in run("usage", "--key", key["id"])
    rows = list(csv.DictReader(io.StringIO(run("usage", "--by", "key", "--project", project["id"], "--csv"))))
    assert [(row["name"][:5], row["cost_usd"]) for row in rows] == [("'=1+1", "0.00003")]
    assert request in run("logs", "--tag", "env=dev") and json.loads(run("logs", request))["key"] == key["id"]
    assert "revoked" in run("keys", "revoke", key["id"])


def test_follow_prints_calls_as_they_end(gateway, provider):
    key = new_key(gateway)
    requests = [ask(gateway, "gemini", PRICED, key=key["key"]).headers["x-request-id"]]
    arguments = ["logs", "--follow", "--json", "--key", key["id"], "--url", gateway.url]
    variables = environment(gateway.home, DRAGOMAN_ADMIN_KEY=gateway.key)
    with subprocess.Popen(
        [sys.executable, "-m", "dragoman", *arguments], env=variables, stdout=-1
    ) as follower:
        try:
            for _ in range(3):
                assert json.loads(follower.stdout.readline())["id"] == requests[-1]
                requests.append(ask(gateway, "gemini", PRICED, key=key["key"]).headers["x-request-id"])
        finally:
            follower.terminate()


@pytest.mark.opens_the_data_folder
def test_a_key_can_be_made_with_no_gateway_running(tmp_path):
    key = json.loads(command(tmp_path, "keys", "create", "early", "--json", "--data-dir", "data").stdout)
    with Gateway(tmp_path) as gateway:
        assert gateway.get("/v1/models", key=key["key"]).status == 200
