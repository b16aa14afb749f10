"""Keeps the gateways off the network, and off the harness's core."""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from benchmarks.errors import BenchmarkError

_OUTER_NAMESPACE = "DRAGOMAN_BENCHMARK_OUTER_NAMESPACE"
_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []


def is_isolated() -> bool:
    return _OUTER_NAMESPACE in os.environ and os.environ[_OUTER_NAMESPACE] != _network_namespace()


def restart_isolated() -> NoReturn:
    """Runs this command again, in a network namespace that has only loopback."""
    unshare = [_tool("unshare", "util-linux"), "-n" if os.geteuid() == 0 else "-rn"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        raise BenchmarkError("cannot create a network namespace: run as root, or allow user namespaces")
    environment = {**os.environ, _OUTER_NAMESPACE: _network_namespace()}
    os.execve(unshare[0], [*unshare, sys.executable, *sys.orig_argv[1:]], environment)


def prepare_namespace() -> None:
    subprocess.run([_tool("ip", "iproute2"), "link", "set", "lo", "up"], check=True)
    # Each open stream takes two sockets here and two in the gateway, which inherits the limit.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


@contextmanager
def gateway_core() -> Iterator[None]:
    """Pins processes started inside to the last core, and the harness afterwards to the others.

    The scheduler would sometimes put both on one core, which changes how many requests a wake-up serves.
    """
    *others, last = _CORES
    os.sched_setaffinity(0, [last])
    try:
        yield
    finally:
        os.sched_setaffinity(0, others or [last])


def _network_namespace() -> str:
    return os.readlink("/proc/self/ns/net")


def _tool(name: str, package: str) -> str:
    # sbin is not on an ordinary user's PATH everywhere.
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if path is None:
        raise BenchmarkError(f"the benchmarks need Linux and its `{name}` command, from {package}")
    return path
