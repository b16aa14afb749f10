"""Valid requests to the model APIs, the admin API and the console, for `http_api` to start from."""

from collections.abc import Callable
from typing import Any

from fuzz import seeds
from tests.support.dialects import USAGE, chat_reply, hello

Asked = dict[str, Any]
Send = Callable[[Asked], Any]

_MODEL = "openai-chat/m"
_CHAT = hello("openai-chat") | {"model": _MODEL}
_CLAUDE = hello("anthropic") | {"model": _MODEL}
_LINE = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": _CHAT}
_UPLOAD = [
    {"name": "purpose", "data": "batch"},
    {"name": "file", "filename": "a", "type": "text/plain", "data": _LINE},
]
_NEW_FILE = {"to": "POST /v1/files", "parts": _UPLOAD}
_NEW_RAW_FILE = {
    "to": "POST /upload/v1beta/files",
    "body": "Hi",
    "headers": {"x-goog-upload-protocol": "raw", "content-type": "text/plain"},
}
_NEW_UPLOAD = {
    "to": "POST /upload/v1beta/files",
    "body": {"file": {"displayName": "a", "mimeType": "text/plain"}},
    "headers": {"x-goog-upload-protocol": "resumable", "x-goog-upload-header-content-length": "9"},
}
_NEW_CACHE = {
    "to": "POST /v1beta/cachedContents",
    "body": {"model": _MODEL, "displayName": "a", "ttl": "600s", **hello("gemini")},
}
_NEW_BATCH = {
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
_NEW_TURN = {
    "to": "POST /v1/responses",
    "body": {"model": _MODEL, "input": "Hi", "store": True, "metadata": {"a": "b"}},
}


def valid_requests(send: Send, origin: str) -> list[Asked]:
    """`send` makes the things that some of them name."""
    return [*_of_stored_things(send, origin), *_of_generation(), *_of_customers(send), *_of_operators()]


def _of_stored_things(send: Send, origin: str) -> list[Asked]:
    file_id, file = send(_NEW_FILE).json["id"], send(_NEW_RAW_FILE).json["file"]["name"]
    link = send(_NEW_UPLOAD).headers["x-goog-upload-url"].removeprefix(origin)
    cache_name, batch_name, turn_id = (
        send(_NEW_CACHE).json["name"],
        send(_NEW_BATCH).json["name"],
        send(_NEW_TURN).json["id"],
    )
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
    return [
        _NEW_FILE,
        _NEW_RAW_FILE,
        _NEW_UPLOAD,
        _NEW_CACHE,
        _NEW_BATCH,
        _NEW_TURN,
        {
            "to": "POST /upload/v1beta/files",
            "parts": [{"name": "metadata", "data": _NEW_UPLOAD["body"]}, _UPLOAD[1]],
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
    ]


def _of_generation() -> list[Asked]:
    return [
        {
            "to": "POST /v1beta/interactions",
            "body": seeds.smallest("interactions") | {"model": _MODEL, "previous_interaction_id": ""},
        },
        {
            "to": "POST /merge/v1/responses",
            "body": hello("merge") | {"model": _MODEL, "customer": "a", "tags": [{"key": "a", "value": "b"}]},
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
    ]


def _of_customers(send: Send) -> list[Asked]:
    customer = {"to": "POST /merge/v1/customers", "body": {"name": "@new", "origin_id": "@new"}}
    customers = f"/merge/v1/customers/{send(customer).json['id']}"
    policy = {"name": "@new", "strategy": "PRIORITY", "description": "a"}
    member = {"provider": "openai-chat", "model": "m", "priority": 1, "weight": 1}
    return [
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
    ]


def _of_operators() -> list[Asked]:
    filters = {"model": _MODEL, "customer": "a", "tag": "a=b", "limit": 1, "cursor": "1"}
    return [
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
