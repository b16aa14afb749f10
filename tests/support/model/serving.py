"""A gateway in front of the scripted model."""

import contextlib

from tests.support.accounts import admin, new_key, unique
from tests.support.gateway import Gateway
from tests.support.model import Model, model_config


def model_gateway(home, provider, config=""):
    return Gateway(home, model_config(provider.url) + config)


def project_key(gateway):
    """A key with a budget, in a project of its own."""
    project = admin(gateway, "POST", "/projects", {"name": unique("project")})
    return new_key(gateway, project=project["name"], budget_usd=1000)["key"]


@contextlib.contextmanager
def scripted(provider, script):
    """The gateway hides a refused signature by trying again, so any refusal fails the test."""
    model = Model(script)
    provider.answer(model)
    try:
        yield model
    finally:
        assert not model.refusals, model.refusals[0]
