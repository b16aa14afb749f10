"""A tool whose input is free text, for providers that know only functions: the text is its one argument."""

import msgspec
from msgspec import Raw

from dragoman.core.requests import Tool
from dragoman.dialects.common.wire import encode

_SCHEMA = Raw(
    b'{"type":"object","properties":{"input":{"type":"string","description":"The tool\'s whole input, as'
    b' plain text."}},"required":["input"],"additionalProperties":false}'
)


def freeform_tool(name: str, description: str | None, grammar: object, path: str) -> Tool:
    """No provider would enforce the grammar, so the model is shown it."""
    notes = [description] if description else []
    notes.append("Call it as a function, with the raw text that it expects in `input`.")
    if isinstance(grammar, dict) and grammar.get("definition"):
        notes.append(f"That text must match this {grammar.get('syntax')} grammar:\n{grammar['definition']}")
    return Tool(name, "\n\n".join(notes), _SCHEMA, path=path)


def is_freeform(tool: Tool) -> bool:
    return tool.parameters is _SCHEMA


def wrap_input(text: str) -> str:
    return encode({"input": text}).decode()


def unwrap_input(arguments: str) -> str:
    """Models sometimes misname the one argument, or write the text with no object around it."""
    try:
        value = msgspec.json.decode(arguments)
    except (msgspec.DecodeError, RecursionError):
        return arguments
    if isinstance(value, dict):
        value = value.get("input", next(iter(value.values()), "") if len(value) < 2 else None)
    return value if isinstance(value, str) else arguments
