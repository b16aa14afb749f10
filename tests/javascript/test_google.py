"""Google's JavaScript SDK, unchanged, on each of the gateway's resources."""

import subprocess
from pathlib import Path

import pytest

from tests.support.accounts import new_key
from tests.support.dialects import says
from tests.support.gateway import ROOT, environment
from tests.support.media import VIDEO, MediaProvider
from tests.support.provider import whole

FOLDER = ROOT / ".js_cache"
NODE = FOLDER / "node_modules/.bin/node"

pytestmark = pytest.mark.skipif(not NODE.exists(), reason="run tests/javascript/install first")


def run(gateway, home, scenario, model="openai-chat/m"):
    variables = environment(
        home,
        SDK_FOLDER=str(FOLDER),
        GATEWAY_URL=gateway.url,
        GATEWAY_KEY=new_key(gateway)["key"],
        MODEL=model,
        VIDEO_BYTES=str(len(VIDEO)),
    )
    command = [NODE, Path(__file__).with_name("scenarios.mjs"), scenario]
    result = subprocess.run(command, env=variables, cwd=home, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("scenario", ["files", "caches"])
def test_stored_content_reaches_the_model(gateway, provider, tmp_path, scenario):
    run(gateway, tmp_path, scenario)
    assert b"The code is 4711." in provider.seen[-1].raw


def test_batches(gateway, provider, tmp_path):
    def answer(seen):
        if seen.path.endswith("/embeddings"):
            return whole({"data": [{"embedding": [0.5, 0.25]}]})
        return says(1 if b"Slowly" in seen.raw else 0, "Hi")(seen)

    provider.answer(answer)
    run(gateway, tmp_path, "batches")


@pytest.mark.parametrize("model", ["gemini/m", "openai-chat/m"])
def test_operations_and_generated_files(gateway, provider, tmp_path, model):
    media = MediaProvider(provider)
    run(gateway, tmp_path, "media", model)
    assert len(media.orders) == 2
