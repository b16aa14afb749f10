from tests.resources.conftest import client, key  # noqa: F401
