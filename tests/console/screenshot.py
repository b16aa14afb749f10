"""Makes the README's screenshot from calls to mock providers: `python -m tests.console.screenshot`.

With a folder as its argument, it saves every page there instead, at both widths.
The gateway's clock runs fast meanwhile, so that half a minute of calls fills an hour of charts.
"""

import math
import random
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.console.browsing import DESKTOP, PAGES, PHONE, chromium, sign_in
from tests.support import batches
from tests.support.accounts import admin, new_key
from tests.support.dialects import ask, chat_reply, hello, says
from tests.support.gateway import ROOT, Gateway
from tests.support.provider import MockProvider, whole

SECONDS, CALLS = 24, 700
FAST_CLOCK = f"""
import time
real = time.time
began = real()
time.time = lambda: min(real(), began - 3900 + (real() - began) * 3900 / {SECONDS + 1})
"""
MODELS = {"lab/large": (3, 15, 0.9), "lab/medium": (1, 5, 0.45), "edge/small": (0.4, 1.6, 0.15)}
dice = random.Random(1)


def config(url):
    providers = "".join(
        f'[providers.{name}]\ndialect = "openai-chat"\nbase_url = "{url}/v1"\n' for name in ("lab", "edge")
    )
    models = "".join(
        f'[models."{name}"]\ninput_per_million = {given}\noutput_per_million = {made}\n'
        f"cache_read_per_million = {given / 10}\ncontext_window = 200000\nmax_output_tokens = 4096\n"
        for name, (given, made, _) in MODELS.items()
    )
    return f"""{providers}{models}
        [routes]
        smart = ["lab/large", "lab/medium"]
        quick = {{ strategy = "weighted", models = ["edge/small", "lab/medium"], weights = [3, 1] }}
        [routing]
        cooldown = 0
    """


def answer(seen):
    if seen.body.get("stream"):
        return says("Sunlight scatters off the air's molecules, ", 0.1, "and blue scatters the most.")(seen)
    if dice.random() < 0.025:
        return whole({"error": {"message": "The prompt was refused"}}, 400)
    prompt = dice.randrange(4000, 30000)
    usage = {"prompt_tokens": prompt, "completion_tokens": dice.randrange(200, 1500)}
    usage["prompt_tokens_details"] = {"cached_tokens": dice.choice([0, prompt * 3 // 4])}
    reply = whole(chat_reply(content="Your order left the warehouse today.", usage=usage))
    usual = next(seconds for name, (*_, seconds) in MODELS.items() if name.endswith(seen.body["model"]))
    reply.chunks.insert(0, usual * dice.uniform(0.7, 1.3))
    return reply


def make_traffic(gateway):
    keys = []
    for name, project, limit in [
        ("helpdesk", "support", 12),
        ("indexer", "search", 8),
        ("agent", "tools", 50),
    ]:
        admin(gateway, "POST", "/projects", {"name": project, "store_bodies": True})
        keys.append(
            new_key(gateway, name=name, project=project, tags={"team": project}, budget_usd=limit)["key"]
        )
    with ThreadPoolExecutor(48) as pool:
        began = time.monotonic()
        for at in range(CALLS):
            share = at / CALLS
            time.sleep(
                max(began + SECONDS * (share + 0.04 * math.sin(4 * math.pi * share)) - time.monotonic(), 0)
            )
            client, model = (
                dice.choice(["openai-chat", "gemini", "anthropic"]),
                dice.choice(["smart", "quick", "quick"]),
            )
            pool.submit(ask, gateway, client, model, key=dice.choice(keys))
    return keys[0]


def save_every_page(page, gateway, provider, key, folder):
    provider.answer(whole({"error": {"message": "Overloaded"}}, 503), answer)
    call = ask(gateway, "anthropic", "smart", key=key, top_k=5).headers["x-request-id"]
    gateway.post(
        "/v1beta/cachedContents", {"model": "models/smart", **hello("gemini", "Rules. " * 999)}, key=key
    )
    batches.start(
        gateway, key, batches.jsonl(batches.numbers(300)), model="edge/small", displayName="Summaries"
    )
    key_id = admin(gateway, "GET", "/keys")["data"][0]["id"]
    for path in (*reversed(PAGES), f"requests/{call}", f"keys/{key_id}", "sign-in"):
        page.goto(f"{gateway.url}/console/{path}")
        if path == "playground":
            page.get_by_text("Compare two models").click()
            page.get_by_label("Model", exact=True).fill("smart")
            page.get_by_label("Second model").fill("quick")
            page.get_by_label("Message").fill("Why is the sky blue?")
            page.keyboard.press("Enter")
            page.locator(".receipt").nth(1).wait_for()
        for size, scheme in ((DESKTOP, "light"), (PHONE, "dark")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            name = re.sub(r"\W", "-", path)[:12] or "overview"
            page.screenshot(path=folder / f"{size['width']}-{name}.png", full_page=True)


def main(folder):
    provider = MockProvider()
    provider.answer(answer)
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        Path(home, "sitecustomize.py").write_text(FAST_CLOCK)
        with Gateway(home, config(provider.url), PYTHONPATH=home) as gateway:
            key = make_traffic(gateway)
            page = browser.new_page(viewport=DESKTOP)
            sign_in(page, f"{gateway.url}/console/?range=1h", gateway.key)
            page.set_viewport_size(DESKTOP | {"height": 900})
            page.screenshot(path=(folder or ROOT / "docs") / "console.png")
            if folder:
                save_every_page(page, gateway, provider, key, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
