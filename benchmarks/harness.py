"""How a benchmark that has peers begins and ends."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from benchmarks import isolation
from benchmarks.errors import BenchmarkError
from benchmarks.gateways import peers


def enter(peer_names: list[str], peers_dir: Path) -> None:
    """Installs the peers, and returns once this command is off the network."""
    if not isolation.is_isolated():
        for name in peer_names:
            peers.install_if_missing(name, peers_dir)
        isolation.restart_isolated()
    isolation.prepare_namespace()
    # End as for Ctrl-C, which unwinds: the gateways are in other process groups, and would be left running.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))


def run(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
