"""Whose fault a slow connection is."""

import asyncio
import socket
import sys
import time

import pytest
from yarl import URL

from dragoman.core.errors import GatewayError
from dragoman.providers.transport import Address, Transport


def post(url, meanwhile=lambda: None):
    async def main():
        transport = Transport()
        try:
            call = asyncio.create_task(transport.post(Address(URL(url), {}, 0.25, 60), b"{}"))
            asyncio.get_running_loop().call_soon(meanwhile)
            return await (await call).read_all()
        finally:
            await transport.close()

    return asyncio.run(main())


def test_a_late_loop_is_not_taken_for_a_provider_that_is_down(provider):
    assert b"Hi" in post(f"{provider.url}/v1/chat/completions", lambda: time.sleep(0.4))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse connections to a full queue")
def test_a_provider_that_accepts_nothing_times_out():
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
        pytest.raises(GatewayError, match=r"no connection within 0\.25 s"),
    ):
        post(f"http://127.0.0.1:{full.getsockname()[1]}/")
