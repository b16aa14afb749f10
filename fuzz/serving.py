"""A real gateway on loopback, in front of a mock provider."""

import contextlib
import re
import tempfile
from collections.abc import Iterator

from fuzz.harness import Broken
from tests.support.dialects import provider_config
from tests.support.gateway import Gateway
from tests.support.postgres import postgres
from tests.support.provider import MockProvider

_CONFIG = (
    '[routing]\ncooldown = 0\n[models."openai-chat/m"]\ninput_per_million = 100\noutput_per_million = 100\n'
)


@contextlib.contextmanager
def served(store: str) -> Iterator[tuple[Gateway, MockProvider]]:
    with contextlib.ExitStack() as stack:
        home, variables = stack.enter_context(tempfile.TemporaryDirectory()), {}
        provider = stack.enter_context(MockProvider())
        if store == "postgres":
            variables["DRAGOMAN_DATABASE_URL"] = stack.enter_context(postgres()).new_database()
            variables["DRAGOMAN_STORAGE_URL"] = f"file://{home}/blobs"
        gateway = Gateway(home, provider_config(provider.url) + _CONFIG, **variables)
        stack.callback(gateway.kill)
        yield gateway, provider


def judge(gateway: Gateway, status: int, text: str, route: str) -> None:
    """Only a provider's bad reply may give a status of 500 or more, and that is 502."""
    if status == 500:
        places = re.findall(r'dragoman/[\w/]*?(\w+)\.py", line (\d+)', gateway.output) or [(route,)]
        raise Broken(f"500-{'-'.join(places[-1])}", route, places[-4:])
    if status > 502:
        raise Broken(f"{status}-{re.sub(r'[^A-Za-z0-9]+', '-', route)[:30]}", text)
