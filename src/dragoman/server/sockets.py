"""The listening sockets, which are bound before any worker starts."""

import contextlib
import ctypes
import errno
import select
import socket
import struct
import sys

BACKLOG = 4096

# The kernel would take megabytes for a client that reads nothing, and all of it has to be translated.
_UNSENT_BYTES = 2**18
_SO_ATTACH_FILTER, _SO_DETACH_FILTER = 26, 27
# Classic BPF: load the TCP flags; if SYN is set drop the packet, or else keep all of it.
_DROP_SYN = ((0x30, 0, 0, 13), (0x45, 0, 1, 0x02), (0x06, 0, 0, 0), (0x06, 0, 0, 2**32 - 1))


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
                with contextlib.suppress(AttributeError, OSError):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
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


def hold_off_new(listening: socket.socket) -> None:
    """On Linux, lets handshakes finish but none begin. Their clients try again, and find the port closed."""
    if sys.platform == "linux":
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _DROP_SYN))
        program = struct.pack("HP", len(_DROP_SYN), ctypes.addressof(code))
        with contextlib.suppress(OSError):
            listening.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)


def have_queue(listening: list[socket.socket]) -> bool:
    return bool(select.select(listening, [], [], 0)[0])


def stop_listening(listening: socket.socket) -> None:
    """On Linux, in every process that holds it. The slot's next worker can listen on it again."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            listening.shutdown(socket.SHUT_RD)
            listening.setsockopt(socket.SOL_SOCKET, _SO_DETACH_FILTER, 0)


def origin_of(sockets: list[socket.socket], host: str, scheme: str = "http") -> str:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    return f"{scheme}://{f'[{reachable}]' if ':' in reachable else reachable}:{sockets[0].getsockname()[1]}"
