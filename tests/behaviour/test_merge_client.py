"""Merge's blocks, stream frames and routing metadata."""

import pytest

from tests.support.dialects import ask, gemini_reply, says
from tests.support.outcomes import frames
from tests.support.provider import whole
from tests.support.samples import PNG, b64, pdf


def message(role, *blocks):
    return {"type": "message", "role": role, "content": list(blocks)}


def test_every_block_goes_in(gateway, provider):
    document = b64(pdf("Hello"))
    conversation = [
        message(
            "user",
            {"type": "text", "text": "Look"},
            {"type": "image", "source_type": "base64", "media_type": "image/png", "data": b64(PNG)},
            {"type": "image_url", "url": f"data:image/png;base64,{b64(PNG)}"},
            {"type": "document", "source_type": "base64", "media_type": "application/pdf", "data": document},
        ),
        message("assistant", {"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": "Oslo"}}),
        {"type": "tool_result", "tool_use_id": "t1", "content": "Rain"},
    ]
    assert ask(gateway, "merge", "gemini/gemini-2.5-flash", input=conversation).dropped == []
    image = {"inlineData": {"mimeType": "image/png", "data": b64(PNG)}}
    assert [content["parts"] for content in provider.body["contents"]] == [
        [{"text": "Look"}, image, image, {"inlineData": {"mimeType": "application/pdf", "data": document}}],
        [{"functionCall": {"id": "t1", "name": "weather", "args": {"city": "Oslo"}}}],
        [{"functionResponse": {"id": "t1", "name": "weather", "response": {"output": "Rain"}}}],
    ]


@pytest.mark.parametrize("streamed", [False, True])
def test_every_block_comes_out(gateway, provider, streamed):
    parts = [
        {"text": "Hm", "thought": True},
        {"text": "Here"},
        {"inlineData": {"mimeType": "image/png", "data": b64(PNG)}},
        {"fileData": {"mimeType": "image/png", "fileUri": "https://example.com/a.png"}},
        {"inlineData": {"mimeType": "application/pdf", "data": b64(b"%PDF")}},
        {"functionCall": {"id": "t1", "name": "weather", "args": {}}},
    ]
    provider.answer(whole(gemini_reply(*parts)))
    output = frames(ask(gateway, "merge", "gemini/m", streamed).text)[-1]["output"][0]
    kinds = [block["type"] for block in output["content"]]
    assert kinds == ["thinking", "text", "image", "image_url", "document", "tool_use"]
    assert (output["content"][2]["data"], output["finish_reason"]) == (b64(PNG), "tool_use")


def test_routing_metadata_holds_the_cost_and_an_unknown_price_is_not_zero(gateway, provider):
    reply = ask(gateway, "merge", "sturdy", include_routing_metadata=True).json
    assert reply["routing"]["cost_usd"] == reply["usage"]["cost"] == 0.00003
    assert (reply["routing"]["model_requested"], reply["routing"]["model_used"]) == (
        "sturdy",
        "openai-chat/priced",
    )
    assert ask(gateway, "merge", "openai/gpt-4o").json["usage"]["cost"] == 0.000075
    assert ask(gateway, "merge", "openai-chat/m").json["usage"]["cost"] is None


def test_a_long_reply_does_not_cost_the_square_of_its_length(gateway, provider):
    provider.answer(says(*["word " * 20] * 5000))
    response = ask(gateway, "merge", "openai-chat/m", True)
    snapshots = [frame["output"][0]["content"][0]["text"] for frame in frames(response.text)]
    assert snapshots[-1] == "word " * 100_000
    assert all(snapshots[-1].startswith(snapshot) for snapshot in snapshots)
    assert len(response.text) < 12 * len(snapshots[-1])


def test_text_held_back_by_coalescing_is_sent_during_a_pause(gateway, provider):
    provider.answer(says("One", 0.01, "Two", 1.0, "Three"))
    shown = frames(ask(gateway, "merge", "openai-chat/m", True).text)
    assert "OneTwo" in [frame["output"][0]["content"][0]["text"] for frame in shown]


def test_vendors_can_be_listed_and_pinned(gateway, provider):
    assert "local" in [vendor["vendor"] for vendor in gateway.get("/merge/v1/vendors").json["data"]]
    assert ask(gateway, "merge", "both", vendor="gemini").json["model"] == "gemini/second"
    assert ask(gateway, "merge", "both", vendor="groq").status == 400
