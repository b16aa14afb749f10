"""Ports for servers that cannot pick their own."""

import contextlib
import random
import socket
import time


def free_ports(count):
    """Below the range that the system hands out, so that no client's connection takes one meanwhile."""
    ports, choose = [], random.SystemRandom().randrange
    while len(ports) < count:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port := choose(12000, 32000))):
            ports += [port] * (port not in ports)
    return ports


def wait_for(port, process):
    deadline = time.monotonic() + 60
    while True:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        assert process.poll() is None and time.monotonic() < deadline, "the server did not start"
        time.sleep(0.05)
