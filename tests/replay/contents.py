"""What a request holds, read from plain JSON by code that shares nothing with the gateway."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field


@dataclass
class Contents:
    texts: list = field(default_factory=list)
    media: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    results: list = field(default_factory=list)
    tools: dict = field(default_factory=dict)


def camel(value):
    """Protocol names in camelCase; users' own data is left alone."""
    if isinstance(value, list):
        return [camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    named = {re.sub(r"_(.)", lambda found: found[1].upper(), key): item for key, item in value.items()}
    own = ("args", "response", "parameters", "parametersJsonSchema", "responseSchema", "responseJsonSchema")
    return {key: item if key in own else camel(item) for key, item in named.items() if item is not None}


def listed(value):
    return value if isinstance(value, list) else [value] if value else []


def _digest(data):
    data = data.partition("base64,")[2] if data.startswith("data:") else data
    if ":" in data:
        return data
    return hashlib.sha256(
        base64.urlsafe_b64decode(data.replace("+", "-").replace("/", "_") + "==")
    ).hexdigest()


def _parsed(value):
    """A result or arguments, whichever way it was wrapped."""
    if isinstance(value, dict) and list(value) == ["output"] and isinstance(value["output"], str):
        value = value["output"]
    if isinstance(value, dict) and list(value) == ["error"] and isinstance(value["error"], str):
        value = value["error"]  # How Gemini says that a tool failed.
    try:
        return (
            _parsed(json.loads(value)) if isinstance(value, str) and value.strip().startswith("{") else value
        )
    except ValueError:
        return value


def _property_names(schema):
    return sorted((schema or {}).get("properties") or {})


def of_gemini(body):
    body, contents = camel(body), Contents()

    def read(parts):
        for part in listed(parts):
            if part.get("text") and not part.get("thought"):
                contents.texts.append(part["text"])
            if (blob := part.get("inlineData")) and blob["mimeType"].startswith("text/"):
                contents.texts.append(base64.urlsafe_b64decode(blob["data"] + "==").decode())
            elif blob or "fileData" in part:
                contents.media.append(_digest(blob["data"] if blob else part["fileData"]["fileUri"]))
            if call := part.get("functionCall"):
                contents.calls.append((call["name"], call.get("args", {})))
            if result := part.get("functionResponse"):
                contents.results.append(_parsed(result.get("response")))
                read(result.get("parts"))

    for content in [*listed(body.get("systemInstruction")), *listed(body["contents"])]:
        read(content.get("parts"))
    for tool in listed(body.get("tools")):
        for function in tool.get("functionDeclarations", []):
            schema = function.get("parameters") or function.get("parametersJsonSchema")
            contents.tools[function["name"]] = _property_names(schema)
    return contents


def of_openai_chat(body):
    contents = Contents()
    for message in body["messages"]:
        content = message.get("content") or []
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        texts = [block["text"] for block in blocks if block["type"] == "text" and block["text"]]
        if message["role"] == "tool":
            contents.results.append(_parsed("\n".join(texts)))
        else:
            contents.texts += texts
        for block in blocks:
            if block["type"] not in ("text", "thinking"):
                value = block[block["type"]]
                data = (
                    value
                    if isinstance(value, str)
                    else value.get("url") or value.get("data") or value.get("file_data")
                )
                if data and data.startswith("data:text/"):
                    contents.texts.append(base64.b64decode(data.partition(",")[2]).decode())
                else:
                    contents.media.append(_digest(data or value["file_id"]))
        for call in message.get("tool_calls") or []:
            arguments = call["function"]["arguments"]
            contents.calls.append(
                (call["function"]["name"], _parsed(arguments if arguments not in ("", "null") else "{}"))
            )
    for tool in body.get("tools") or []:
        if function := tool.get("function"):
            contents.tools[function["name"]] = _property_names(function.get("parameters"))
    return contents


def of_anthropic(body):
    contents = Contents()

    def read(content):
        """Returns the texts."""
        texts = []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content or []:
            source = block.get("source") if block["type"] in ("image", "document") else {}
            if block["type"] == "text":
                texts.append(block["text"])
            elif block["type"] == "tool_use":
                contents.calls.append((block["name"], block["input"]))
            elif block["type"] == "tool_result":
                contents.results.append(_parsed("\n".join(read(block.get("content")))))
            elif block["type"] == "tool_reference":
                texts.append(f"The tool {block['tool_name']} is now available.")
            elif source.get("type") == "text":
                texts.append(source["data"])
            elif source:
                contents.media.append(source.get("file_id") or _digest(source.get("data") or source["url"]))
        return texts

    for content in [body.get("system"), *(message["content"] for message in body["messages"])]:
        contents.texts += read(content)
    for tool in body.get("tools") or []:
        if "input_schema" in tool:
            contents.tools[tool["name"]] = _property_names(tool["input_schema"])
        elif tool["type"].startswith("bash"):
            contents.tools[tool["name"]] = ["command", "restart"]
        elif tool["type"].startswith("text_editor"):
            editing = ["file_text", "insert_line", "insert_text", "new_str", "old_str"]
            contents.tools[tool["name"]] = ["command", *editing, "path", "view_range"]
    return contents


def of_openai_responses(body):
    contents = Contents()

    def read(content):
        """Returns the texts."""
        texts = []
        for block in [{"text": content}] if isinstance(content, str) else content or []:
            data = next(filter(None, map(block.get, ("image_url", "file_data", "file_url", "file_id"))), None)
            if data and data.startswith("data:text/"):
                texts.append(base64.b64decode(data.partition(",")[2]).decode())
            elif data:
                contents.media.append(_digest(data))
            elif block["text"]:
                texts.append(block["text"])
        return texts

    def flat(name, namespace):
        return name if namespace in (None, name) else f"{namespace}__{name}"

    def declare(tools, namespace=None):
        names = []
        for tool in tools or []:
            if tool["type"] == "namespace":
                names += declare(tool["tools"], tool["name"])
            elif tool["type"] in ("function", "custom") or tool.get("execution") == "client":
                names.append(flat(tool.get("name", tool["type"]), namespace))
                custom = tool["type"] == "custom"
                contents.tools[names[-1]] = ["input"] if custom else _property_names(tool.get("parameters"))
        return names

    declare(body.get("tools"))
    contents.texts += read(body.get("instructions"))
    items = body.get("input", [])
    for item in [{"content": items}] if isinstance(items, str) else items:
        kind = item.get("type", "message")
        found = declare(item["tools"]) if kind in ("additional_tools", "tool_search_output") else []
        if kind == "message":
            contents.texts += read(item["content"])
        elif kind in ("function_call", "custom_tool_call"):
            arguments = {"input": item["input"]} if "input" in item else _parsed(item["arguments"] or "{}")
            arguments = {} if arguments == "null" else arguments
            contents.calls.append((flat(item["name"], item.get("namespace")), arguments))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            contents.results.append(_parsed("\n".join(read(item["output"]))))
        elif kind == "tool_search_call" and item["execution"] == "client":
            contents.calls.append(("tool_search", item["arguments"]))
        elif kind == "tool_search_output" and item["execution"] == "client":
            listing = f"These tools can now be called: {', '.join(found)}"
            contents.results.append(listing if found else "No tools were found.")
    return contents


def of_bedrock(body):
    contents = Contents()

    def read(blocks):
        """Returns the texts."""
        texts = []
        for ((kind, value),) in (block.items() for block in blocks):
            if kind == "text":
                texts.append(value)
            elif kind == "toolUse":
                contents.calls.append((value["name"], value["input"]))
            elif kind == "toolResult":
                contents.results.append(_parsed("\n".join(read(value["content"]))))
            elif kind == "document" and value["format"] in ("txt", "csv", "md", "html"):
                texts.append(
                    value["source"].get("text") or base64.b64decode(value["source"]["bytes"]).decode()
                )
            elif "source" in value:
                contents.media.append(_digest(value["source"]["bytes"]))
        return texts

    for blocks in [body.get("system", []), *(message["content"] for message in body["messages"])]:
        contents.texts += read(blocks)
    for tool in body.get("toolConfig", {}).get("tools", []):
        # Converse wants the tools of the history declared, even those that the client no longer offers.
        if (spec := tool.get("toolSpec")) and not spec.get("description", "").startswith(
            "No longer available"
        ):
            contents.tools[spec["name"]] = _property_names(spec["inputSchema"]["json"])
    return contents


CONTENTS = {
    "bedrock": of_bedrock,
    "openai-responses": of_openai_responses,
    "anthropic": of_anthropic,
    "gemini": of_gemini,
    "openai-chat": of_openai_chat,
}
