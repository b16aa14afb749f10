"""An Anthropic client's Messages and count_tokens requests."""

import re

from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import Message, Part, Text, decoded
from dragoman.core.requests import OutputFormat, Reasoning, Request
from dragoman.dialects.anthropic import wire
from dragoman.dialects.anthropic.read_content import ContentReader
from dragoman.dialects.anthropic.read_tools import read_tool_choice, read_tools
from dragoman.dialects.anthropic.wire import BILLING_LINE, LIFTING_BETAS, NAME
from dragoman.dialects.common.claude import THINKING_OFF
from dragoman.dialects.common.openai_style import read_effort, read_stop
from dragoman.dialects.common.wire import decode, extend, gather, mark_essential, optional_object, to_json

Headers = tuple[tuple[str, str], ...]

_SPELLING = {
    "max_output_tokens": "max_tokens",
    "stop": "stop_sequences",
    "reasoning": "thinking",
    "output": "output_config.format",
    "user": "metadata.user_id",
    "parallel_tool_calls": "tool_choice.disable_parallel_tool_use",
    "count": "input_tokens",
}
# Without these the answer would be to a different question.
_CONSTRAINTS = ("container", "mcp_servers", "thread", "compaction")
_BILLING = "x-anthropic-billing-header:"
_LIFTING_BETA = re.compile(r"output-\d+k[\w-]*")


def read_request(body: bytes, headers: Headers = ()) -> Request:
    asked = decode(body, wire.MessagesRequest)
    if asked.max_tokens is None:
        raise malformed("max_tokens", "this field is required")
    return _convert(asked, headers, bool(asked.stream))


def read_count_request(body: bytes, headers: Headers = ()) -> Request:
    return _convert(decode(body, wire.MessagesRequest), headers, False)


def _convert(asked: wire.MessagesRequest, headers: Headers, stream: bool) -> Request:
    if not asked.messages:
        raise invalid("messages", "at least one message is required")
    content = ContentReader()
    request = Request(
        dialect=NAME,
        model=asked.model,
        spelling=_SPELLING,
        messages=[_read_message(message, at, content) for at, message in enumerate(asked.messages)],
        max_output_tokens=asked.max_tokens,
        temperature=asked.temperature,
        top_p=asked.top_p,
        top_k=asked.top_k,
        stream=stream,
        headers=headers,
    )
    nested = asked.metadata or asked.output_config or asked.tool_choice
    if asked.unknown or asked.cache_control or asked.context_management or nested:
        request.extras = gather(
            NAME,
            ((), asked),
            (("metadata",), asked.metadata),
            (("output_config",), asked.output_config),
            (("tool_choice",), asked.tool_choice),
            cache_control=asked.cache_control,
            context_management=asked.context_management,
        )
        mark_essential(request.extras, _CONSTRAINTS)
    if asked.max_tokens == 0:  # It only fills the cache. Elsewhere, one token is the least that can be asked.
        request.max_output_tokens = 1
        request.extras = extend(request.extras, NAME, ("max_tokens",), 0)
    if asked.system:
        _read_system(asked.system, content, request)
    if asked.tools:
        read_tools(asked.tools, request)
    if asked.tool_choice:
        read_tool_choice(asked.tool_choice, request)
    if asked.thinking or asked.output_config or asked.output_format:
        _read_thinking(asked, request)
        _read_output(asked, request)
    if asked.stop_sequences:
        request.stop = read_stop(asked.stop_sequences)
    if asked.metadata:
        request.user = asked.metadata.user_id
    if asked.service_tier:
        request.service_tier = asked.service_tier.removesuffix("_only")
    for name, value in headers:
        if not (value.isascii() and value.isprintable()):
            raise invalid(name, "this header holds a character that is not printable ASCII")
        if "output-" in value and (lifting := _LIFTING_BETA.findall(value)):
            request.extras = extend(request.extras, NAME, LIFTING_BETAS, lifting)
    return request


def _read_message(message: wire.Message, at: int, content: ContentReader) -> Message:
    if isinstance(message.content, str):
        turn = Message(message.role, [Text(message.content)])
    else:
        turn = Message(message.role, content.read(message.content, f"messages[{at}].content"), None, True)
    if message.unknown or message.output_config or message.role == "system":
        turn.path = f"messages[{at}]"
        turn.extras = gather(NAME, ((), message), output_config=message.output_config)
    return turn


def _read_system(system: str | list[wire.Block], content: ContentReader, request: Request) -> None:
    parts: list[Part] = [Text(system)] if isinstance(system, str) else content.read(system, "system")
    first = parts[0] if parts else None
    if type(first) is Text and _is_billing_line(first):
        line, _, first.text = decoded(first.text).partition("\n")
        request.extras = extend(request.extras, NAME, BILLING_LINE, line)
        if not first.text.strip():
            del parts[0]
    request.messages.insert(0, Message("system", parts, None, isinstance(system, list), "system"))


def _is_billing_line(part: Text) -> bool:
    text = part.text
    if isinstance(text, str):
        return text.startswith(_BILLING)
    return memoryview(text)[1 : len(_BILLING) + 1] == _BILLING.encode()


def _read_thinking(asked: wire.MessagesRequest, request: Request) -> None:
    thinking, stated = asked.thinking, asked.output_config.effort if asked.output_config else None
    effort = read_effort(stated, "output_config.effort")
    native = {"thinking": to_json(thinking), "effort": effort}
    if thinking is None:
        if effort:
            request.reasoning = Reasoning(effort, native=native)
            request.spelling = {**request.spelling, "reasoning": "output_config.effort"}
    elif thinking.type in THINKING_OFF:
        request.reasoning = Reasoning("none", native=native)
    elif thinking.type not in ("enabled", "adaptive"):
        request.reasoning = Reasoning(effort, native=native)
    elif thinking.type == "enabled" and thinking.budget_tokens is None:
        raise malformed("thinking.budget_tokens", "this field is required")
    else:
        budget = thinking.budget_tokens or (None if effort else -1)
        request.reasoning = Reasoning(effort, budget, thinking.display != "omitted", native)


def _read_output(asked: wire.MessagesRequest, request: Request) -> None:
    current = asked.output_config.format if asked.output_config else None
    if form := current or asked.output_format:
        if current is None:
            request.spelling = {**request.spelling, "output": "output_format"}
        path = f"{request.path('output')}.schema"
        if (schema := optional_object(form.schema, path)) is None:
            raise malformed(path, "this field is required")
        native = {"format" if current else "output_format": to_json(form)}
        request.output = OutputFormat("json", schema, enforced=True, native=native)
