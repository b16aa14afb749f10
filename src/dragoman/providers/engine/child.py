"""The engine's process. See `protocol` for how the gateway drives it."""

import contextlib
import os
import sys
import threading
from pathlib import Path
from typing import BinaryIO

import msgspec

from dragoman.providers.engine import library, llama_server
from dragoman.providers.engine.protocol import Endpoint, Failure, Launch, StartError


def main() -> None:
    from_gateway, to_gateway = _take_pipes()
    order = from_gateway.readline()
    if not order:
        return
    launch = msgspec.json.decode(order, type=Launch)
    lifeline = threading.Thread(target=_exit_when_closed, args=(from_gateway,), daemon=True)
    lifeline.start()

    outcome: Endpoint | Failure
    try:
        # Before the download, so that nobody waits for a model that cannot run.
        llama = llama_server.import_llama()
        model = library.model_file(launch.source, Path(launch.models_dir))
        # The server stops when this reference goes.
        _server, outcome = llama_server.start(llama, model, launch)
    except (StartError, OSError) as error:
        outcome = Failure(str(error))
    with contextlib.suppress(BrokenPipeError):
        to_gateway.write(msgspec.json.encode(outcome) + b"\n")
    lifeline.join()


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the gateway's pipes off stdin and stdout, where any library might use them."""
    pipes = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb", buffering=0)
    with open(os.devnull, "r+b") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdin.fileno())
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
    return pipes


def _exit_when_closed(pipe: BinaryIO) -> None:
    # The system closes the pipe however the gateway ends, `kill -9` included. Nothing needs tidying up:
    # a model appears by one rename, and locks are released with the process.
    with contextlib.suppress(OSError):
        pipe.read()
    os._exit(0)


if __name__ == "__main__":
    main()
