import functools
import os
import socket

import pytest

from tests.support.dialects import PROVIDER_KEY, provider_config, says
from tests.support.gateway import Gateway
from tests.support.postgres import postgres
from tests.support.provider import MockProvider
from tests.support.s3 import s3

PRESETS = ("openai", "mistral", "deepseek", "groq", "ollama", "together", "openrouter")


def pytest_addoption(parser):
    parser.addoption(
        "--store", choices=["cluster", "workers"], help="run every gateway as a node, or as two workers"
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "opens_the_data_folder: it looks at the files of a gateway that runs alone"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("store"):
        items[:] = [item for item in items if not item.get_closest_marker("opens_the_data_folder")]


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture(scope="session")
def new_store(postgres_server):
    """Gives the variables that name an empty database and an empty place in a bucket."""
    with s3() as new_url:
        yield lambda: {
            "DRAGOMAN_DATABASE_URL": postgres_server.new_database(),
            "DRAGOMAN_STORAGE_URL": new_url(),
        }


@pytest.fixture(scope="session", autouse=True)
def chosen_store(request):
    if request.config.getoption("store") == "cluster":
        new_store = request.getfixturevalue("new_store")
        Gateway.store = functools.cache(lambda home: new_store())
    elif request.config.getoption("store") == "workers":
        Gateway.default_workers = 2


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must run every test. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def running_provider():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.answer(says("Hi"))
    return running_provider


@pytest.fixture(scope="session")
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # Bound but not listening, so connections are refused.
        yield unused.getsockname()[1]


@pytest.fixture(scope="session")
def gateway(running_provider, closed_port, tmp_path_factory):
    url = running_provider.url
    presets = "".join(
        f'[providers.{name}]\nbase_url = "{url}/v1"\napi_key = "{PROVIDER_KEY}"\n' for name in PRESETS
    )
    config = f"""
        {provider_config(url)}
        {presets}
        [providers.google]
        preset = "gemini"
        base_url = "{url}"
        api_key = "{PROVIDER_KEY}"

        [providers.down]
        dialect = "openai-chat"
        base_url = "http://127.0.0.1:{closed_port}/v1"
        [providers.impatient]
        dialect = "openai-chat"
        base_url = "{url}/v1"
        timeout = 0.3
        [models."openai-chat/priced"]
        input_per_million = 1.0
        output_per_million = 4.0
        [models."openai-chat/blind"]
        lacks = ["image", "pdf", "stop"]
        [routes]
        sturdy = ["down/m", "openai-chat/priced"]
        both = ["openai-chat/first", "gemini/second"]
        seeing = ["openai-chat/blind", "gemini/m"]
        "alias-*" = ["openai-chat/priced"]
        [routing]
        cooldown = 0  # So that one test's failures do not steer the next.
        [media]
        fetch = false

        [server]
        max_body_mb = 8
    """
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway
