"""An OpenAI client's Responses request."""

from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import Extras, Message, Text
from dragoman.core.requests import OutputFormat, Reasoning, Request
from dragoman.dialects.common.openai_style import read_effort
from dragoman.dialects.common.wire import (
    decode,
    extend,
    gather,
    is_mostly_media,
    mark_essential,
    optional_object,
    present,
    required_prose,
)
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.read_items import ItemReader
from dragoman.dialects.openai_responses.read_tools import Toolbox
from dragoman.dialects.openai_responses.wire import NAME

_SPELLING = {
    "messages": "input",
    "output": "text.format",
    "logprobs": "top_logprobs",
    "signature": "encrypted_content",
    "modalities": "tools",
    "count": "input_tokens",
}
# These need stored responses: the gateway's, or a provider's.
STATEFUL = ("previous_response_id", "conversation", "prompt", "background")
_CODEX_EFFORTS = ("ultra", "persistent")
LOGPROBS = "message.output_text.logprobs"
# What a translated reply includes whenever it has it.
_INCLUDED = {
    *(LOGPROBS, "reasoning.encrypted_content"),
    *("web_search_call.action.sources", "code_interpreter_call.outputs"),
}


def read_request(body: bytes) -> Request:
    return from_wire(decode(body, wire.LargeCreateRequest if is_mostly_media(body) else wire.CreateRequest))


def from_wire(create: wire.CreateRequest, earlier: int = 0) -> Request:
    """`earlier` counts the items of its input that are from stored turns."""
    origin = wire.Origin(create)
    request = Request(
        dialect=NAME,
        model=create.model,
        spelling=_SPELLING,
        messages=[],
        parallel_tool_calls=create.parallel_tool_calls,
        max_output_tokens=create.max_output_tokens,
        temperature=create.temperature,
        top_p=create.top_p,
        presence_penalty=create.presence_penalty,
        frequency_penalty=create.frequency_penalty,
        service_tier=create.service_tier,
        user=create.user,
        stream=bool(create.stream),
        extras=_read_extras(create),
        native=origin,
    )
    if present(create.instructions) and (instructions := required_prose(create.instructions, "instructions")):
        request.messages.append(Message("system", [Text(instructions)], path="instructions"))
    toolbox = Toolbox(request)
    if create.tools:
        toolbox.declare(create.tools, "tools")
    if isinstance(create.input, str):
        request.messages.append(Message("user", [Text(create.input)]))
    elif create.input:
        ItemReader(request.messages, toolbox, origin).read(create.input, earlier)
    elif not (request.messages or (request.extras and request.extras.essential)):
        raise malformed("input", "this field is required")
    if create.tool_choice:
        request.tool_choice = toolbox.choose(create.tool_choice)
    if create.text and create.text.format:
        request.output = _read_format(create.text.format)
    if reasoning := create.reasoning:
        effort = (
            "max" if reasoning.effort in _CODEX_EFFORTS else read_effort(reasoning.effort, "reasoning.effort")
        )
        show = (reasoning.summary or reasoning.generate_summary) not in (None, "none")
        if effort or show:
            request.reasoning = Reasoning(effort, show=show or None)
    if create.top_logprobs or (create.include and LOGPROBS in create.include):
        request.logprobs = create.top_logprobs or 0
    if create.store is not False or origin.references or (request.extras and request.extras.essential):
        request.conversational = True
    return request


def read_count_request(body: bytes) -> Request:
    request = read_request(body)
    request.stream = False
    return request


def _read_format(form: wire.Format) -> OutputFormat | None:
    if form.type == "text":
        return None
    if form.type not in ("json_object", "json_schema"):
        raise invalid("text.format.type", f"expected text, json_object or json_schema, not {form.type!r}")
    schema = optional_object(form.schema, "text.format.schema")
    if schema is None and form.type == "json_schema":
        raise malformed("text.format.schema", "this field is required")
    return OutputFormat("json", schema, form.name, form.description, form.strict)


def _read_extras(create: wire.CreateRequest) -> Extras | None:
    """A value that asks for what the gateway does anyway is not among them."""
    text, reasoning = create.text, create.reasoning
    extras = gather(
        NAME,
        ((), create),
        (("text",), text),
        (("text", "format"), text and text.format),
        (("reasoning",), reasoning),
        store=create.store or None,
        background=create.background or None,
        truncation=None if create.truncation == "disabled" else create.truncation,
        include=create.include if create.include and not _INCLUDED.issuperset(create.include) else None,
        max_tool_calls=create.max_tool_calls,
        metadata=create.metadata or None,
        prompt_cache_key=create.prompt_cache_key,
        safety_identifier=create.safety_identifier,
        client_metadata=create.client_metadata,
    )
    if text and text.verbosity:
        extras = extend(extras, NAME, ("text", "verbosity"), text.verbosity)
    if reasoning and reasoning.context:
        extras = extend(extras, NAME, ("reasoning", "context"), reasoning.context)
    mark_essential(extras, STATEFUL)
    return extras
