"""Finding, fetching and refusing models."""

import asyncio
import json
from pathlib import Path

import pytest

from dragoman.core.errors import Fault, GatewayError
from dragoman.providers.engine import embed_texts
from dragoman.providers.engine.hub import choose_gguf
from dragoman.providers.engine.protocol import StartError
from tests.engine.support import Hub, embedder, poster

FILES = [
    "README.md",
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-Q4_K_M.gguf",
    "mmproj-F16.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
]


async def dimensions(source: str, models_dir: Path) -> int:
    async with embedder(source, models_dir) as engine:
        vectors, _ = await embed_texts(poster(await engine.endpoint()), ["hello"], 512, truncate=False)
        return len(vectors[0])


@pytest.fixture
def refusal(tmp_path: Path, capfd: pytest.CaptureFixture[str]):
    def message_for(source: str) -> str:
        with pytest.raises(GatewayError) as raised:
            asyncio.run(dimensions(source, tmp_path))
        assert raised.value.fault is Fault.UNAVAILABLE
        assert "Traceback" not in capfd.readouterr().err
        return raised.value.message

    return message_for


@pytest.mark.parametrize(
    ("choice", "chosen"),
    [
        (None, ["m-Q4_K_M.gguf"]),
        ("f16", ["m-F16.gguf"]),
        ("m-BF16.gguf", ["m-BF16.gguf"]),
        ("Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]),
    ],
)
def test_one_quantisation_is_chosen(choice: str | None, chosen: list[str]):
    assert choose_gguf(FILES, choice) == chosen


def test_a_missing_quantisation_is_not_substituted():
    with pytest.raises(StartError, match=r"Q2_K.*m-Q4_K_M\.gguf"):
        choose_gguf(FILES, "Q2_K")


def test_two_gateways_download_once_and_later_starts_need_no_network(
    small_gguf: bytes, hub: Hub, tmp_path: Path
):
    hub.files = {"m-Q4_K_M.gguf": small_gguf, "m-Q8_0.gguf": b"not wanted"}

    async def both():
        return await asyncio.gather(dimensions("lab/model", tmp_path), dimensions("lab/model", tmp_path))

    assert asyncio.run(both()) == [384, 384]
    assert hub.downloads == ["m-Q4_K_M.gguf"]
    assert not list(tmp_path.glob("*.partial"))

    hub.shutdown()
    hub.server_close()
    assert asyncio.run(dimensions("lab/model", tmp_path)) == 384


def test_a_gguf_file_is_served_from_where_it_is(small_gguf: bytes, tmp_path: Path):
    (tmp_path / "mine.gguf").write_bytes(small_gguf)
    assert asyncio.run(dimensions(str(tmp_path / "mine.gguf"), tmp_path / "unused")) == 384


def test_an_unsupported_architecture_is_refused_before_its_weights_are_fetched(hub: Hub, refusal):
    config = json.dumps({"architectures": ["T5Model"]}).encode()
    hub.files = {"config.json": config, "model.safetensors": b"large"}
    assert "T5Model cannot be converted" in refusal("lab/model")
    assert hub.downloads == ["config.json"]


def test_an_unknown_repository_is_explained(hub: Hub, refusal):
    assert "no such repository" in refusal("lab/other")


def test_an_unreachable_hub_is_explained(hub: Hub, refusal):
    hub.shutdown()
    hub.server_close()
    assert "needs a connection" in refusal("lab/model")


def test_a_missing_file_is_not_looked_for_on_the_hub(hub: Hub, refusal):
    assert "no such file" in refusal("models/absent.gguf")


@pytest.mark.parametrize(
    ("kept", "explanation"), [(2, "not a GGUF"), (30, "damaged"), (2_000_000, "could not load")]
)
def test_a_cut_file_is_explained(small_gguf: bytes, tmp_path: Path, refusal, kept: int, explanation: str):
    (tmp_path / "cut.gguf").write_bytes(small_gguf[:kept])
    assert explanation in refusal(str(tmp_path / "cut.gguf"))


def test_a_failed_import_names_what_the_system_lacks(
    hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, refusal
):
    (tmp_path / "xllamacpp.py").write_text("raise ImportError('cannot open shared object file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    message = refusal("lab/model")
    assert "libgomp.so.1" in message and "AVX2" in message
