"""What OpenAI refuses in a Chat Completions request, and what DeepSeek adds while it thinks."""

import re

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ROLES = ("system", "developer", "user", "assistant", "tool")


def broken_rule(body):
    names = [tool["function"]["name"] for tool in body.get("tools") or () if "function" in tool]
    if not all(map(_NAME.fullmatch, names)):
        return "Invalid 'tools[].function.name': string does not match pattern"
    if not body.get("tools") and body.keys() & {"tools", "tool_choice", "parallel_tool_calls"}:
        return "'tool_choice' and 'parallel_tool_calls' are only allowed when 'tools' are specified"
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and "function" in choice and choice["function"]["name"] not in names:
        return "Invalid value for 'tool_choice': no such function"
    messages = body.get("messages")
    if not messages:
        return "Invalid 'messages': empty array"
    broken = next(filter(None, map(_broken_message, messages)), None) or _unpaired(messages)
    return broken or (_broken_thinking(body) if body.get("model", "").startswith("deepseek-v4") else None)


def _broken_message(message):
    role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
    if role not in _ROLES:
        return f"Invalid value for 'role': {role}"
    if content == [] or calls == []:
        return "Invalid 'messages[]': empty array"
    if content is None and not calls:
        return "Invalid value for 'content': expected a string, got null"
    if (
        role != "user"
        and isinstance(content, list)
        and any(each["type"] not in ("text", "refusal") for each in content)
    ):
        return "Media is only allowed for messages with role 'user'"
    for call in calls or ():
        if not 0 < len(call["id"]) <= 40:
            return "Invalid 'messages[].tool_calls[].id': expected 1 to 40 characters"
        function = call.get("function")
        if function and not (_NAME.fullmatch(function["name"]) and isinstance(function["arguments"], str)):
            return "Invalid 'messages[].tool_calls[].function'"
    return None


def _unpaired(messages):
    awaited = []
    for message in [*messages, {"role": "assistant"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in awaited:
                return "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'"
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return (
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each"
            )
        else:
            awaited = [call["id"] for call in message.get("tool_calls") or ()]
    return None


def _broken_thinking(body):
    if body.get("thinking") == {"type": "disabled"} or body.get("reasoning_effort") == "none":
        return None
    if body.get("tool_choice", "auto") not in ("auto", "none"):
        return "Thinking mode does not support this tool_choice"
    if any(each.get("tool_calls") and each.get("reasoning_content") is None for each in body["messages"]):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return None
