"""Paths, queries, headers, forms and bodies of the model APIs and the console, and the ledger behind them."""

import json
import re
from itertools import chain
from typing import Any
from urllib.parse import quote, urlencode

from fuzz import seeds
from fuzz.harness import Target
from fuzz.mutation import dump, extremes
from fuzz.serving import judge
from tests.support.accounts import new_key, unique
from tests.support.dialects import USAGE, chat_reply, hello, says
from tests.support.gateway import Gateway
from tests.support.provider import MockProvider, whole

_MODEL = "openai-chat/m"
_FORM = {"content-type": "application/x-www-form-urlencoded"}
_CHAT = hello("openai-chat") | {"model": _MODEL}
_CLAUDE = hello("anthropic") | {"model": _MODEL}
_LINE = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": _CHAT}
_UPLOAD = [
    {"name": "purpose", "data": "batch"},
    {"name": "file", "filename": "a", "type": "text/plain", "data": _LINE},
]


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

    def seeds(self) -> list[dict[str, Any]]:
        upload = {"to": "POST /v1/files", "parts": _UPLOAD}
        raw = {
            "to": "POST /upload/v1beta/files",
            "body": "Hi",
            "headers": {"x-goog-upload-protocol": "raw", "content-type": "text/plain"},
        }
        begin = {
            "to": "POST /upload/v1beta/files",
            "body": {"file": {"displayName": "a", "mimeType": "text/plain"}},
            "headers": {"x-goog-upload-protocol": "resumable", "x-goog-upload-header-content-length": "9"},
        }
        cache = {
            "to": "POST /v1beta/cachedContents",
            "body": {"model": _MODEL, "displayName": "a", "ttl": "600s", **hello("gemini")},
        }
        batch = {
            "to": f"POST /v1beta/models/{_MODEL}:batchGenerateContent",
            "body": {
                "batch": {
                    "displayName": "a",
                    "priority": 1,
                    "inputConfig": {
                        "requests": {"requests": [{"request": hello("gemini"), "metadata": {"key": "a"}}]}
                    },
                }
            },
        }
        turn = {
            "to": "POST /v1/responses",
            "body": {"model": _MODEL, "input": "Hi", "store": True, "metadata": {"a": "b"}},
        }
        file_id, file = self.send(upload).json["id"], self.send(raw).json["file"]["name"]
        link = self.send(begin).headers["x-goog-upload-url"].removeprefix(self._gateway.url)
        cache_name, batch_name, turn_id = (
            self.send(cache).json["name"],
            self.send(batch).json["name"],
            self.send(turn).json["id"],
        )
        customer = {"to": "POST /merge/v1/customers", "body": {"name": "@new", "origin_id": "@new"}}
        customers = f"/merge/v1/customers/{self.send(customer).json['id']}"
        policy = {"name": "@new", "strategy": "PRIORITY", "description": "a"}
        member = {"provider": "openai-chat", "model": "m", "priority": 1, "weight": 1}
        pages = {
            "pageSize": 1,
            "pageToken": "",
            "limit": 1,
            "after": "",
            "after_id": "",
            "before_id": "",
            "order": "asc",
            "purpose": "batch",
        }
        filters = {"model": _MODEL, "customer": "a", "tag": "a=b", "limit": 1, "cursor": "1"}
        return [
            upload,
            raw,
            begin,
            cache,
            batch,
            turn,
            {
                "to": "POST /upload/v1beta/files",
                "parts": [{"name": "metadata", "data": begin["body"]}, _UPLOAD[1]],
            },
            {
                "to": f"POST {link}",
                "body": "a",
                "headers": {"x-goog-upload-command": "upload", "x-goog-upload-offset": "0"},
            },
            {"to": f"GET /v1/files/{file_id}/content", "headers": {"range": "bytes=1-2"}},
            {"to": f"PATCH /v1beta/{cache_name}", "query": {"updateMask": "ttl"}, "body": {"ttl": "600s"}},
            {
                "to": f"PATCH /v1beta/{batch_name}:updateGenerateContentBatch",
                "query": {"updateMask": "priority,displayName"},
                "body": {"priority": 2, "displayName": "b"},
            },
            {
                "to": "POST /v1/batches",
                "body": {
                    "input_file_id": file_id,
                    "endpoint": _LINE["url"],
                    "completion_window": "24h",
                    "metadata": {"a": "b"},
                },
            },
            {
                "to": "POST /anthropic/v1/messages/batches",
                "body": {"requests": [{"custom_id": "a", "params": _CLAUDE}]},
            },
            {
                "to": "POST /v1/responses",
                "body": {"model": _MODEL, "input": "Hi", "previous_response_id": turn_id},
            },
            {
                "to": "POST /v1beta/interactions",
                "body": seeds.smallest("interactions") | {"model": _MODEL, "previous_interaction_id": ""},
            },
            {
                "to": "POST /merge/v1/responses",
                "body": hello("merge")
                | {"model": _MODEL, "customer": "a", "tags": [{"key": "a", "value": "b"}]},
            },
            {
                "to": "POST /v1/chat/completions",
                "body": _CHAT | {"user": "a", "max_tokens": 1},
                "headers": {"x-dragoman-tags": "a=b", "x-dragoman-customer": "a"},
            },
            {
                "to": "POST /v1/chat/completions",
                "body": _CHAT,
                "reply": chat_reply(content="Hi", usage=USAGE),
            },
            *(
                {"to": f"GET /{path}", "query": pages}
                for path in (
                    "v1/files",
                    "v1/batches",
                    "anthropic/v1/files",
                    "v1beta/files",
                    "v1beta/batches",
                    "v1beta/models",
                    f"v1/responses/{turn_id}/input_items",
                )
            ),
            *(
                {"to": f"GET /{path}"}
                for path in (
                    f"v1beta/{file}",
                    f"v1beta/{cache_name}",
                    f"v1/responses/{turn_id}",
                    "v1beta/interactions/a",
                )
            ),
            {
                "to": "POST /admin/keys",
                "body": {
                    "name": "@new",
                    "customer": "y",
                    "tags": {"a": "b"},
                    "max_concurrent": 1,
                    "expires_at": "2100-01-01T00:00:00Z",
                },
            },
            {"to": "POST /admin/budgets", "body": {"scope": "customer", "subject": "z", "limit_usd": 1}},
            {
                "to": "POST /admin/policies",
                "body": {"name": "@new", "scope": "customer", "subject": "z", "route": {"models": [_MODEL]}},
            },
            customer,
            {"to": f"POST {customers}/budgets", "body": {"spending_limit": 1, "reset_period": "DAILY"}},
            {"to": f"POST {customers}/api-keys", "body": {"name": "@new", "rate_limit_rpm": 1}},
            {
                "to": f"POST {customers}/routing-policies",
                "body": policy | {"priority_order": [{"model": _MODEL, "priority": 1}]},
            },
            {
                "to": "POST /merge/v1/routing/policies/draft",
                "body": policy | {"strategy": "fallback", "providers": [member]},
            },
            {"to": "GET /admin/logs", "query": filters},
            {"to": "GET /admin/usage", "query": {"start": "2020-01-01", "end": "2100-01-01"}},
            {"to": "GET /console/requests", "query": filters},
            {"to": "GET /console/", "query": {"days": 1, "by": "model", "start": "2020-01-01"}},
            {
                "to": "POST /console/keys/new",
                "form": {
                    "name": "@new",
                    "tags": "a=b",
                    "models": _MODEL,
                    "budget_usd": "1",
                    "budget_period": "day",
                    "expires_at": "2100-01-01T00:00",
                    "max_concurrent": "1",
                },
            },
            {
                "to": "POST /console/budgets/new",
                "form": {
                    "covers": "customer:",
                    "customer": "z",
                    "limit_usd": "1",
                    "period": "day",
                    "alert_at": "50",
                },
            },
        ]


def target(gateway: Gateway, provider: MockProvider) -> Target:
    visitor = Visitor(gateway, provider)
    valid = list(map(dump, visitor.seeds()))
    return Target(visitor.check, valid, first=chain.from_iterable(map(extremes, valid)))
