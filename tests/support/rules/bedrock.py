"""What Bedrock's Converse refuses, in its own words where they are known."""

import base64
import json
import re

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_DOCUMENT_NAME = re.compile(r"(?:[A-Za-z0-9()\[\]-]| (?! )){1,200}")


def broken_rule(body):
    return next(_broken_rules(body.get("input", {}).get("converse", body)), None)


def _of(kind, blocks):
    return [block[kind] for block in blocks if kind in block]


def _broken_rules(body):
    messages, system = body.get("messages", []), body.get("system", [])
    tools = body.get("toolConfig", {}).get("tools", [])
    blocks = [block for message in messages for block in message["content"]]
    inner = [block for result in _of("toolResult", blocks) for block in result["content"]]
    if not messages or any(each["role"] != ("user", "assistant")[at % 2] for at, each in enumerate(messages)):
        yield "A conversation must start with a user message, and alternate between user and assistant roles"
    if any(not text.strip() for text in _of("text", [*system, *blocks, *inner])):
        yield "The text field in the ContentBlock object is blank"
    if any(block.keys() - {"text", "cachePoint"} for block in system):
        yield "A system block holds only text"
    names = [document["name"] for document in _of("document", [*blocks, *inner])]
    if len(set(names)) < len(names) or not all(map(_DOCUMENT_NAME.fullmatch, names)):
        yield "Document names must be distinct, and hold only letters, digits, lone spaces and -()[]"
    yield from _turn_rules(messages)
    yield from _tool_rules(body, tools, blocks)
    yield from _thinking_rules(body, messages, blocks)
    yield from _cache_rules([tools, system, *(message["content"] for message in messages)])
    if not 0 <= body.get("inferenceConfig", {}).get("temperature", 0) <= 1:
        yield "temperature must be between 0 and 1"
    if not all(map(str.strip, body.get("inferenceConfig", {}).get("stopSequences", []))):
        yield "The stop sequence value is blank"
    if text_format := body.get("outputConfig", {}).get("textFormat"):
        yield from _schema_rules(json.loads(text_format["structure"]["jsonSchema"]["schema"]))


def _turn_rules(messages):
    awaited = []
    for message in messages:
        content = message["content"]
        kinds = [next(iter(block)) for block in content if "cachePoint" not in block]
        if not kinds:
            yield "The content field in the Message object is empty"
        misplaced = {
            "user": {"toolUse", "reasoningContent"},
            "assistant": {"image", "document", "video", "toolResult"},
        }
        if misplaced[message["role"]] & set(kinds):
            yield f"This content cannot be in a message of the {message['role']}"
        if "document" in kinds and "text" not in kinds:
            yield "A text block must be included when using documents"
        results = _of("toolResult", content)
        if sorted(result["toolUseId"] for result in results) != sorted(awaited):
            yield f"Expected toolResult blocks for exactly the following Ids: {awaited}"
        if set(kinds[: len(results)]) - {"toolResult"}:
            yield "toolResult blocks must come first"
        if any(result.get("status") == "error" and not result["content"] for result in results):
            yield "The content field cannot be empty when status value is error"
        awaited = [use["toolUseId"] for use in _of("toolUse", content)]
    if awaited:
        yield f"Expected toolResult blocks for the following Ids: {awaited}"
    if (
        messages
        and messages[-1]["role"] == "assistant"
        and messages[-1]["content"][-1].get("text", "")[-1:].isspace()
    ):
        yield "final assistant content cannot end with trailing whitespace"


def _tool_rules(body, tools, blocks):
    uses, specs = _of("toolUse", blocks), _of("toolSpec", tools)
    if (uses or "toolConfig" in body) and not tools:
        yield "The toolConfig field must be defined when using toolUse and toolResult content blocks"
    ids, names = [use["toolUseId"] for use in uses], [spec["name"] for spec in specs]
    if len(set(ids)) < len(ids) or len(set(names)) < len(names):
        yield "Tool names and toolUse ids must be unique"
    if not all(map(_NAME.fullmatch, [*ids, *names, *(use["name"] for use in uses)])):
        yield "Member must satisfy regular expression pattern: [a-zA-Z0-9_-]+"
    if not all(isinstance(use["input"], dict) for use in uses):
        yield "The format of the value at toolUse.input is invalid. Provide a json object"
    for spec in specs:
        schema = spec["inputSchema"]["json"]
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield "inputSchema.json.type must be object, with no oneOf, allOf, or anyOf at the top level"
        if spec.get("description") == "":
            yield "description must have length greater than or equal to 1"
        if spec.get("strict"):
            yield from _schema_rules(schema)
    chosen = body.get("toolConfig", {}).get("toolChoice", {}).get("tool")
    if chosen and chosen["name"] not in names:
        yield "The chosen tool is not among the tools"


def _schema_rules(node):
    if not isinstance(node, dict):
        return
    if node.get("type") == "object" and node.get("additionalProperties") is not False:
        yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
    if refused := node.keys() & {"minimum", "maximum", "exclusiveMinimum", "multipleOf", "maxItems", "oneOf"}:
        yield f"{sorted(refused)} is not supported"
    for child in (
        *node.get("properties", {}).values(),
        *node.get("$defs", {}).values(),
        *node.get("anyOf", []),
    ):
        yield from _schema_rules(child)
    yield from _schema_rules(node.get("items"))


def _thinking_rules(body, messages, blocks):
    for reasoning in _of("reasoningContent", blocks):
        if "redactedContent" in reasoning:
            base64.b64decode(reasoning["redactedContent"])
        elif not reasoning["reasoningText"].get("signature"):
            yield "thinking.signature: Field required"
    own, config = body.get("additionalModelRequestFields", {}), body.get("inferenceConfig", {})
    thinking = own.get("thinking", {})
    if thinking.get("type") in ("enabled", "adaptive") and (
        config.get("temperature", 1) != 1 or "top_k" in own
    ):
        yield "`temperature` may only be set to 1, and `top_k` must be unset, when thinking is enabled"
    if thinking.get("type") != "enabled":
        return
    if not 1024 <= thinking["budget_tokens"] < config.get("maxTokens", 4096):
        yield "`thinking.budget_tokens` must be at least 1024, and less than `max_tokens`"
    if body.get("toolConfig", {}).get("toolChoice", {}).keys() & {"any", "tool"}:
        yield "Thinking may not be enabled when tool_choice forces tool use"
    start = max(
        at
        for at, each in enumerate(messages)
        if each["role"] == "user" and not _of("toolResult", each["content"])
    )
    loop = [each for each in messages[start:] if each["role"] == "assistant"]
    if _of("toolResult", messages[-1]["content"]) and not any(
        "reasoningContent" in each["content"][0] for each in loop
    ):
        yield "Expected `thinking` or `redacted_thinking`, but found `tool_use`"


def _cache_rules(lists):
    lifetimes = [point.get("ttl", "5m") for blocks in lists for point in _of("cachePoint", blocks)]
    if len(lifetimes) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if lifetimes != sorted(lifetimes):
        yield "A ttl='1h' cache_control block must not come after a ttl='5m' one"
    for blocks in lists:
        for before, block in zip([{"cachePoint": 0}, *blocks], blocks, strict=False):
            if "cachePoint" in block and before.keys() & {"cachePoint", "reasoningContent"}:
                yield "There is nothing available to cache before this cache point"
