import threading
from collections.abc import Iterator

import pytest

from tests.engine.support import EMBEDDING_MODEL, MODELS_DIR, Hub, running


@pytest.fixture(scope="session")
def small_gguf() -> bytes:
    with running(EMBEDDING_MODEL, embedding=True):
        return next(MODELS_DIR.glob("*all-MiniLM-L6-v2/*.gguf")).read_bytes()


@pytest.fixture
def hub(monkeypatch: pytest.MonkeyPatch) -> Iterator[Hub]:
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.may_send.set()
        server.shutdown()
