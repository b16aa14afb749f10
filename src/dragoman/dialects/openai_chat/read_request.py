"""An OpenAI client's Chat Completions request."""

from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import (
    Message,
    Opaque,
    Part,
    Prose,
    Role,
    Signature,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from dragoman.core.requests import HostedTool, Reasoning, Request, Tool
from dragoman.dialects.common.envelopes import unseal
from dragoman.dialects.common.freeform import freeform_tool, wrap_input
from dragoman.dialects.common.openai_style import (
    check_tool_choice,
    read_effort,
    read_response_format,
    read_stop,
    read_tool_choice,
)
from dragoman.dialects.common.wire import (
    as_prose,
    checked,
    decode,
    decode_content,
    encode,
    gather,
    is_mostly_media,
    mark_essential,
    optional_object,
    to_json,
)
from dragoman.dialects.openai_chat import wire
from dragoman.dialects.openai_chat.blocks import read_block, read_slot
from dragoman.dialects.openai_chat.wire import NAME

_SPELLING = {
    "max_output_tokens": "max_completion_tokens",
    "candidates": "n",
    "output": "response_format",
    "reasoning": "reasoning_effort",
    "signature": "extra_content",
}
_OLDER_SPELLING = {**_SPELLING, "max_output_tokens": "max_tokens"}
_ROLES: dict[str, Role] = {
    "user": "user",
    "assistant": "assistant",
    "system": "system",
    "developer": "developer",
}
# Without these the answer would be to a different question.
_CONSTRAINTS = (
    "functions",
    "function_call",
    "audio",
    "grammar",
    "guided_json",
    "guided_regex",
    "guided_choice",
)


def read_request(body: bytes) -> Request:
    chat = decode(body, wire.LargeChatRequest if is_mostly_media(body) else wire.ChatRequest)
    request = Request(
        dialect=NAME,
        model=chat.model,
        spelling=_OLDER_SPELLING if chat.max_tokens and not chat.max_completion_tokens else _SPELLING,
        messages=[_read_message(message, at) for at, message in enumerate(chat.messages)],
        parallel_tool_calls=chat.parallel_tool_calls,
        max_output_tokens=chat.max_completion_tokens or chat.max_tokens,
        temperature=chat.temperature,
        top_p=chat.top_p,
        top_k=chat.top_k,
        seed=chat.seed,
        presence_penalty=chat.presence_penalty,
        frequency_penalty=chat.frequency_penalty,
        candidates=chat.n,
        service_tier=chat.service_tier,
        user=chat.user,
        stream=bool(chat.stream),
        wants_report=bool(chat.stream_options and chat.stream_options.include_usage),
    )
    if chat.tools or chat.tool_choice or chat.web_search_options:
        _read_tools(chat, request)
    if chat.response_format:
        request.output = read_response_format(chat.response_format)
    if chat.reasoning_effort:
        request.reasoning = Reasoning(read_effort(chat.reasoning_effort, "reasoning_effort"))
    if chat.modalities:
        request.modalities = tuple(chat.modalities)
    if chat.stop:
        request.stop = read_stop(chat.stop)
    if chat.logprobs or chat.top_logprobs:
        request.logprobs = chat.top_logprobs or (0 if chat.logprobs is True else chat.logprobs)
    hinted = chat.metadata or chat.prompt_cache_key or chat.safety_identifier or chat.verbosity
    if (
        chat.unknown
        or hinted
        or chat.store is not None
        or (chat.stream_options and chat.stream_options.unknown)
    ):
        request.extras = gather(
            NAME,
            ((), chat),
            (("stream_options",), chat.stream_options if chat.stream else None),
            store=chat.store,
            metadata=chat.metadata,
            prompt_cache_key=chat.prompt_cache_key,
            safety_identifier=chat.safety_identifier,
            verbosity=chat.verbosity,
        )
        mark_essential(request.extras, _CONSTRAINTS)
    return request


def _read_tools(chat: wire.ChatRequest, request: Request) -> None:
    for at, tool in enumerate(chat.tools or ()):
        function = tool.function
        if function:
            path = f"tools[{at}].function"
            schema = optional_object(function.parameters, path + ".parameters")
            declared = Tool(function.name, function.description, schema, function.strict, path=path)
            if tool.unknown or function.unknown:
                declared.extras = gather(NAME, ((), tool), (("function",), function))
            request.tools.append(declared)
        elif custom := tool.custom:
            grammar = (custom.format or {}).get("grammar")
            declared = freeform_tool(custom.name, custom.description, grammar, f"tools[{at}]")
            declared.native, declared.extras = to_json(tool), gather(NAME, ((), tool), (("custom",), custom))
            request.tools.append(declared)
            request.special_tools.append(declared.path)
        elif tool.type in ("function", "custom"):
            raise malformed(f"tools[{at}].{tool.type}", "this field is required")
        else:
            hosted = HostedTool("other", NAME, to_json(tool), f"tools[{at}]")
            hosted.kind = "web_search" if tool.type.endswith(("web_search", "browser_search")) else "other"
            request.hosted_tools.append(hosted)
    if options := optional_object(chat.web_search_options, "web_search_options"):
        body = {"web_search_options": options}
        request.hosted_tools.append(HostedTool("web_search", NAME, body, "web_search_options"))
    request.tool_choice = read_tool_choice(chat.tool_choice)
    check_tool_choice(request.tool_choice, request.tools, bool(request.hosted_tools), "tool_choice")


def _read_message(message: wire.Message, at: int) -> Message:
    role = _ROLES.get(message.role)
    content: Prose | list[wire.Block] | None = message.content
    if type(content) is Raw:
        content = as_prose(content) or decode_content(content, wire.Block, f"messages[{at}].content")
    parts: list[Part]
    if message.role == "tool":
        if message.tool_call_id is None:
            raise malformed(f"messages[{at}].tool_call_id", "this field is required")
        output = _read_blocks(content, at) if isinstance(content, list) else content or ""
        result = ToolResult(message.tool_call_id, output, message.name or "", path=f"messages[{at}]")
        if message.unknown:
            result.extras = gather(NAME, ((), message))
        return Message("user", [result])
    if role is None:
        if message.role != "function":
            raise invalid(f"messages[{at}].role", f"expected one of {', '.join(_ROLES)}, tool")
        return Message("user", [Opaque(NAME, "function message", to_json(message), path=f"messages[{at}]")])

    if isinstance(content, list):
        parts = _read_blocks(content, at)
    elif content is not None:
        parts = [Text(content)]
    elif role == "assistant":
        parts = []
    else:
        raise malformed(f"messages[{at}].content", "this field is required")
    turn = Message(role, parts, None, type(content) is list)
    if role == "assistant":
        _read_assistant(message, parts, at)
    elif message.tool_calls:
        raise invalid(f"messages[{at}].tool_calls", "only an assistant message can hold tool calls")
    elif message.images:
        raise invalid(f"messages[{at}].images", "send images as `image_url` blocks in `content`")
    elif role != "user":
        turn.path = f"messages[{at}]"
    if message.unknown or message.name or message.annotations or message.audio or message.function_call:
        turn.path = f"messages[{at}]"
        turn.extras = gather(
            NAME,
            ((), message),
            name=message.name,
            annotations=message.annotations or None,
            audio=message.audio,
            function_call=message.function_call,
        )
        mark_essential(turn.extras, _CONSTRAINTS)
    return turn


def _read_blocks(blocks: list[wire.Block], at: int) -> list[Part]:
    return [read_block(block, f"messages[{at}].content[{position}]") for position, block in enumerate(blocks)]


def _read_assistant(message: wire.Message, parts: list[Part], at: int) -> None:
    if message.refusal:
        parts.append(Text(message.refusal))
    if message.reasoning_details:
        path = f"messages[{at}].reasoning_details"
        details = Signature(NAME, checked(encode(message.reasoning_details), path).decode())
        parts.insert(0, Thinking("", signature=details, path=path))
    if message.reasoning_content is not None:
        parts.insert(0, Thinking(message.reasoning_content, path=f"messages[{at}].reasoning_content"))
    elif message.reasoning:
        parts.insert(0, Thinking(message.reasoning, path=f"messages[{at}].reasoning"))
    if message.images:
        parts += (_read_image(each, f"messages[{at}].images[{n}]") for n, each in enumerate(message.images))
    for position, call in enumerate(message.tool_calls or ()):
        part = _read_call(call, f"messages[{at}].tool_calls[{position}]")
        if call.extra_content and (slot := read_slot(call.extra_content)):
            envelope = unseal(slot, NAME, f"{part.path}.extra_content")
            part.signature = envelope.signature
            envelope.restore_thoughts(parts, f"{part.path}.extra_content")
        parts.append(part)
    if message.extra_content and (slot := read_slot(message.extra_content)):
        path = f"messages[{at}]"
        envelope = unseal(slot, NAME, f"{path}.extra_content")
        envelope.restore_thoughts(parts, f"{path}.extra_content")
        if envelope.signature:
            if not (texts := [part for part in parts if type(part) is Text]):
                parts += (texts := [Text("")])
            texts[-1].signature, texts[-1].path = envelope.signature, path


def _read_image(image: wire.Image, path: str) -> Part:
    part = read_block(image, path)
    if slot := read_slot(image.extra_content):
        part.signature = unseal(slot, NAME, f"{path}.extra_content").signature
    return part


def _read_call(call: wire.ToolCall, path: str) -> Part:
    function = call.function
    if function is None:
        if call.custom and call.id:
            return ToolCall(call.id, call.custom.name, wrap_input(call.custom.input), path=path, native=call)
        if call.type in (None, "function"):
            raise malformed(f"{path}.function", "this field is required")
        return Opaque(NAME, "tool call", to_json(call), path=path)
    if call.id is None:
        raise malformed(f"{path}.id", "this field is required")
    arguments = function.arguments
    if not isinstance(arguments, str):
        arguments = checked(encode(arguments or {}), f"{path}.function.arguments").decode()
    part = ToolCall(call.id, function.name, arguments, path=path)
    if call.unknown or function.unknown:
        part.extras = gather(NAME, ((), call), (("function",), function))
    return part
