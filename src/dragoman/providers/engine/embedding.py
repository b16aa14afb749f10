"""Embeds texts on the engine, which answers 500 to any input that is past its window."""

from dragoman.core.errors import Fault, GatewayError
from dragoman.providers.engine.protocol import Post

# Small enough that parsing a reply does not stall the event loop, and that other callers get a turn.
_BATCH_SIZE = 64
# Room for what a tokenizer adds by itself: start and end markers, and a leading space.
_ADDED_TOKENS = 8


async def embed_texts(
    post: Post, texts: list[str], context_window: int, *, truncate: bool
) -> tuple[list[list[float]], int]:
    """The texts' vectors in order, and the number of tokens that were embedded."""
    inputs: list[str | list[int]] = []
    for index, text in enumerate(texts):
        # A token covers at least a byte, so a short text fits without being counted.
        if len(text.encode()) + _ADDED_TOKENS <= context_window:
            inputs.append(text)
            continue
        tokens = await _tokenize(post, text)
        if len(tokens) > context_window:
            if not truncate:
                raise GatewayError(
                    Fault.CONTEXT_OVERFLOW,
                    f"Input {index} has {len(tokens)} tokens, but the model's limit is {context_window}.",
                )
            tokens = _cut(tokens, context_window, markers=await _tokenize(post, ""))
        inputs.append(tokens)

    vectors: list[list[float]] = []
    token_count = 0
    for start in range(0, len(inputs), _BATCH_SIZE):
        reply = await post("/v1/embeddings", {"input": inputs[start : start + _BATCH_SIZE]})
        vectors += [item["embedding"] for item in sorted(reply["data"], key=lambda item: item["index"])]
        token_count += reply["usage"]["prompt_tokens"]
    return vectors, token_count


async def _tokenize(post: Post, text: str) -> list[int]:
    reply = await post("/tokenize", {"content": text, "add_special": True})
    return list(reply["tokens"])


def _cut(tokens: list[int], window: int, markers: list[int]) -> list[int]:
    """Keep the end marker if the model uses one: it was trained with it, and may pool on it."""
    ending = tokens[-1:] if tokens[-1:] == markers[-1:] else []
    return tokens[: window - len(ending)] + ending
