"""The console in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.browsing import CHROMIUM, DESKTOP, PAGES, PHONE, chromium, sign_in
from tests.console.conftest import MARKUP
from tests.support.accounts import admin
from tests.support.dialects import PRICED, ask, chat_chunk, chat_ending, says
from tests.support.provider import stream
from tests.support.samples import PNG
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, gateway):
    """A script's error, or anything that the content policy blocks, fails the test."""
    problems = []
    with browser.new_context(viewport=DESKTOP, base_url=f"{gateway.url}/console/") as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda said: "Content Security" in said.text and problems.append(said.text))
        sign_in(page, f"{gateway.url}/console", gateway.key)
        yield page
    assert not problems


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def test_from_a_new_key_to_a_chats_usage(gateway, page):
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/console"]
    page.get_by_role("link", name="Keys").click()
    page.get_by_role("link", name="New key").click()
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Create key").click()
    secret = page.locator("#secret pre").inner_text()
    assert gateway.get("/v1/models", key=secret).status == 200
    page.reload()
    assert secret not in page.content() and len(admin(gateway, "GET", "/keys")["data"]) == 1

    page.get_by_role("link", name="Playground").click()
    page.get_by_text("Instructions, tools and settings").click()
    page.get_by_label("Temperature").fill("0")
    page.get_by_label("Most output tokens").fill("12")
    say(page, "What is the capital of France?")
    expect(page.locator(".receipt")).to_contain_text("local/chat", timeout=600_000)
    expect(page.locator(".assistant")).to_contain_text("Paris")

    page.get_by_role("link", name="Requests").click()
    page.get_by_role("row").filter(has_text="local/chat").get_by_role("link").click()
    [call] = admin(gateway, "GET", "/logs?model=local/chat")["data"]
    for label, count in (("Input tokens", call["input_tokens"]), ("Output tokens", call["output_tokens"])):
        assert count > 0
        expect(page.locator(f"dt:text('{label}') + dd")).to_have_text(str(count))


def test_two_models_stream_side_by_side_until_stopped(gateway, provider, page):
    provider.answer(says(MARKUP, 60, "never"))
    page.goto(f"playground?model={PRICED}")
    page.get_by_role("button", name="Compare two models").click()
    page.get_by_label("Second model").fill("gemini/m")
    say(page, MARKUP)
    expect(page.locator(".assistant .text")).to_have_text([MARKUP, MARKUP])
    assert page.locator("#injected").count() == 0
    page.get_by_role("button", name="Stop").click()
    eventually(lambda: all(seen.hung_up.is_set() for seen in provider.seen))
    eventually(lambda: len(admin(gateway, "GET", "/logs?failed=true&tag=source=playground")["data"]) == 2)


def test_files_tools_code_and_errors_in_the_playground(provider, page):
    call = {"index": 0, "id": "c1", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
    provider.answer(stream(chat_chunk(tool_calls=[call]), *chat_ending("tool_calls")), says("Mild"))
    page.goto(f"playground?model={PRICED}")
    page.get_by_text("Instructions, tools and settings").click()
    page.get_by_text("Insert an example").click()
    files = [("notes.txt", "text/plain", b"Pack light"), ("map.png", "image/png", PNG)]
    page.set_input_files(
        "[type=file]", [dict(zip(("name", "mimeType", "buffer"), f, strict=True)) for f in files]
    )
    say(page, "Weather?")
    expect(page.locator(".receipt")).to_have_count(1)
    page.get_by_label("get_weather(").fill("17 degrees")
    page.keyboard.press("Enter")
    expect(page.locator(".receipt")).to_have_count(2)
    asked, _, result = provider.body["messages"]
    assert [part["type"] for part in asked["content"]] == ["text", "image_url", "text"]
    assert "Pack light" in json.dumps(asked) and result["content"] == "17 degrees"

    page.get_by_role("button", name="Code").click()
    page.get_by_label("SDK").select_option("Anthropic, Python")
    expect(page.locator("dialog pre")).to_contain_text('"tool_result"')
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "Pack light" in page.evaluate("navigator.clipboard.readText()")
    page.keyboard.press("Escape")
    page.get_by_label("Model", exact=True).fill("absent")
    say(page, "Again")
    expect(page.locator(".assistant .notice")).to_contain_text("No model is named 'absent'")
    expect(page.get_by_label("Message")).to_have_value("Again")


def test_requests_arrive_live_and_open_by_keyboard(gateway, provider, page):
    page.keyboard.type("gr")
    page.wait_for_url("**/requests")
    ask(gateway, "gemini", "openai-chat/newest")
    expect(page.get_by_role("cell", name="openai-chat/newest")).to_be_visible()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".attempt")).to_contain_text("openai-chat/newest")


def test_every_page_fits_a_phone_and_keeps_the_theme(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.set_viewport_size(PHONE)
    light = background()
    page.get_by_role("button", name="Theme").click()
    for path in PAGES:
        page.goto(f"./{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        assert background() != light
