"""Routes made for one test, so that no other test's failures are in their health."""

from tests.support.accounts import admin, unique


def policy(gateway, *models, scope="gateway", subject="", is_default=False, name=None, **route):
    """A bare provider stands for a model of its own. Returns the policy's name."""
    models = [model if "/" in model else f"{model}/{unique('m')}" for model in models]
    form = {"name": name or unique("route"), "scope": scope, "subject": subject, "is_default": is_default}
    return admin(gateway, "POST", "/policies", form | {"route": {"models": models, **route}})["name"]


def vendor(response):
    assert response.status == 200, response.text
    return response.headers["x-dragoman-model"].partition("/")[0]
