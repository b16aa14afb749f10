"""Several nodes on one database and bucket."""

import asyncio
import contextlib
import sys

import aiohttp
import pytest

from tests.support.dialects import PRICED, addressed, hello, provider_config
from tests.support.gateway import Gateway
from tests.support.ports import free_ports

COST = 30e-6  # Of the mock provider's usual answer.

needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="needs a system that forks")


def config_for(provider):
    return (
        f'{provider_config(provider.url)}[models."{PRICED}"]\ninput_per_million = 1\noutput_per_million = 4\n'
    )


class Nodes:
    def __init__(self, folder, config, store, count=3):
        self._folder, self._config, self._store = folder, config, store
        self.ports = free_ports(count)
        self.all = [self._launch(at) for at in range(count)]  # Together, so that they race to migrate.

    def _launch(self, at):
        (home := self._folder / f"node{at}").mkdir(exist_ok=True)
        return Gateway(home, self._config, port=self.ports[at], workers=1, wait=False, **self._store)

    def __getitem__(self, at):
        return self.all[at]

    def restart(self, at):
        self.all[at].__exit__()
        self.all[at] = self._launch(at)
        self.all[at].wait_until_ready()

    def __enter__(self):
        for node in self.all:
            node.wait_until_ready()
        return self

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            for node in self.all:
                stack.push(node)
                node.process.terminate()


def race(front, key, count, retry=False, **fields):
    """The statuses of calls that are made at once, each on a connection of its own."""
    path, body = addressed("openai-chat", PRICED, hello("openai-chat") | fields)

    async def one(session):
        while True:
            async with session.post(front.url + path, json=body) as response:
                if response.status != 429 or not retry:
                    return response.status
            await asyncio.sleep(0.1)

    async def crowd():
        headers, connector = (
            {"authorization": f"Bearer {key['key']}"},
            aiohttp.TCPConnector(limit=0, force_close=True),
        )
        async with (
            aiohttp.ClientSession(headers=headers, connector=connector) as session,
            asyncio.timeout(60),
        ):
            return await asyncio.gather(*(one(session) for _ in range(count)))

    return asyncio.run(crowd())
