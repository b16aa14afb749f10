"""What OpenAI's Responses API refuses, in its own words where they were recorded."""

import re

_OUTPUT_TEXT = ("output_text", "refusal")


def broken_rule(body):
    if body.get("max_output_tokens", 16) < 16:
        return "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16"
    for tool in body.get("tools", []):
        if tool["type"] == "function" and not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]):
            return "Invalid 'tools[].name': string does not match pattern"
        if tool["type"] == "code_interpreter" and "container" not in tool:
            return "Missing required parameter: 'tools[].container'"
    items = body.get("input") or []
    if isinstance(items, str):
        return None
    if (
        body.get("text", {}).get("format", {}).get("type") == "json_object"
        and "json" not in str(items).lower()
    ):
        return "Response input messages must contain the word 'json' in some form"
    broken = (_of_item(item, items[at + 1 :], body) for at, item in enumerate(items))
    return next(filter(None, broken), None) or _of_pairs(items, body)


def _of_item(item, later, body):
    if not 0 < len(item.get("call_id") or "-") <= 64:
        return "Invalid 'input[].call_id': string too long"
    if item.get("type") == "reasoning":
        following = next((each for each in later if each.get("type") != "reasoning"), {"role": "user"})
        if following.get("role", "assistant") != "assistant" or following.get("type", "").endswith("_output"):
            return "Item of type 'reasoning' was provided without its required following item."
        if body.get("store") is False and not (item.get("encrypted_content") or item.get("content")):
            return "Item not found. Items are not persisted when `store` is set to false."
        if (item.get("encrypted_content") or "").startswith("ZHJhZ29tYW4x"):
            return "The encrypted content ZHJh... could not be verified."
    elif isinstance(item.get("content"), list):
        for block in item["content"]:
            if (block["type"] in _OUTPUT_TEXT) != (item.get("role") == "assistant"):
                return f"Invalid value: '{block['type']}' in a message from the {item.get('role')}"
            if "file_data" in block and "filename" not in block:
                return "Missing required parameter: 'input[].content[].filename'"
    return None


def _of_pairs(items, body):
    if body.get("previous_response_id") or body.get("conversation"):
        return None
    pending = []
    for item in items:
        if item.get("type") in ("function_call", "custom_tool_call"):
            pending.append(item["call_id"])
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            if item["call_id"] not in pending:
                return f"No tool call found for function call output with call_id {item['call_id']}."
            pending.remove(item["call_id"])
    return f"No tool output found for tool call {pending[0]}." if pending else None
