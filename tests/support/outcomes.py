"""What a reply amounts to, read from plain JSON by code that shares nothing with the gateway."""

import json
import re
from dataclasses import dataclass, field


@dataclass
class Outcome:
    text: str = ""
    thinking: str = field(default="", compare=False)
    calls: list = field(default_factory=list)  # (name, arguments); text where they are not JSON
    finish: str | None = None
    usage: tuple | None = None  # prompt, completion, total, cached
    error: str | None = None


def frames(text):
    """The JSON objects of a whole reply, an SSE stream or a streamed array."""
    if text.lstrip()[:1] in ("{", "["):
        document = json.loads(text)
        return document if isinstance(document, list) else [document]
    found = []
    for block in re.split(r"\r?\n\r?\n", text):
        data = "".join(line[5:] for line in block.split("\n") if line.startswith("data:")).strip()
        if data and data != "[DONE]":
            found.append(json.loads(data))
        elif block.strip().startswith("{"):
            found.append(json.loads(block))
    return found


def _arguments(text):
    try:
        return json.loads(text.strip() or "{}")
    except ValueError:
        return text


def _message(error):
    return error.get("message", "") if isinstance(error, dict) else str(error)


def read_openai_chat(text, candidate=0):
    outcome, calls, streamed = Outcome(), {}, not text.lstrip().startswith("{")
    for frame in frames(text):
        if frame.get("error"):
            return Outcome(outcome.text, error=_message(frame["error"]))
        if usage := frame.get("usage") or (frame.get("x_groq") or {}).get("usage"):
            outcome.usage = _openai_usage(usage)
        for choice in frame.get("choices") or []:
            if choice.get("error"):
                return Outcome(outcome.text, error=_message(choice["error"]))
            if choice["index"] != candidate:
                continue
            output = (choice.get("delta") if streamed else choice.get("message")) or {}
            content = output.get("content")
            if isinstance(content, list):
                content = "".join(block.get("text", "") for block in content)
            elif isinstance(content, dict):
                content = json.dumps(content, separators=(",", ":"), ensure_ascii=False)
            outcome.text += (
                content or output.get("refusal") or (output.get("audio") or {}).get("transcript") or ""
            )
            outcome.thinking += output.get("reasoning_content") or output.get("reasoning") or ""
            for position, fragment in enumerate(output.get("tool_calls") or []):
                call = calls.setdefault(fragment["index"] if streamed else position, ["", ""])
                call[0] += fragment["function"].get("name") or ""
                call[1] += fragment["function"].get("arguments") or ""
            outcome.finish = choice.get("finish_reason") or outcome.finish
    outcome.calls = [(name, _arguments(arguments)) for name, arguments in calls.values()]
    return outcome


def _openai_usage(usage):
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("cached_tokens") or usage.get("num_cached_tokens") or 0
    return usage["prompt_tokens"], usage.get("completion_tokens") or 0, usage["total_tokens"], cached


_GEMINI_FINISH = {"STOP": "stop", "MAX_TOKENS": "length", "MALFORMED_FUNCTION_CALL": "malformed"}


def read_gemini(text, candidate=0):
    outcome = Outcome()
    for frame in frames(text):
        if "error" in frame:
            return Outcome(outcome.text, error=frame["error"]["message"])
        if (usage := frame.get("usageMetadata", {})).get("totalTokenCount"):
            counts = {name.removesuffix("TokenCount"): count for name, count in usage.items()}
            prompt = counts.get("prompt", 0) + counts.get("toolUsePrompt", 0)
            completion = counts.get("candidates", 0) + counts.get("thoughts", 0)
            outcome.usage = prompt, completion, counts["total"], counts.get("cachedContent", 0)
        if frame.get("promptFeedback", {}).get("blockReason"):
            outcome.finish = "content_filter"
        for position, each in enumerate(frame.get("candidates", [])):
            if each.get("index", position) != candidate:
                continue
            for part in each.get("content", {}).get("parts", []):
                if part.get("thought"):
                    outcome.thinking += part.get("text", "")
                else:
                    outcome.text += part.get("text", "")
                if "name" in (call := part.get("functionCall", {})):
                    outcome.calls.append((call["name"], call.get("args", {})))
                for piece in call.get("partialArgs", []):  # Vertex's recordings stream only flat arguments.
                    arguments, name = outcome.calls[-1][1], piece["jsonPath"].removeprefix("$.")
                    value = next(each for key, each in piece.items() if key.endswith("Value"))
                    arguments[name] = arguments.get(name, "") + value if isinstance(value, str) else value
            if "finishReason" in each:
                outcome.finish = _GEMINI_FINISH.get(each["finishReason"], "content_filter")
    if outcome.calls and outcome.finish == "stop":
        outcome.finish = "tool_calls"
    return outcome


def read_merge(text, candidate=0):
    *earlier, last = frames(text)
    if "error" in last:
        return Outcome(
            read_merge(json.dumps(earlier[-1])).text if earlier else "", error=last["error"]["message"]
        )
    message = last["output"][candidate]
    blocks, usage = message["content"], last.get("usage", {})
    names = ("input_tokens", "output_tokens", "total_tokens", "cache_read_input_tokens")
    return Outcome(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        "".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
        {"max_tokens": "length", "tool_use": "tool_calls"}.get(
            message["finish_reason"], message["finish_reason"]
        ),
        tuple(usage[name] for name in names) if usage.get("total_tokens") else None,
    )


_ANTHROPIC_FINISH = {
    **dict.fromkeys(["end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["max_tokens", "pause_turn"], "length"),
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


def read_anthropic(text, candidate=0):
    outcome, blocks, usage = Outcome(), [], {}
    for frame in frames(text):
        if "error" in frame:
            return Outcome(outcome.text, error=frame["error"]["message"])
        message, delta = frame.get("message", frame), frame.get("delta", {})
        opened = message.get("content") or ([frame["content_block"]] if "content_block" in frame else [])
        blocks += [{**block, "json": ""} for block in opened]
        for piece in [*opened, delta]:
            outcome.text += piece.get("text", "")
            outcome.thinking += piece.get("thinking", "")
        if "partial_json" in delta:
            blocks[frame["index"]]["json"] += delta["partial_json"]
        usage |= {name: count for name, count in message.get("usage", {}).items() if count is not None}
        if reason := message.get("stop_reason") or delta.get("stop_reason"):
            outcome.finish = _ANTHROPIC_FINISH.get(reason, reason)
    outcome.calls = [
        (block["name"], _arguments(block["json"]) if block["json"] else block["input"])
        for block in blocks
        if block["type"] == "tool_use"
    ]
    outcome.usage = _anthropic_usage(usage)
    return outcome


def _anthropic_usage(usage):
    # Compaction and advice are billed, and counted only among the iterations.
    apart = [each for each in usage.get("iterations") or [] if each["type"] != "message"]
    read, written = (
        sum(each.get(f"cache_{kind}_input_tokens") or 0 for each in [usage, *apart])
        for kind in ("read", "creation")
    )
    prompt, completion = usage.get("input_tokens", 0) + read + written, usage.get("output_tokens", 0)
    total = prompt + completion + sum(each["input_tokens"] + each["output_tokens"] for each in apart)
    return (prompt, completion, total, read) if total else None


def read_openai_responses(text, candidate=0):
    outcome, sent = Outcome(), frames(text)
    response = sent[-1].get("response", sent[-1]) if sent else {}
    for frame in sent:
        if frame.get("type") in ("response.output_text.delta", "response.refusal.delta"):
            outcome.text += frame["delta"]
        elif frame.get("type") == "response.reasoning_summary_text.delta":
            outcome.thinking += frame["delta"]
        elif frame.get("type") == "response.reasoning_summary_part.added" and frame["summary_index"]:
            outcome.thinking += "\n\n"
    if response.get("error"):
        return Outcome(outcome.text, error=_message(response["error"]))
    closed = [frame["item"] for frame in sent if frame.get("type") == "response.output_item.done"]
    items = response.get("output") or closed
    texts = {"message": [], "reasoning": []}
    for item in items:
        if item["type"] in texts:
            blocks = item.get("content") or item.get("summary") or []
            joint = "" if item.get("content") else "\n\n"
            texts[item["type"]].append(
                joint.join(each.get("text") or each.get("refusal") or "" for each in blocks)
            )
        elif item["type"] == "function_call":
            namespace = item.get("namespace", item["name"])
            name = item["name"] if namespace == item["name"] else f"{namespace}__{item['name']}"
            outcome.calls.append((name, _arguments(item["arguments"])))
        elif item["type"] == "custom_tool_call":
            outcome.calls.append((item["name"], {"input": item["input"]}))
        elif item["type"] == "tool_search_call" and item["execution"] == "client":
            outcome.calls.append(("tool_search", item["arguments"]))
    outcome.text, outcome.thinking = (
        outcome.text or "".join(texts["message"]),
        outcome.thinking or "".join(texts["reasoning"]),
    )
    reason = (response.get("incomplete_details") or {}).get(
        "reason", "tool_calls" if outcome.calls else "stop"
    )
    outcome.finish = "length" if reason == "max_output_tokens" else reason
    if response.get("status") in ("queued", "in_progress"):
        outcome.finish = response["status"]
    if (usage := response.get("usage")) and usage["total_tokens"]:
        cached = usage.get("input_tokens_details", {}).get("cached_tokens", 0)
        outcome.usage = usage["input_tokens"], usage["output_tokens"], usage["total_tokens"], cached
    return outcome


_BEDROCK_FINISH = {
    "end_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "guardrail_intervened": "content_filter",
}


def read_bedrock(text, candidate=0):
    """Of a whole reply; tests/support/bedrock.py makes one of a stream."""
    reply = json.loads(text)
    blocks, usage = reply["output"]["message"]["content"], reply["usage"]
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    read, written = (usage.get(f"cache{kind}InputTokens", 0) for kind in ("Read", "Write"))
    return Outcome(
        "".join(block.get("text", "") for block in blocks),
        "".join(
            block.get("reasoningContent", {}).get("reasoningText", {}).get("text", "") for block in blocks
        ),
        [(use["name"], use["input"]) for use in uses if use.get("type") != "server_tool_use"],
        _BEDROCK_FINISH[reply["stopReason"]],
        (usage["inputTokens"] + read + written, usage["outputTokens"], usage["totalTokens"], read),
    )


READERS = {
    "bedrock": read_bedrock,
    "openai-responses": read_openai_responses,
    "anthropic": read_anthropic,
    "openai-chat": read_openai_chat,
    "gemini": read_gemini,
    "merge": read_merge,
}
