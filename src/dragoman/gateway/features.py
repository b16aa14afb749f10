"""What becomes of each feature on a model, found by translating a request that uses it."""

from typing import Any

from msgspec import Raw

from dragoman.catalog.catalog import Target
from dragoman.core.messages import Extras, Media, Message, Part, Text, ToolCall, ToolResult
from dragoman.core.requests import HostedTool, OutputFormat, Reasoning, Request, Tool, ToolChoice
from dragoman.gateway.preview import preview

_DIALECT = "probe"  # No provider's own, so nothing is passed on unread.
_SCHEMA = Raw(b'{"type":"object","properties":{"a":{"type":"string"}},"required":["a"]}')
_TOOLS = [Tool("first", parameters=_SCHEMA), Tool("second", parameters=_SCHEMA)]
_QUESTION = Message("user", [Text("A question")])
_PDF = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 99 99] /Contents 4 0 R>> endobj
4 0 obj <</Length 30>> stream
BT /F 9 Tf 9 9 Td (Text) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
"""
_IMAGE = Media("image/png", b"image", path="part")


def _sending(part: Part) -> dict[str, Any]:
    return {"messages": [Message("user", [part, Text("A question")])]}


def _hosted(kind: Any) -> dict[str, Any]:
    return {"hosted_tools": [HostedTool(kind, _DIALECT, {"type": kind}, "tool")]}


def _probes() -> dict[str, dict[str, Any]]:
    answer = Message("assistant", [Text("An answer")])
    call = Message("assistant", [ToolCall("call12345", "first", "{}", path="call")])
    result = Message("user", [ToolResult("call12345", [Text("Done"), _IMAGE], "first", path="part")])
    mark = Extras(_DIALECT, {("cache_control",): {"type": "ephemeral"}})
    return {
        "Image": _sending(_IMAGE),
        "Image by URL": _sending(Media("image/png", url="https://example.com/a.png", path="part")),
        "PDF": _sending(Media("application/pdf", _PDF, path="part")),
        "Text file": _sending(Media("text/plain", b"Text", path="part")),
        "Audio": _sending(Media("audio/wav", b"audio", path="part")),
        "Video": _sending(Media("video/mp4", b"video", path="part")),
        "Late system text": {"messages": [_QUESTION, answer, _QUESTION, Message("system", [Text("A rule")])]},
        "Prefill": {"messages": [_QUESTION, answer]},
        "Cache marks": _sending(Text("Context", extras=mark, path="part")),
        "Tools": {"tools": _TOOLS},
        "A named tool": {"tools": _TOOLS, "tool_choice": ToolChoice("required", ("first",))},
        "One call at a time": {"tools": _TOOLS, "parallel_tool_calls": False},
        "Image in a tool result": {"tools": _TOOLS, "messages": [_QUESTION, call, result]},
        "Web search": _hosted("web_search"),
        "Code execution": _hosted("code_execution"),
        "Page fetching": _hosted("url_context"),
        "Output schema": {"output": OutputFormat("json", _SCHEMA, enforced=True)},
        "Schema with tools": {"tools": _TOOLS, "output": OutputFormat("json", _SCHEMA, enforced=True)},
        "Reasoning effort": {"reasoning": Reasoning("high")},
        "Several candidates": {"candidates": 2},
        "Stop sequences": {"stop": ("END",)},
        "Logprobs": {"logprobs": 2},
        "`temperature`": {"temperature": 0.5},
        "`top_k`": {"top_k": 5},
        "`seed`": {"seed": 1},
    }


async def feature_table(targets: list[Target]) -> list[list[str]]:
    rows = []
    for feature, fields in _probes().items():
        request = Request(dialect=_DIALECT, model="", spelling={}, **{"messages": [_QUESTION], **fields})
        rows.append([feature, *[await _verdict(request, target) for target in targets]])
    counts = ("native" if "count_tokens" in target.profile.has else "emulated" for target in targets)
    return [*rows, ["Token counts", *counts]]


async def _verdict(request: Request, target: Target) -> str:
    found = await preview(request, target)
    if found.refusal:
        return "refused"
    # A stand-in signature on the probe's own call says nothing about the feature.
    emulated = [path for path in found.losses.emulated if not path.startswith("call.")]
    return "dropped" if found.losses.dropped else "emulated" if emulated else "native"
