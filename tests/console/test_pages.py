"""The console over plain HTTP, which is also how it works without JavaScript."""

import csv
import html
import io
import re
import subprocess
import sys
from urllib.parse import quote, urljoin

import pytest

from dragoman.server import console
from tests.cluster.support import needs_fork
from tests.console.browsing import PAGES, Session
from tests.console.conftest import FORMULA, MARKUP
from tests.support import batches
from tests.support.accounts import admin, log_of, new_key
from tests.support.dialects import PRICED, ask, chat_reply, hello, provider_config, says
from tests.support.gateway import Gateway, environment
from tests.support.provider import whole
from tests.support.waiting import eventually


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def rows(response):
    return list(csv.DictReader(io.StringIO(response.text.removeprefix("\ufeff"))))


def test_a_new_gateway_behind_tls_and_a_prefix(tmp_path):
    config = '[server]\npublic_url = "https://example.com/llm"'
    with Gateway(tmp_path, config) as gateway:
        session = Session(gateway)
        assert {"HttpOnly", "SameSite=Lax", "Secure"} <= set(session.set_cookie.split("; "))
        assert gateway.key not in session.set_cookie
        for path in (*PAGES, "projects/admin"):
            page = session.get(path)
            assert page.status == 200 and "default-src 'none'" in page.headers["content-security-policy"]
            base = "https://example.com/llm/console/"
            for link in re.findall(r'(?:href|src|action)="([^"]*)"', page.text):
                assert urljoin(base + path, link).startswith(base), (path, link)
        for path in ("requests", "keys", "budgets", "files", "caches", "batches"):
            assert f"No {path} yet" in words(session.get(path))
        assert "curl https://example.com/llm/v1/chat/completions" in words(session.get(""))
    # No process holds the session, and it lasts only as long as the admin key does.
    for key, status in ((gateway.key, 200), ("dg_another_admin_key", 303)):
        with Gateway(tmp_path, config, key) as session.gateway:
            assert session.get("keys").status == status


def test_every_route_needs_a_session_and_every_change_its_token(gateway, session):
    key = new_key(gateway)["key"]
    for route in console.API.routes:
        path = "/console" + re.sub(r"\{.*?}", "x", route.path)
        if not re.search("sign-in|static", path):
            reply = gateway.request(route.method, path, "", {"cookie": "dragoman_session=stale"}, key)
            assert reply.status == 401 or "sign-in" in reply.headers["location"], path
            if route.method == "POST":
                assert gateway.post(path, "name=x&csrf=stale", session.headers, "").status == 403, path
    refused = session.submit("keys/new", name="x", csrf=Session(gateway).csrf)
    assert refused.status == 403 and "Reload the page" in refused.text
    elsewhere = session.headers | {"sec-fetch-site": "cross-site"}
    assert gateway.post("/console/keys/new", f"name=x&csrf={session.csrf}", elsewhere, "").status == 403


def test_a_browser_at_the_bare_address_is_led_to_the_console(gateway):
    assert gateway.get("/", {"accept": "text/html,*/*"}, "").headers["location"] == "console/"
    assert [gateway.get(path, key="").status for path in ("/", "/healthz", "/readyz")] == [404, 200, 200]


def test_signing_in_and_out(gateway, session):
    def sign_in(key, then=""):
        return gateway.post(f"/console/sign-in?next={quote(then)}", f"admin_key={key}", key="")

    other = new_key(gateway)["key"]
    wrong = sign_in(other)
    assert wrong.status == 401 and "set-cookie" not in wrong.headers and other not in wrong.text
    assert sign_in(gateway.key, "requests?failed=true").headers["location"] == "./requests?failed=true"
    for outside in ("https://example.com", "//example.com", "../v1/models"):
        assert sign_in(gateway.key, outside).headers["location"] == "./"
    assert "Secure" not in session.set_cookie
    assert session.submit("sign-out").status == 303
    assert session.get("keys").headers["location"] == "./sign-in?next=keys"


def test_records_are_made_changed_and_ended_with_an_audit_trail(gateway, session):
    assert session.submit("projects/new", name="shop", store_bodies="on").status == 303
    fields = {"name": "till", "tags": "team = red\r\n\r\nenv=dev", "expires_at": "2099-01-02T03:04"}
    made = session.submit("keys/new", **fields, project="shop", budget_usd=".5", budget_period="week")
    assert gateway.get("/v1/models", key=re.search(r"dg_\w{48}", made.text)[0]).status == 200
    [key] = admin(gateway, "GET", "/keys?project=shop")["data"]
    assert (key["tags"], key["budget_usd"]) == ({"team": "red", "env": "dev"}, 0.5)
    session.submit(f"keys/{key['id']}", **fields, models="a/*\r\nb", max_concurrent="3")
    changed = admin(gateway, "GET", f"/keys/{key['id']}")
    assert changed | {"budgets": []} == key | {"models": ["a/*", "b"], "max_concurrent": 3, "budgets": []}

    hook = "http://127.0.0.1:9/secret-hook"
    limits = {"limit_usd": "2", "period": "day", "alert_at": "50%, 75"}
    session.submit("budgets/new", covers="customer:", customer="acme", webhook_url=hook, **limits)
    [budget] = admin(gateway, "GET", "/budgets?subject=acme")["data"]
    assert (budget["alert_at"], budget["hard"], budget["has_webhook"]) == ([50, 75], False, True)
    path = f"budgets/{budget['id']}"
    session.submit(path, **limits, hard="on")
    assert admin(gateway, "GET", f"/{path}") == budget | {"hard": True}
    assert hook not in session.get(path).text + session.get("audit").text
    session.submit(path, **limits, no_webhook="on")
    assert not admin(gateway, "GET", f"/{path}")["has_webhook"]

    for each in (path, f"keys/{key['id']}", f"projects/{key['project']}"):
        assert session.submit(f"{each}/remove").status == 303
    assert "revoked" in words(session.get(f"keys/{key['id']}"))
    actions = [line["action"] for line in admin(gateway, "GET", "/audit?limit=9")["data"]]
    assert actions[::-1] == [
        *("project.create", "key.create", "key.update", "budget.create", "budget.update", "budget.update"),
        *("budget.delete", "key.revoke", "project.archive"),
    ]


@pytest.mark.parametrize(
    ("path", "fields", "expected"),
    [
        ("keys/new", {"name": " "}, "Name: this field is required"),
        ("keys/new", {"name": "kept", "budget_usd": "-1"}, "Budget (USD): expected a number >= 0"),
        ("keys/new", {"name": "kept", "max_concurrent": "1.5"}, "Calls at once: expected a whole number"),
        ("keys/new", {"name": "kept", "expires_at": "soon"}, "Expires (UTC): invalid"),
        ("projects/new", {"name": "admin"}, "has this name"),
        ("requests?cursor=last", None, "cursor: expected"),
        ("requests?model=%00", None, "not valid text"),
        ("requests/req_absent", None, "no such request"),
        ("keys?cursor=-1", None, "cursor: not from an earlier page"),
        ("?range=forever", None, "range: invalid"),
        ("static/absent.css", None, "no such page"),
    ],
)
def test_bad_input_gets_a_page_that_names_it(session, path, fields, expected):
    reply = session.submit(path, **fields) if fields else session.get(path)
    assert 400 <= reply.status < 500 and expected in words(reply)
    assert not fields or f'value="{fields["name"].strip()}"' in reply.text


def test_a_call_with_failover_losses_and_savings(gateway, provider, session):
    admin(gateway, "POST", "/projects", {"name": "kept", "store_bodies": True})
    key = new_key(gateway, name="saver", project="kept", tags={"lane": "fast"})
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}
    provider.answer(whole({"error": {"message": "Busy"}}, 503), whole(chat_reply(content="Hi", usage=usage)))
    call = log_of(gateway, ask(gateway, "anthropic", "sturdy", key=key["key"], top_k=3))
    assert (call["cost_usd"], call["saved_usd"]) == (0.32, 0.72)

    shown = words(session.get(f"requests/{call['id']}"))
    for expected in ("503 gemini/m", f"200 {PRICED}", "$0.72 saved", "Dropped from the request top_k"):
        assert expected in shown
    assert re.search('The client sent .*"model": "sturdy".* The provider got .*"model": "priced"', shown)
    assert '"sturdy"' in session.get(f"requests/{call['id']}/request").text
    for query, listed in ((f"key={key['id']}", True), ("tag=lane=fast", True), ("failed=true", False)):
        assert (call["id"] in session.get(f"requests?{query}").text) == listed
    for query, listed in (
        ("sturdy", True),
        ("sturdy&tag=lane=fast", True),
        ("st%25", False),
        ("split", False),
    ):
        assert (call["id"] in session.get(f"requests?model={query}").text) == listed
    for span in ("1h", "24h", "90d"):
        assert "saver: $0.32" in session.get(f"?by=key&range={span}").text
        [row] = rows(session.get(f"usage.csv?by=tag&tag=lane&range={span}"))
        assert (row["cost_usd"], row["saved_usd"], row["input_tokens"]) == ("0.32", "0.72", "1000")
        assert float(row["latency_ms"]) == pytest.approx(call["duration_ms"], abs=0.01)


@needs_fork
def test_every_worker_shows_a_failure_that_one_of_them_met(tmp_path, provider):
    provider.answer(whole({"error": {"message": "Busy"}}, 503))
    with Gateway(tmp_path, provider_config(provider.url), workers=2) as gateway:
        session = Session(gateway)
        failed = ask(gateway, "openai-chat", "gemini/m").headers["x-request-id"]
        assert "gemini/m · status 503" in words(session.get(f"playground/receipts/{failed}"))
        # Each is a new connection, which either worker may get.
        eventually(lambda: all("cooling" in words(session.get("")) for _ in range(10)))


@pytest.mark.parametrize("text", [MARKUP, FORMULA])
def test_users_text_stays_text(gateway, provider, session, text):
    project = admin(
        gateway,
        "POST",
        "/projects",
        {"name": text, "store_bodies": True, "budget_period": "day", "budget_usd": 9, "budget_hard": False},
    )
    key = new_key(gateway, name=text, project=text, tags={"note": text}, customer=text)
    secret, model = key["key"], f"openai-chat/{text}"
    admin(
        gateway, "POST", "/policies", {"name": text + "!", "route": {"models": [model], "description": text}}
    )
    provider.answer(whole({"error": {"message": text}}, 400), says(text))
    calls = [
        gateway.post(
            "/v1/chat/completions", {"model": name, text: 1, **hello("openai-chat", text)}, key=secret
        )
        for name in (model, f"gemini/{text}", text)
    ]
    start = {"x-goog-upload-protocol": "resumable", "x-goog-upload-command": "start"}
    assert gateway.post("/upload/v1beta/files", {"file": {"displayName": text}}, start, secret).status == 200
    cache = {"model": f"models/{PRICED}", "displayName": text, **hello("gemini", "word " * 2000)}
    assert gateway.post("/v1beta/cachedContents", cache, key=secret).status == 200
    batches.ended(gateway, secret, batches.start(gateway, secret, ["a", "b"], displayName=text))
    assert "2 of 2" in words(session.get("batches"))

    paths = [f"requests/{call.headers['x-request-id']}" for call in calls]
    paths += [f"keys/{key['id']}", f"projects/{project['id']}", f"budgets/{project['budgets'][0]['id']}"]
    paths += ["?by=tag&tag=note", f"requests?model={quote(text)}", f"keys?q={quote(text)}"]
    for path in (*PAGES, *paths):
        page = session.get(path)
        assert page.status == 200 and "<img src=x" not in page.text, path
        if path not in ("models", "projects/new", "?by=tag&range=90d"):
            assert text in html.unescape(page.text), path
    exported = rows(session.get(f"requests.csv?key={key['id']}")) + rows(session.get("usage.csv?by=key"))
    cells = [cell for row in exported for cell in row.values()]
    assert (f"'{text}" if text == FORMULA else text) in cells
    assert not [cell for cell in cells if cell.startswith("=")]


def test_the_code_for_each_sdk_makes_the_same_call(gateway, provider, session, tmp_path):
    text, image = 'it\'s "$HOME" `x` \\ é😀\nJSON\n', "data:image/png;base64,iVBORw0KGgo+/w=="
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"near": true}'}}
    content = [{"type": "image_url", "image_url": {"url": image}}, {"type": "text", "text": text}]
    schema = {"type": "object", "properties": {"near": {"type": "boolean"}}}
    chat = {
        "model": PRICED,
        "messages": [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": content},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "a cat"},
        ],
        "tools": [{"type": "function", "function": {"name": "look", "parameters": schema}}],
        "temperature": 0.5,
    }
    programs = session.act("playground/code", chat).json
    python = [code for name, code in programs.items() if name.endswith("Python")]
    for command in ([sys.executable, "-c", "\n".join(python)], ["bash", "-c", programs["curl"]]):
        variables = environment(tmp_path, DRAGOMAN_KEY=gateway.key)
        result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
    assert len(provider.seen) == len(python) + 1 == 6
    for seen in provider.seen:
        system, user, assistant, result = seen.body["messages"]
        assert (system["content"], user["content"], seen.body["temperature"]) == ("Be brief", content, 0.5)
        assert "true" in assistant["tool_calls"][0]["function"]["arguments"] and "a cat" in result["content"]
        assert seen.body["tools"][0]["function"]["parameters"] == schema
    assert session.act("playground/code", {"model": 1}).status == 400
