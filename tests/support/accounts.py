"""The admin API, for tests."""

import uuid


def admin(gateway, method, path, body=None):
    response = gateway.request(method, f"/admin{path}", body)
    assert response.status == 200, response.text
    return response.json


def new_key(gateway, **fields):
    return admin(gateway, "POST", "/keys", {"name": unique("key"), **fields})


def unique(kind):
    return f"{kind}-{uuid.uuid4().hex[:8]}"


def usage_of(gateway, key):
    return admin(gateway, "GET", f"/usage?key={key['id']}")


def log_of(gateway, response):
    return admin(gateway, "GET", f"/logs/{response.headers['x-request-id']}")
