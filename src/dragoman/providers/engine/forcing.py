"""Makes the engine call a tool.

Its chat endpoint ignores a named `tool_choice`, and under "required" lets the model write prose until it
runs out of tokens. So the prompt is rendered separately and completed under a schema that only a call fits.
"""

import secrets
import time
from typing import Any

import msgspec

from dragoman.core.errors import bad_upstream
from dragoman.providers.engine.protocol import Post

_CALL_TAG = "<tool_call>"
_SAMPLING_OPTIONS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "repeat_penalty"),
)
# In a schema these hold data, where "$ref" is only a key...
_DATA_KEYWORDS = {"const", "enum", "default", "examples"}
# ...and these hold schemas under names of the author's choice, which may be "default" or "enum".
_NAMING_KEYWORDS = {"properties", "patternProperties", "$defs", "definitions"}
_UNCONSTRAINED = (
    "The embedded model made no valid tool call. A tool's schema may have a pattern or reference "
    "that the engine cannot compile."
)


class _Call(msgspec.Struct):
    name: str
    arguments: msgspec.Raw  # Kept as the model wrote them.


async def forced_call(post: Post, chat: dict[str, Any]) -> dict[str, Any]:
    """Answer an OpenAI Chat request with one call to one of its tools, as a whole `chat.completion`."""
    request = {name: chat[name] for name in _SAMPLING_OPTIONS if chat.get(name) is not None}
    request["prompt"] = await _prompt(post, chat)
    functions = [tool["function"] for tool in chat["tools"]]
    request["grammar"] = _call_grammar(functions)
    for name in ("max_tokens", "max_completion_tokens"):
        if chat.get(name) is not None:
            request["n_predict"] = chat[name]
    alternatives = chat.get("top_logprobs") or 0
    if chat.get("logprobs"):
        request["n_probs"] = max(alternatives, 1)  # Zero would switch them off altogether.

    reply = await post("/completion", request)

    message = _message(reply, {function["name"] for function in functions})
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": chat.get("model") or reply["model"],
        "choices": [
            {
                "index": 0,
                "message": message,
                "logprobs": _logprobs(reply, alternatives) if chat.get("logprobs") else None,
                "finish_reason": "tool_calls" if "tool_calls" in message else "length",
            }
        ],
        "usage": {
            "prompt_tokens": reply["tokens_evaluated"],
            "completion_tokens": reply["tokens_predicted"],
            "total_tokens": reply["tokens_evaluated"] + reply["tokens_predicted"],
            "prompt_tokens_details": {"cached_tokens": reply["timings"]["cache_n"]},
        },
    }


async def _prompt(post: Post, chat: dict[str, Any]) -> str:
    conversation = {
        "messages": chat["messages"],
        "tools": chat["tools"],
        # The tools are still shown, but the engine builds no parser for them, which fails on `"$ref": "#"`.
        "tool_choice": "none",
        # The schema leaves no room to think, so the template must not open a thinking block.
        "chat_template_kwargs": {"enable_thinking": False},
    }
    prompt: str = (await post("/apply-template", conversation))["prompt"]
    # A model that was taught the tag writes better calls after it.
    return f"{prompt}{_CALL_TAG}\n" if _CALL_TAG in prompt else prompt


def _call_grammar(functions: list[dict[str, Any]]) -> str:
    """What the engine would make of a `json_schema`, but with a newline allowed after the JSON.

    Models close a call with one token, such as `"}}` and a newline. Where that token is forbidden they
    cannot close the last string either, and fill it with nonsense.
    """
    # Unless lenient, one keyword that cannot be enforced switches off the whole grammar, without an error.
    schema = {**_call_schema(functions), "x-guidance": {"lenient": True, "coerce_one_of": True}}
    return f'%llguidance {{}}\nstart: call "\\n"?\ncall: %json {msgspec.json.encode(schema).decode()}'


def _call_schema(functions: list[dict[str, Any]]) -> dict[str, Any]:
    definitions = {}
    calls = []
    for index, function in enumerate(functions):
        home = f"#/$defs/tool{index}"
        definitions[f"tool{index}"] = _rebased(_parameters(function), home)
        calls.append(
            {
                "type": "object",
                # Properties are generated in this order, and the model must pick a tool before filling it in.
                "properties": {"name": {"const": function["name"]}, "arguments": {"$ref": home}},
                "required": ["name", "arguments"],
                "additionalProperties": False,
            }
        )
    return {"anyOf": calls, "$defs": definitions}


def _parameters(function: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", **(function.get("parameters") or {"properties": {}})}
    # An id of its own would make references resolve against it, and not against the call's schema.
    schema.pop("$id", None)
    if schema.get("properties") == {}:  # How clients spell "takes nothing".
        schema.setdefault("additionalProperties", False)
    return schema


def _rebased(schema: Any, home: str) -> Any:
    """A copy of a schema whose local references still resolve once it is moved to `home`."""
    if isinstance(schema, list):
        return [_rebased(item, home) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = dict(schema)
    for keyword, value in schema.items():
        if keyword == "$ref" and isinstance(value, str) and value.startswith("#"):
            moved[keyword] = home + value[1:]
        elif keyword in _NAMING_KEYWORDS and isinstance(value, dict):
            moved[keyword] = {name: _rebased(item, home) for name, item in value.items()}
        elif keyword not in _DATA_KEYWORDS:
            moved[keyword] = _rebased(value, home)
    return moved


def _message(reply: dict[str, Any], names: set[str]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": None, "refusal": None}
    try:
        call = msgspec.json.decode(reply["content"], type=_Call)
    except msgspec.DecodeError as error:
        if reply["stop_type"] == "limit":
            return message  # Half a call is no call.
        raise bad_upstream(_UNCONSTRAINED) from error
    if call.name not in names:
        raise bad_upstream(_UNCONSTRAINED)
    function = {"name": call.name, "arguments": bytes(call.arguments).decode()}
    message["tool_calls"] = [
        {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
    ]
    return message


def _logprobs(reply: dict[str, Any], alternatives: int) -> dict[str, Any]:
    def entry(token: dict[str, Any]) -> dict[str, Any]:
        return {"token": token["token"], "logprob": token["logprob"], "bytes": token["bytes"]}

    content = [
        {**entry(token), "top_logprobs": [entry(other) for other in token["top_logprobs"][:alternatives]]}
        for token in reply.get("completion_probabilities", ())
    ]
    return {"content": content, "refusal": None}
