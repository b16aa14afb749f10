import asyncio
import math

import pytest

from dragoman.core.errors import Fault, GatewayError
from dragoman.providers.engine import embed_texts
from tests.engine.support import EMBEDDING_MODEL, poster, running


@pytest.fixture(scope="module")
def post():
    with running(EMBEDDING_MODEL, embedding=True) as endpoint:
        yield poster(endpoint)


def embed(post, *texts: str, truncate: bool = False):
    return asyncio.run(embed_texts(post, list(texts), 512, truncate=truncate))


# From a float32 forward pass over the original safetensors, with the model's own tokenizer.
@pytest.mark.parametrize(
    ("text", "tokens", "start"),
    [
        ("This is an example sentence", 7, [0.06766, 0.06350, 0.04871]),
        ("", 2, [-0.11884, 0.04830, -0.00255]),
        ("Café naïve Ångström", 6, [0.06802, -0.02089, -0.01205]),
        ("日本語のテキスト、です。", 14, [0.01957, 0.10761, 0.07729]),
        ("The quick brown fox. " * 300, 512, [-0.01539, 0.01646, 0.02027]),
    ],
    ids=["plain", "empty", "accents", "japanese", "truncated"],
)
def test_vectors_match_the_original_model(post, text: str, tokens: int, start: list[float]):
    (vector,), counted = embed(post, text, truncate=True)
    assert counted == tokens
    assert vector[:3] == pytest.approx(start, abs=5e-4)
    assert math.hypot(*vector) == pytest.approx(1, abs=1e-4)


def test_input_one_token_past_the_window_is_refused_by_index(post):
    assert embed(post, "word " * 510)[1] == 512
    with pytest.raises(GatewayError, match=r"Input 1 has 513 tokens.*512") as raised:
        embed(post, "short", "word " * 511)
    assert raised.value.fault is Fault.CONTEXT_OVERFLOW


def test_many_texts_keep_their_order_and_share_requests(post):
    paths = []

    async def counting(path, body):
        paths.append(path)
        return await post(path, body)

    texts = [f"item {number}" for number in range(200)]
    texts[70] = "word " * 200
    vectors, _ = embed(counting, *texts)

    assert len(vectors) == 200
    assert len(paths) < 10
    for index in (0, 69, 70, 71, 199):
        assert vectors[index] == pytest.approx(embed(post, texts[index])[0][0], abs=1e-3)
