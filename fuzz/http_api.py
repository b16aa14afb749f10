"""Paths, queries, headers, forms and bodies of the model APIs and the console, and the ledger behind them."""

import json
import re
from itertools import chain
from typing import Any
from urllib.parse import quote, urlencode

from fuzz.harness import Target
from fuzz.http_seeds import valid_requests
from fuzz.mutation import dump, extremes
from fuzz.serving import judge
from tests.support.accounts import new_key, unique
from tests.support.dialects import says
from tests.support.gateway import Gateway
from tests.support.provider import MockProvider, whole

_FORM = {"content-type": "application/x-www-form-urlencoded"}


def _encoded(value: Any) -> bytes:
    return value.encode(errors="replace") if isinstance(value, str) else dump(value)


def _on_one_line(value: Any) -> bytes:
    return re.sub(rb"[\r\n]", b"", _encoded(value))


def _multipart(parts: list[dict[str, Any]]) -> bytes:
    body = b""
    for part in parts:
        names = b"".join(
            b'; %s="%s"' % (key.encode(), _encoded(part[key])) for key in ("name", "filename") if key in part
        )
        head = b"Content-Disposition: form-data%s\r\nContent-Type: %s" % (
            names,
            _encoded(part.get("type", "")),
        )
        body += b"--edge\r\n%s\r\n\r\n%s\r\n" % (head, _encoded(part.get("data")))
    return body + b"--edge--\r\n"


class Visitor:
    """An input describes a request, and perhaps the provider's `reply`. No input holds an address."""

    def __init__(self, gateway: Gateway, provider: MockProvider) -> None:
        self._gateway, self._provider = gateway, provider
        self._key = new_key(gateway)
        signed_in = gateway.post("/console/sign-in", urlencode({"admin_key": gateway.key}), _FORM)
        self._cookie = {"cookie": signed_in.headers["set-cookie"].partition(";")[0]}
        page = gateway.get("/console/keys/new", self._cookie).text
        self._csrf = re.findall(r'name="csrf" value="([^"]+)"', page)[0]

    def send(self, asked: dict[str, Any]) -> Any:
        try:
            method, _, path = asked["to"].partition(" /")
            query = urlencode({name: _encoded(value) for name, value in asked.get("query", {}).items()})
            address = f"/{quote(path, '/:')}?{query}"
            headers = {name: _on_one_line(value) for name, value in asked.get("headers", {}).items()}
            body = _encoded(asked["body"]) if "body" in asked else None
            if "parts" in asked:
                body, headers["content-type"] = (
                    _multipart(asked["parts"]),
                    "multipart/form-data; boundary=edge",
                )
            if "form" in asked:
                body, headers = urlencode(asked["form"] | {"csrf": self._csrf}), headers | _FORM
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
        if method not in ("GET", "POST", "PATCH", "DELETE") or not all(
            re.fullmatch(r"[a-z-]+", each) for each in headers
        ):
            return None
        self._provider.answer(whole(asked["reply"]) if "reply" in asked else says("Hi"))
        key = None if re.match("admin|merge/v1/(customers|routing|usage)", path) else self._key["key"]
        response = self._gateway.request(method, address, body, headers | self._cookie, key)
        judge(self._gateway, response.status, response.text, asked["to"][:40])
        ledger = self._gateway.get("/admin/usage")  # It waits for the journal to be folded.
        judge(self._gateway, ledger.status, ledger.text, "ledger")
        return response

    def check(self, data: bytes) -> None:
        try:
            asked = json.loads(data.replace(b"@new", unique("name").encode()))
        except (ValueError, RecursionError):
            return
        self.send(asked)


def target(gateway: Gateway, provider: MockProvider) -> Target:
    visitor = Visitor(gateway, provider)
    valid = list(map(dump, valid_requests(visitor.send, gateway.url)))
    return Target(visitor.check, valid, first=chain.from_iterable(map(extremes, valid)))
