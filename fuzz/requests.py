"""Requests in each client dialect that use most of what it has."""

from typing import Any

from dragoman.core.messages import Signature
from dragoman.dialects.common.envelopes import Envelope
from tests.support import samples
from tests.support.media import ENCODED

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {
            "type": "string",
            "enum": ["Oslo"],
            "description": "A city",
            "format": "date",
            "nullable": True,
        },
        "days": {"type": "array", "items": {"$ref": "#/$defs/day"}, "minItems": 1},
        "unit": {"anyOf": [{"const": "C"}, {"type": ["integer", "null"], "minimum": 0}]},
    },
    "required": ["city"],
    "additionalProperties": False,
    "$defs": {"day": {"allOf": [{"type": "object", "properties": {"next": {"$ref": "#"}}}]}},
}
_SEALED = Envelope(Signature("gemini", "c2ln"), [("Hm", Signature("anthropic", "c2ln"))]).seal()
_PICTURE = f"data:image/png;base64,{ENCODED}"
TOOL = {"name": "weather", "description": "The weather", "parameters": SCHEMA}
_FORMAT = {"name": "answer", "schema": SCHEMA, "strict": True}
_BLOCKS = [
    {"type": "thinking", "thinking": "Hm", "signature": _SEALED},
    {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}},
]
_RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "Rain"}
RICH: dict[str, list[dict[str, Any]]] = {
    "openai-chat": [
        {
            "messages": [
                {"role": "system", "content": "Be brief"},
                {
                    "role": "user",
                    "content": [
                        {"type": "text", "text": "Hi"},
                        {"type": "image_url", "image_url": {"url": _PICTURE}},
                        {
                            "type": "file",
                            "file": {"filename": "a.txt", "file_data": "data:text/plain;base64,SGk="},
                        },
                    ],
                },
            ]
        },
        {
            "messages": [
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "tool_calls": [samples.chat_call()]},
                {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
            ]
        },
        {"tools": [{"type": "function", "function": TOOL}], "tool_choice": "required"},
        {"response_format": {"type": "json_schema", "json_schema": _FORMAT}},
        {"max_tokens": 9, "temperature": 1, "stop": ["a"], "n": 2, "seed": 1, "reasoning_effort": "low"},
    ],
    "anthropic": [
        {
            "system": [{"type": "text", "text": "Be brief", "cache_control": {"type": "ephemeral"}}],
            "messages": [
                {
                    "role": "user",
                    "content": [
                        {
                            "type": "image",
                            "source": {"type": "base64", "media_type": "image/png", "data": ENCODED},
                        },
                        {
                            "type": "document",
                            "source": {"type": "text", "media_type": "text/plain", "data": "Hi"},
                        },
                    ],
                },
                {"role": "assistant", "content": _BLOCKS},
                {"role": "user", "content": [_RESULT]},
            ],
        },
        {
            "tools": [
                {"name": "weather", "input_schema": SCHEMA},
                {"type": "web_search_20250305", "name": "web_search"},
            ]
        },
        {
            "thinking": {"type": "enabled", "budget_tokens": 1024},
            "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        },
    ],
    "gemini": [
        {
            "contents": [
                {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": ENCODED}}]},
                {
                    "role": "model",
                    "parts": [
                        {"functionCall": {"name": "weather", "args": {"a": 1}}, "thoughtSignature": _SEALED}
                    ],
                },
                {
                    "role": "user",
                    "parts": [{"functionResponse": {"name": "weather", "response": {"output": "Rain"}}}],
                },
            ]
        },
        {"tools": [{"functionDeclarations": [TOOL]}, {"googleSearch": {}}]},
        {
            "generationConfig": {
                "responseMimeType": "application/json",
                "responseSchema": SCHEMA,
                "maxOutputTokens": 9,
                "thinkingConfig": {"thinkingBudget": 9},
            },
            "safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}],
        },
    ],
    "openai-responses": [
        {
            "input": [
                {"role": "user", "content": [{"type": "input_image", "image_url": _PICTURE}]},
                {
                    "type": "reasoning",
                    "summary": [{"type": "summary_text", "text": "Hm"}],
                    "encrypted_content": _SEALED,
                },
                {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
            ]
        },
        {
            "tools": [
                {"type": "function", **TOOL},
                {"type": "web_search"},
                {"type": "custom", "name": "patch"},
            ]
        },
        {"text": {"format": {"type": "json_schema", **_FORMAT}}, "reasoning": {"effort": "low"}},
    ],
    "merge": [
        {
            "input": [
                {"type": "message", "role": "user", "content": [{"type": "image_url", "url": _PICTURE}]},
                {"type": "message", "role": "assistant", "content": _BLOCKS},
                _RESULT,
            ]
        },
        {"tools": [{"type": "function", **TOOL}], "tags": [{"key": "a", "value": "b"}], "max_tokens": 9},
        {"response_format": {"type": "json_schema", "json_schema": _FORMAT}},
    ],
    "interactions": [
        {
            "input": [
                {
                    "type": "user_input",
                    "content": [{"type": "image", "mime_type": "image/png", "data": ENCODED}],
                },
                {"type": "thought", "signature": _SEALED, "summary": [{"type": "text", "text": "Hm"}]},
                {"type": "function_call", "id": "c1", "name": "weather", "arguments": {"a": 1}},
                {"type": "function_result", "call_id": "c1", "name": "weather", "result": "Rain"},
            ]
        },
        {
            "tools": [{"type": "function", **TOOL}, {"type": "google_search"}],
            "system_instruction": "Be brief",
        },
        {
            "generation_config": {"max_output_tokens": 9, "thinking_level": "low"},
            "response_format": {"type": "text", "mime_type": "application/json", "schema": SCHEMA},
        },
    ],
}
