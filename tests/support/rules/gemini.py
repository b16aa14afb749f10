"""What Google refuses in a generateContent request."""

import base64
import re

_SKIP = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
PLACEHOLDERS = {*_SKIP, *(base64.b64encode(each.encode()).decode() for each in _SKIP)}
_NAME = re.compile(r"[a-zA-Z_][\w.:-]{0,127}", re.ASCII)
_DATA = {"text", "inlineData", "fileData", "functionCall", "functionResponse"}
_DATA |= {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}


def broken_rule(body):
    tools = [body["tools"]] if isinstance(body.get("tools"), dict) else body.get("tools") or ()
    names = [each["name"] for tool in tools for each in tool.get("functionDeclarations", ())]
    if not all(map(_NAME.fullmatch, names)):
        return "Invalid function name"
    if len(set(names)) < len(names):
        return "Duplicate function declaration found"
    choice = body.get("toolConfig", {}).get("functionCallingConfig", {})
    if not set(choice.get("allowedFunctionNames", ())) <= set(names):
        return "allowed_function_names must be a subset of the function declarations"
    contents = body.get("contents")
    if not contents:
        return "contents is not specified"
    return next(filter(None, map(_broken_turn, contents)), None) or _unpaired(contents) or _unsigned(contents)


def _broken_turn(turn):
    if turn.get("role", "user") not in ("user", "model"):
        return "Please use a valid role: user, model"
    if not turn.get("parts"):
        return "contents.parts must not be empty"
    for part in turn["parts"]:
        if len(part.keys() & _DATA) > 1 or not part.keys() & {*_DATA, "thoughtSignature"}:
            return "required oneof field 'data' must have one initialized field"
        if not re.fullmatch(r"[\w+/-]*={0,2}", part.get("thoughtSignature", "")):
            return "Invalid value at 'thought_signature' (TYPE_BYTES), Base64 decoding failed"
        for kind, field in (("functionCall", "args"), ("functionResponse", "response")):
            if kind in part and not (part[kind].get("name") and isinstance(part[kind].get(field, {}), dict)):
                return f"{kind} needs a name, and its {field} must be an object"
    return None


def _of_kind(turn, kind):
    return [part[kind] for part in turn["parts"] if kind in part]


def _unpaired(contents):
    nothing = {"parts": []}
    for before, turn in zip([nothing, *contents], [*contents, nothing], strict=True):
        calls, results = _of_kind(before, "functionCall"), _of_kind(turn, "functionResponse")
        if any(each.get("role") == "model" and _of_kind(each, "functionResponse") for each in (before, turn)):
            continue  # A tool that Google ran itself.
        if len(calls) != len(results):
            return "The number of function response parts must equal that of the function call turn before it"
        if sorted(each["name"] for each in calls) != sorted(each["name"] for each in results):
            return "A function response must have the name of its call"
        if not {each["id"] for each in results if "id" in each} <= {each.get("id") for each in calls}:
            return "A function response must have the id of its call"
    if _of_kind(contents[0], "functionCall"):
        return "A function call turn must come immediately after a user turn or a function response turn"
    return None


def _unsigned(contents):
    """Gemini 3 checks the steps since the user last spoke."""
    for turn in reversed(contents):
        if turn.get("role") != "model" and not _of_kind(turn, "functionResponse"):
            break
        first = next((part for part in turn["parts"] if "functionCall" in part), None)
        if first and not first.get("thoughtSignature"):
            return "Function call is missing a thought_signature in functionCall parts"
    return None
