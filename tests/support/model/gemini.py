"""Gemini 3: a step's first call is signed, or else the end of its answer."""

import json

from tests.support.model.script import (
    SOURCE,
    Call,
    Draw,
    Fetch,
    Item,
    Prompt,
    Run,
    Say,
    Search,
    Think,
    fresh,
    pieces,
    signature,
)
from tests.support.provider import stream, whole
from tests.support.rules.gemini import PLACEHOLDERS
from tests.support.samples import b64

PREFIX, HISTORY = ("systemInstruction", "tools"), "contents"
INVALID_STATE = "Corrupted thought signature."
USAGE = {"promptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 3, "totalTokenCount": 18}


def refusal(message):
    return whole({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}, 400)


def read(body):
    declared = [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    tools = {
        each["name"]: each.get("parametersJsonSchema") or each.get("parameters", {}) for each in declared
    }
    prompt = Prompt(body.get("systemInstruction"), tools)
    for turn in body["contents"]:
        prompt.add("assistant" if turn.get("role") == "model" else "user", _items(turn["parts"]))
    return prompt


def _items(parts):
    for part in parts:
        state = part.get("thoughtSignature")
        state = (state and state not in PLACEHOLDERS and state.replace("-", "+").replace("_", "/")) or None
        if call := part.get("functionCall"):
            yield Item("call", (call["name"], call.get("args", {})), state)
        elif result := part.get("functionResponse"):
            yield Item("result", json.dumps(result["response"], ensure_ascii=False), state)
        elif "text" in part:
            yield Item("thinking" if part.get("thought") else "text", part["text"], state)
        elif "inlineData" in part:
            yield Item("image", part["inlineData"]["data"], state)
        else:
            yield Item("hosted", {key: part[key] for key in part if key != "thoughtSignature"}, state)


def answer(steps, seen):
    streamed, parts, found = "streamGenerateContent" in seen.path, [], {}
    shown = seen.body.get("generationConfig", {}).get("thinkingConfig", {}).get("includeThoughts")
    for step in steps:
        match step:
            case Think(text, False) if shown:
                parts.append({"text": text, "thought": True})
            case Say(text, cited):
                parts += [{"text": each} for each in (pieces(text) if streamed else [text])]
                if cited:  # Offsets count from the start of the part, or of a stream's answer.
                    text = "".join(each.text for each in steps if isinstance(each, Say)) if streamed else text
                    found.setdefault("groundingMetadata", {}).update(
                        _supports(text, cited, 0 if streamed else len(parts) - 1)
                    )
            case Call(name, arguments):
                parts.append({"functionCall": {"name": name, "args": arguments}})
            case Search(query):
                found.setdefault("groundingMetadata", {})["webSearchQueries"] = [query]
            case Fetch(url):
                page = {"retrievedUrl": url, "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_SUCCESS"}
                found["urlContextMetadata"] = {"urlMetadata": [page]}
            case Run(code, output):
                parts.append({"executableCode": {"language": "PYTHON", "code": code}})
                parts.append({"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": output}})
            case Draw(png):
                parts.append({"inlineData": {"mimeType": "image/png", "data": b64(png)}})
    if streamed:
        parts.append({"text": ""})
    signed = next((part for part in parts if part.keys() & {"functionCall", "inlineData"}), parts[-1])
    signed["thoughtSignature"] = signature()
    identity = {"usageMetadata": USAGE, "modelVersion": "scripted", "responseId": fresh()}

    def chunk(parts, **ending):
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **ending}],
            **identity,
        }

    last = chunk(parts[-1:] if streamed else parts, finishReason="STOP", **found)
    return list(_items(parts)), stream(*(chunk([each]) for each in parts[:-1]), last) if streamed else whole(
        last
    )


def _supports(text, cited, part):
    start = text.encode().index(cited.encode())
    segment = {"partIndex": part, "startIndex": start, "endIndex": start + len(cited.encode()), "text": cited}
    return {
        "groundingChunks": [{"web": {"uri": SOURCE["url"], "title": SOURCE["title"]}}],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0]}],
    }
