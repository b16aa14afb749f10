"""The console through Debian's Chromium, and through plain HTTP."""

import contextlib
import re
import shutil
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
DESKTOP, PHONE = {"width": 1280, "height": 860}, {"width": 390, "height": 844}
PAGES = (
    *("", "?by=project", "?by=key&range=24h", "?by=tag&range=90d", "requests", "playground", "audit"),
    *("keys", "keys/new", "projects", "projects/new", "budgets", "budgets/new"),
    *("routes", "models", "files", "caches", "batches"),
)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        # No name resolves, so neither a page nor the browser itself can reach another machine.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])


def sign_in(page, url, key):
    page.goto(url)
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()


class Session:
    def __init__(self, gateway):
        self.gateway, self.headers, self.csrf = gateway, {}, ""
        self.set_cookie = self.submit("sign-in", admin_key=gateway.key).headers["set-cookie"]
        self.headers = {"cookie": self.set_cookie.partition(";")[0]}
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("keys").text)[1]

    def get(self, path):
        return self.gateway.get(f"/console/{path}", self.headers, key="")

    def submit(self, path, /, **fields):
        return self.gateway.post(
            f"/console/{path}", urlencode({"csrf": self.csrf} | fields), self.headers, ""
        )

    def act(self, path, body):
        return self.gateway.post(f"/console/{path}", body, self.headers | {"x-csrf-token": self.csrf}, "")
