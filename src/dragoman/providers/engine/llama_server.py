"""Configures and starts llama.cpp's HTTP server inside the child."""

import contextlib
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dragoman.providers.engine.gguf_header import trained_window
from dragoman.providers.engine.protocol import Endpoint, Launch, StartError

# Memory for the whole window is taken at start, so a model's own is used only up to these.
_CHAT_WINDOW_CAP = 32768
_EMBEDDING_WINDOW_CAP = 8192
_SLOTS = 4
_PROMPT_CACHE_MIB = 1024
_LOG_ERRORS_ONLY = 1


def import_llama() -> Any:
    try:
        import xllamacpp
    except ImportError as error:
        raise StartError(
            f"xllamacpp could not be imported ({error}). On Linux it needs libgomp.so.1 "
            "(the libgomp1 or libgomp package) and a processor with AVX2."
        ) from error
    return xllamacpp


def start(llama: Any, model: Path, launch: Launch) -> tuple[object, Endpoint]:
    """Load the model and listen. The server runs for as long as the returned object lives."""
    trained = trained_window(model)
    cap = _EMBEDDING_WINDOW_CAP if launch.embedding else _CHAT_WINDOW_CAP
    # llama.cpp gives no request more than the model was trained for, whatever it is told.
    window = min(trained, launch.context_window or cap)
    api_key = secrets.token_urlsafe(32)

    params = llama.CommonParams()
    params.model.path = str(model)
    params.model_alias = {launch.source}  # Otherwise replies name the file's path.
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [api_key]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = _LOG_ERRORS_ONLY
    params.use_jinja = True
    params.warmup = False
    params.n_parallel = _SLOTS
    params.kv_unified = True  # Else each slot gets only its share of the window.
    params.n_ctx = window
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    if launch.embedding:
        params.embedding = True
        params.cache_ram_mib = 0
        # An encoder must see all of an input in one batch.
        params.n_batch = params.n_ubatch = window

    with _diverted_stderr() as log:
        try:
            server = llama.Server(params)
        except RuntimeError as error:
            log.seek(0)
            cause = log.readline(500).decode(errors="replace").strip() or error
            raise StartError(f"llama.cpp could not load it: {cause}") from error
    return server, Endpoint(server.listening_address, api_key, window)


@contextlib.contextmanager
def _diverted_stderr() -> Iterator[IO[bytes]]:
    """Collect what llama.cpp logs while loading, and discard the rest, which can quote prompts."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as log, open(os.devnull, "wb") as nowhere:
        os.dup2(log.fileno(), sys.stderr.fileno())
        try:
            yield log
        finally:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())
