"""Real engines for tests, and a stand-in for Hugging Face on loopback."""

import asyncio
import contextlib
import hashlib
import json
import os
import threading
from collections.abc import AsyncIterator, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from dragoman.core.errors import bad_upstream
from dragoman.providers.engine import Endpoint, Engine, Post

CHAT_MODEL = "ibm-granite/granite-4.0-350m"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODELS_DIR = Path(os.environ.get("DRAGOMAN_MODELS_DIR") or Path(__file__).parents[2] / ".models_cache")


def poster(endpoint: Endpoint) -> Post:
    async def post(path: str, body: dict[str, Any]) -> Any:
        headers = {"authorization": f"Bearer {endpoint.api_key}"}
        async with aiohttp.request("POST", endpoint.url + path, json=body, headers=headers) as response:
            if not response.ok:
                raise bad_upstream(f"{response.status}: {await response.text()}")
            return await response.json()

    return post


@contextlib.contextmanager
def running(source: str, *, embedding: bool) -> Iterator[Endpoint]:
    """An engine that outlives each test's event loop."""
    engine = Engine(source, embedding=embedding, models_dir=MODELS_DIR)
    with asyncio.Runner() as runner:
        try:
            yield runner.run(engine.endpoint())
        finally:
            runner.run(engine.close())


@contextlib.asynccontextmanager
async def embedder(source: str = EMBEDDING_MODEL, models_dir: Path = MODELS_DIR) -> AsyncIterator[Engine]:
    engine = Engine(source, embedding=True, models_dir=models_dir)
    try:
        yield engine
    finally:
        await engine.close()


def children() -> set[psutil.Process]:
    return set(psutil.Process().children())


class Hub(ThreadingHTTPServer):
    """Serves `files` as the repository lab/model."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files: dict[str, bytes] = {}
        self.downloads: list[str] = []
        self.download_started = threading.Event()
        self.may_send = threading.Event()
        self.may_send.set()


class _HubHandler(BaseHTTPRequestHandler):
    server: Hub
    revision = "a" * 40

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        name = path.removeprefix(f"/lab/model/resolve/{self.revision}/")
        if path == "/api/models/lab/model":
            siblings = [{"rfilename": name} for name in self.server.files]
            self._send(json.dumps({"id": "lab/model", "sha": self.revision, "siblings": siblings}).encode())
        elif name in self.server.files:
            if self.command == "GET":
                self.server.downloads.append(name)
                self.server.download_started.set()
                self.server.may_send.wait()
            self._send(self.server.files[name])
        else:
            self._send(b"", status=404)

    do_HEAD = do_GET

    def _send(self, body: bytes, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header("etag", hashlib.sha256(body).hexdigest())
        self.send_header("x-repo-commit", self.revision)
        if status == 404:
            self.send_header("x-error-code", "RepoNotFound")
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
