"""Providers' departures from OpenAI's reply format, put right on the JSON itself.

A relayed frame then keeps every field that we do not know, and the reader sees one shape.
"""

from typing import Any

from dragoman.dialects.common.loose import objects_in
from dragoman.dialects.common.media import from_base64
from dragoman.dialects.common.wire import decode_any, encode


def tidy(payload: bytes) -> bytes:
    frame = decode_any(payload)
    for choice in objects_in(frame.get("choices") if isinstance(frame, dict) else None):
        for output in objects_in([choice.get("delta"), choice.get("message")]):
            _tidy_content(output)
            for call in objects_in(output.get("tool_calls")):
                for function in objects_in([call.get("function")]):
                    if isinstance(function.get("arguments"), dict):
                        function["arguments"] = encode(function["arguments"]).decode()
        for logprobs in objects_in([choice.get("logprobs")]):
            _tidy_logprobs(logprobs)
    return encode(frame)


def _tidy_content(output: dict[str, Any]) -> None:
    content = output.get("content")
    if isinstance(content, dict):  # Cloudflare parses an answer that has a schema.
        output["content"] = encode(content).decode()
    elif isinstance(content, list):  # Mistral sends blocks.
        output["content"] = _text(content)
        blocks = objects_in(content)
        if thinking := "".join(_text(block.get("thinking")) for block in blocks):
            output["reasoning_content"] = thinking
        if images := [block for block in blocks if block.get("type") == "image_url"]:
            output["images"] = images
        if others := [
            block for block in blocks if block.get("type") not in ("text", "thinking", "image_url")
        ]:
            output["annotations"] = others


def _text(blocks: Any) -> str:
    if isinstance(blocks, str):
        return blocks
    return "".join(block["text"] for block in objects_in(blocks) if isinstance(block.get("text"), str))


def _tidy_logprobs(logprobs: dict[str, Any]) -> None:
    tokens, scores = logprobs.get("tokens"), logprobs.get("token_logprobs")
    if not logprobs.get("content") and isinstance(tokens, list) and isinstance(scores, list):
        # Together keeps the layout of the old Completions API.
        tops = logprobs.get("top_logprobs")
        tops = tops if isinstance(tops, list) else []
        logprobs["content"] = [
            {
                "token": token,
                "logprob": score,
                "top_logprobs": _alternatives(tops[at] if at < len(tops) else []),
            }
            for at, (token, score) in enumerate(zip(tokens, scores, strict=False))
        ]
    logprobs.setdefault("refusal", None)
    for token in objects_in(logprobs.setdefault("content", None)):
        for scored in (token, *objects_in(token.setdefault("top_logprobs", []))):
            if isinstance(utf8 := scored.setdefault("bytes", None), str):
                scored["bytes"] = list(from_base64(utf8, "logprobs"))


def _alternatives(top: Any) -> Any:
    return (
        [{"token": token, "logprob": score} for token, score in top.items()] if isinstance(top, dict) else top
    )
