"""The playground's call as a program for each SDK. Users' text appears only in string literals."""

import json
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dragoman.server.console import chats
from dragoman.server.console.chats import Chat, Json

_WIDTH = 80


class Sdk(Struct, frozen=True):
    imports: str
    client: str  # The start of its constructor's call, up to the key.
    call: str
    answer: str
    arguments: Callable[[Chat], Json]
    path: str = ""
    unnamed: tuple[str, ...] = ()  # Fields of the API that its Python method has no parameter for.


def _literal(value: Any, scalar: Callable[[Any], str], indent: str, step: str) -> str:
    """What Python and JavaScript spell alike, on one line if it fits."""
    inner = partial(_literal, scalar=scalar, indent=indent + step, step=step)
    if isinstance(value, dict):
        brackets, items = "{}", [f"{inner(name)}: {inner(each)}" for name, each in value.items()]
    elif isinstance(value, list):
        brackets, items = "[]", list(map(inner, value))
    else:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else scalar(value)
    text = ", ".join(items)
    if len(indent + text) > _WIDTH or "\n" in text:
        text = "".join(f"\n{indent}{step}{item}," for item in items) + f"\n{indent}"
    return brackets[0] + text + brackets[1]


def _python(sdk: Sdk, chat: Chat, origin: str) -> str:
    step, arguments = " " * 4, sdk.arguments(chat)
    if extra := {name: arguments.pop(name) for name in sdk.unnamed if name in arguments}:
        arguments["extra_body"] = extra
    lines = [f"{step}{name}={_literal(value, repr, step, step)},\n" for name, value in arguments.items()]
    client = sdk.client.replace("$URL", json.dumps(origin + sdk.path))
    return (
        f'import os\n{sdk.imports}\n\nclient = {client}, api_key=os.environ["DRAGOMAN_KEY"])\n'
        f"reply = client.{sdk.call}(\n{''.join(lines)})\nprint(reply.{sdk.answer})\n"
    )


def _javascript(sdk: Sdk, chat: Chat, origin: str) -> str:
    client = sdk.client.replace("$URL", json.dumps(origin + sdk.path))
    return (
        f"{sdk.imports};\n\nconst client = new {client}, apiKey: process.env.DRAGOMAN_KEY }});\n"
        f"const reply = await client.{sdk.call}({_literal(sdk.arguments(chat), json.dumps, '', '  ')});\n"
        f"console.log(reply.{sdk.answer});\n"
    )


def _curl(chat: Chat, origin: str) -> str:
    # No line of JSON is a bare word, so nothing in it can end the here-document.
    return (
        f"curl {shlex.quote(origin + '/v1/chat/completions')} \\\n"
        '  -H "Authorization: Bearer $DRAGOMAN_KEY" -H "Content-Type: application/json" \\\n'
        f"  --data-binary @- <<'JSON'\n{json.dumps(chats.openai_chat(chat), indent=2)}\nJSON\n"
    )


_CHAT = Sdk(
    "from openai import OpenAI",
    "OpenAI(base_url=$URL",
    "chat.completions.create",
    "choices[0].message",
    chats.openai_chat,
    "/v1",
)
_RESPONSES = replace(_CHAT, call="responses.create", answer="output", arguments=chats.openai_responses)
_MERGE = replace(
    _RESPONSES,
    imports="from merge_gateway import MergeGateway",
    client="MergeGateway(base_url=$URL",
    arguments=chats.merge,
    path="/merge/v1",
)
_ANTHROPIC = Sdk(
    "from anthropic import Anthropic",
    "Anthropic(base_url=$URL",
    "messages.create",
    "content",
    chats.anthropic,
    unnamed=("temperature",),
)
_GOOGLE = Sdk(
    "from google import genai",
    'genai.Client(http_options={"base_url": $URL}',
    "models.generate_content",
    "candidates[0].content",
    chats.gemini,
)
_OPENAI_JS = {"imports": 'import OpenAI from "openai"', "client": "OpenAI({ baseURL: $URL"}
_ANTHROPIC_JS = replace(
    _ANTHROPIC, imports='import Anthropic from "@anthropic-ai/sdk"', client="Anthropic({ baseURL: $URL"
)
_GOOGLE_JS = replace(
    _GOOGLE,
    imports='import { GoogleGenAI } from "@google/genai"',
    client="GoogleGenAI({ httpOptions: { baseUrl: $URL }",
    call="models.generateContent",
)

# Each is given the chat and the gateway's address.
SDKS: dict[str, Callable[[Chat, str], str]] = {
    "OpenAI Chat, Python": partial(_python, _CHAT),
    "OpenAI Chat, JavaScript": partial(_javascript, replace(_CHAT, **_OPENAI_JS)),
    "OpenAI Responses, Python": partial(_python, _RESPONSES),
    "OpenAI Responses, JavaScript": partial(_javascript, replace(_RESPONSES, **_OPENAI_JS)),
    "Anthropic, Python": partial(_python, _ANTHROPIC),
    "Anthropic, JavaScript": partial(_javascript, _ANTHROPIC_JS),
    "Google Gen AI, Python": partial(_python, _GOOGLE),
    "Google Gen AI, JavaScript": partial(_javascript, _GOOGLE_JS),
    "Merge Gateway, Python": partial(_python, _MERGE),
    "curl": _curl,
}
