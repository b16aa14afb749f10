"""The listening sockets, which are bound before any worker starts."""

import contextlib
import errno
import socket
import sys

BACKLOG = 4096


def bind(host: str, port: int, workers: int = 1) -> list[list[socket.socket]]:
    """Each worker's sockets: one for each address of the host. None listens yet."""
    sockets = _bind_all(host, port, shared=False)
    if workers == 1 or sys.platform != "linux":
        return [sockets] * workers
    # Linux spreads connections evenly over sockets that share a port. The first binding has shown that no
    # other program has the port, which would otherwise be shared with it too.
    port = sockets[0].getsockname()[1]
    for each in sockets:
        each.close()
    return [_bind_all(host, port, shared=True) for _ in range(workers)]


def _bind_all(host: str, port: int, shared: bool) -> list[socket.socket]:
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    addresses = list(dict.fromkeys((family, address[0]) for family, *_, address in found))
    sockets: list[socket.socket] = []
    with contextlib.ExitStack() as undo:
        for at, (family, address) in enumerate(addresses, 1):
            try:
                each = undo.enter_context(socket.socket(family))
                if sys.platform != "win32":
                    each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
                    each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
                if family == socket.AF_INET6:
                    each.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
                each.bind((address, port))
            except OSError as error:
                # A name such as localhost can have an address of a kind that is switched off.
                unusable = error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
                if not unusable or (at == len(addresses) and not sockets):
                    raise
            else:
                sockets.append(each)
                port = each.getsockname()[1]
        undo.pop_all()
    return sockets


def origin_of(sockets: list[socket.socket], host: str) -> str:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    return f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{sockets[0].getsockname()[1]}"
