"""What Anthropic's Messages API refuses, beyond its schema."""

import json
import re

_UNENFORCED = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "oneOf", "not"}


def broken_rule(body):
    return next(_faults(body), None)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _joined(messages):
    """The API joins neighbouring turns of one role."""
    turns = []
    for message in messages:
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks_of(message["content"]))
        else:
            turns.append((message["role"], list(blocks_of(message["content"]))))
    return turns


def _faults(body):
    if not body["messages"] or any(not each["content"] for each in body["messages"]):
        yield "messages must have non-empty content"
    turns = _joined(body["messages"])
    blocks = [*blocks_of(body.get("system") or []), *(block for _, content in turns for block in content)]
    inner = [
        each
        for block in blocks
        if block["type"] == "tool_result" and isinstance(block.get("content"), list)
        for each in block["content"]
    ]
    for block in blocks + inner:
        if block["type"] == "text" and not block["text"].strip():
            yield "text content blocks must contain non-whitespace text"
        if block["type"] == "thinking" and (
            not block["signature"] or block["signature"].startswith("ZHJhZ29t")
        ):
            yield "Invalid `signature` in `thinking` block"
        if block["type"].endswith("thinking") and "cache_control" in block:
            yield "thinking blocks take no cache_control"
        if block.get("is_error") and not block.get("content"):
            yield "content cannot be empty if `is_error` is true"
    yield from _turn_faults(turns)
    yield from _tool_faults(body)
    yield from _thinking_faults(body, turns)
    marked = [*(body.get("tools") or []), *blocks, body]
    hours = [each["cache_control"].get("ttl") == "1h" for each in marked if each.get("cache_control")]
    if len(hours) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if hours != sorted(hours, reverse=True):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' one"
    if not all(stop.strip() for stop in body.get("stop_sequences", [])):
        yield "each stop sequence must contain non-whitespace"
    if not 0 <= body.get("temperature", 0) <= 1:
        yield "temperature: range: 0..1"


def _turn_faults(turns):
    awaited, seen = [], set()
    for at, (role, content) in enumerate(turns):
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in content[: len(results)]]
        if sorted(results) != sorted(awaited) or leading != results:
            yield f"messages.{at}: each tool_use needs one tool_result at the start of the next message"
        awaited = [block["id"] for block in content if block["type"] == "tool_use"]
        for call_id in awaited:
            if call_id in seen or not re.fullmatch(r"[a-zA-Z0-9_-]+", call_id):
                yield f"tool_use ids must be unique and match the pattern: {call_id}"
            seen.add(call_id)
        if role != "user" and any(block["type"] in ("image", "document") for block in content):
            yield "media is not permitted outside user turns"
        if role == "system" and (at == 0 or [each[0] for each in turns[at + 1 : at + 2]] == ["user"]):
            yield "a system message must follow a turn, and precede an assistant message or end the list"
    role, content = turns[-1]
    if awaited:
        yield "tool_use ids were found without tool_result blocks"
    if role == "assistant" and content[-1].get("text", "")[-1:].isspace():
        yield "final assistant content cannot end with trailing whitespace"


def _tool_faults(body):
    tools = body.get("tools") or []
    names = [tool["name"] for tool in tools if "name" in tool]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name) for name in names):
        yield "tool names must be unique and match the pattern"
    choice = body.get("tool_choice") or {}
    if choice.get("type") == "tool" and choice["name"] not in names:
        yield "tool_choice names no tool"
    if sum(bool(tool.get("strict")) for tool in tools) > 20:
        yield "Too many strict tools"
    for tool in tools:
        schema = tool.get("input_schema", {"type": "object"})
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield "input_schema must be an object, with no oneOf, allOf or anyOf at the top level"
        if tool.get("strict"):
            yield from _schema_faults(schema)
    if form := (body.get("output_config") or {}).get("format"):
        yield from _schema_faults(form["schema"])


def _schema_faults(node):
    if node.get("type") == "object" and node.get("additionalProperties") is not False:
        yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
    if refused := node.keys() & _UNENFORCED:
        yield f"properties {sorted(refused)} are not supported"
    for name, definition in node.get("$defs", {}).items():
        if f'"#/$defs/{name}"' in json.dumps(definition):
            yield "Circular reference detected in schema definitions"
    members = [
        *(node.get("properties") or {}).values(),
        *node.get("$defs", {}).values(),
        *node.get("anyOf", []),
    ]
    for member in [*members, *([node["items"]] if "items" in node else [])]:
        yield from _schema_faults(member)


def _thinking_faults(body, turns):
    thinking = body.get("thinking") or {}
    if thinking.get("type") in ("enabled", "adaptive") and (
        body.get("temperature", 1) != 1 or "top_k" in body
    ):
        yield "temperature and top_k may not be set when thinking is enabled"
    if thinking.get("type") != "enabled":
        return
    if not 1024 <= thinking["budget_tokens"] < body.get("max_tokens", 2**31):
        yield "thinking.budget_tokens must be at least 1024 and less than max_tokens"
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
        yield "Thinking may not be enabled when tool_choice forces tool use"
    asked = [
        at
        for at, (role, content) in enumerate(turns)
        if role == "user" and content[0]["type"] != "tool_result"
    ]
    answers = [content for role, content in turns[max(asked, default=0) :] if role == "assistant"]
    if answers and not answers[0][0]["type"].endswith("thinking"):
        yield "When thinking is enabled, a final assistant message must start with a thinking block"
