"""A Merge client's requests."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import Message, Opaque, Part, Prose, Text, Thinking, ToolCall, ToolResult
from dragoman.core.requests import Attribution, EmbedRequest, HostedTool, Reasoning, Request, Tool
from dragoman.dialects.common import openai_style
from dragoman.dialects.common.envelopes import unseal
from dragoman.dialects.common.media import linked, read_base64_or_url, read_string, read_url
from dragoman.dialects.common.wire import (
    MAX_NESTING,
    TOO_DEEP,
    as_prose,
    checked_object,
    decode,
    decode_content,
    gather,
    is_mostly_media,
    mark_essential,
    optional_object,
    readable,
    required_prose,
    to_json,
)
from dragoman.dialects.merge import wire
from dragoman.dialects.merge.wire import NAME

T = TypeVar("T")

_SPELLING = {
    "messages": "input",
    "max_output_tokens": "max_tokens",
    "output": "response_format",
    "reasoning": "thinking",
}
_ALIAS = "@alias/"
_EFFORT_SPELLING = {**_SPELLING, "reasoning": "reasoning"}
# Without these the answer would be to a different question, or could not be fetched later.
_CONSTRAINTS = ("previous_response_id", "fusion", "store")


def read_request(body: bytes, policy: str | None = None, session: str | None = None) -> Request:
    """`policy` and `session` are from headers, which the body overrules."""
    wanted = decode(body, wire.LargeResponseRequest if is_mostly_media(body) else wire.ResponseRequest)
    if not wanted.input:
        raise invalid("input", "there is nothing to answer")
    items: Sequence[wire.Item] = (
        [wire.DecodedItem(role="user", content=wanted.input)]
        if isinstance(wanted.input, str)
        else wanted.input
    )
    named = wanted.model if wanted.model != "default_routing" else None
    ranked = (
        _ranked(wanted.priority_order)
        if wanted.priority_order and (named or _ALIAS).startswith(_ALIAS)
        else ()
    )
    session = wanted.session_id or session
    request = Request(
        dialect=NAME,
        model=(named or wanted.routing_policy_id or policy or "default").removeprefix(_ALIAS),
        spelling=_EFFORT_SPELLING if wanted.reasoning else _SPELLING,
        messages=[_read_item(item, f"input[{at}]") for at, item in enumerate(items)],
        max_output_tokens=wanted.max_tokens,
        temperature=wanted.temperature,
        top_p=wanted.top_p,
        stop=openai_style.read_stop(wanted.stop),
        output=openai_style.read_response_format(wanted.response_format),
        modalities=tuple(wanted.modalities or ()),
        reasoning=_read_reasoning(wanted),
        service_tier=wanted.service_tier,
        stream=bool(wanted.stream),
        restartable=bool(wanted.stream),
        wants_report=bool(wanted.include_routing_metadata),
    )
    if wanted.tools or wanted.tool_choice:
        _read_tools(wanted, request)
    if (
        wanted.vendor
        or wanted.vendors
        or wanted.project_id
        or wanted.customer
        or wanted.tags
        or ranked
        or session
    ):
        vendors = (wanted.vendor,) if wanted.vendor else tuple(wanted.vendors or ())
        tags = tuple((tag.key, tag.value) for tag in wanted.tags or ())
        request.attribution = Attribution(vendors, wanted.project_id, wanted.customer, tags, ranked, session)
    if wanted.unknown or wanted.store or wanted.thinking or wanted.reasoning or wanted.vendors:
        holders = ((), wanted), (("thinking",), wanted.thinking), (("reasoning",), wanted.reasoning)
        # Of two settings for one thing, the one that is overruled is reported.
        overruled = {
            "thinking": wanted.thinking if wanted.reasoning and wanted.reasoning.effort else None,
            "vendors": wanted.vendors if wanted.vendor else None,
        }
        request.extras = gather(NAME, *holders, store=wanted.store or None, **overruled)
        mark_essential(request.extras, _CONSTRAINTS)
        if wanted.store or wanted.undeclared("previous_response_id"):
            request.conversational, request.native = True, wanted
    return request


def read_earlier(items: list[wire.Item]) -> list[Message]:
    return [_read_item(item, "previous_response_id") for item in items]


def _ranked(order: list[str | wire.Ranked]) -> tuple[str, ...]:
    entries = (wire.Ranked(model=each) if isinstance(each, str) else each for each in order)
    return tuple(each.model for each in sorted(entries, key=lambda each: each.priority))


def read_embed_request(body: bytes) -> EmbedRequest:
    wanted = decode(body, wire.EmbeddingRequest)
    request = openai_style.read_embed_request(wanted, NAME)
    if wanted.vendor or wanted.customer:
        request.attribution = Attribution((wanted.vendor,) if wanted.vendor else (), customer=wanted.customer)
    return request


def _read_reasoning(wanted: wire.ResponseRequest) -> Reasoning | None:
    if wanted.reasoning and wanted.reasoning.effort:
        return Reasoning(openai_style.read_effort(wanted.reasoning.effort, "reasoning.effort"))
    if wanted.thinking is None:
        return None
    if wanted.thinking.type == "disabled":
        return Reasoning("none")
    budget = wanted.thinking.budget_tokens
    return Reasoning(budget=-1 if budget is None else budget, show=budget != 0 or None)


def _read_tools(wanted: wire.ResponseRequest, request: Request) -> None:
    for at, tool in enumerate(wanted.tools or ()):
        path = f"tools[{at}]"
        if tool.type != "function":
            hosted = HostedTool("other", NAME, to_json(tool), path)
            hosted.kind = "web_search" if "web_search" in tool.type else "other"
            request.hosted_tools.append(hosted)
            continue
        function = tool.function or tool
        schema = optional_object(function.parameters, path + ".parameters")
        name = _required(function.name, path, "name")
        declared = Tool(name, function.description, schema, function.strict, path=path)
        if tool.unknown or function.unknown:
            declared.extras = gather(NAME, ((), tool), (("function",), tool.function))
        request.tools.append(declared)
    request.tool_choice = openai_style.read_tool_choice(wanted.tool_choice)
    openai_style.check_tool_choice(
        request.tool_choice, request.tools, bool(request.hosted_tools), "tool_choice"
    )


def _required(value: T | None, path: str, field: str) -> T:
    if value is None:
        raise malformed(f"{path}.{field}", "this field is required")
    return value


def _read_item(item: wire.Item, path: str) -> Message:
    if item.type == "tool_result":
        return Message("user", [_read_result(item, path)])
    content = _read_content(item, path)
    parts: list[Part] = content if isinstance(content, list) else [Text(content)]
    extras = gather(NAME, ((), item)) if item.unknown else None
    return Message(_required(item.role, path, "role"), parts, extras, path=path)


def _read_result(source: wire.Item | wire.Block, path: str) -> ToolResult:
    return ToolResult(
        _required(source.tool_use_id, path, "tool_use_id"),
        _read_content(source, path),
        is_error=bool(source.is_error),
        extras=gather(NAME, ((), source)) if source.unknown else None,
        path=path,
    )


def _read_content(source: wire.Item | wire.Block, path: str) -> Prose | list[Part]:
    content: Prose | list[wire.Block] | None = source.content
    if type(content) is Raw:
        content = as_prose(content) or decode_content(content, wire.Block, f"{path}.content")
    return _read_blocks(content, path) if isinstance(content, list) else _required(content, path, "content")


def _read_blocks(blocks: list[wire.Block], parent: str) -> list[Part]:
    parts: list[Part] = []
    for at, block in enumerate(blocks):
        path = f"{parent}.content[{at}]"
        if type(block.content) is list:
            _check_nesting(block.content, path)
        part = _read_block(block, path)
        if block.unknown or block.cache_control or block.annotations:
            notes = block.annotations or None
            part.extras = gather(NAME, ((), block), cache_control=block.cache_control, annotations=notes)
        if block.signature:
            envelope = unseal(block.signature, NAME, f"{path}.signature")
            if envelope.detached and parts:
                parts[-1].signature = envelope.signature
                continue
            part.signature = envelope.signature
        parts.append(part)
    return parts


def _check_nesting(blocks: list[wire.Block], path: str) -> None:
    """Blocks hold blocks, and each step down is two levels of JSON."""
    for _ in range(MAX_NESTING // 2):
        blocks = [inner for block in blocks if type(block.content) is list for inner in block.content]
        if not blocks:
            return
    raise malformed(path, TOO_DEEP)


def _read_block(block: wire.Block, path: str) -> Part:
    if block.type == "text":
        return Text(required_prose(block.text, path + ".text"), path=path)
    if block.type == "tool_use":
        arguments = checked_object(block.input, f"{path}.input")
        call_id, name = _required(block.id, path, "id"), _required(block.name, path, "name")
        return ToolCall(call_id, name, readable(arguments) if arguments else "{}", path=path)
    if block.type == "thinking":
        return Thinking(_required(block.thinking, path, "thinking"), path=path)
    if block.type == "tool_result":
        return _read_result(block, path)
    if block.type == "image_url":
        media = read_url(block.url, f"{path}.url", "image")
    elif block.type in ("image", "document", "audio", "video"):
        media_type, field = _required(block.media_type, path, "media_type"), f"{path}.data"
        if block.source_type == "url" and not (url := read_string(block.data, field)).startswith("data:"):
            media = linked(url, field, media_type)
        else:
            media = read_base64_or_url(block.data, field, media_type)
    else:
        return Opaque(NAME, block.type, to_json(block), path=path)
    media.path = path
    return media
