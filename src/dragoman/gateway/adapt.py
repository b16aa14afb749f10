"""Fitting a request to one model.

Content and constraints are emulated or refused. Hints are mapped to the nearest or dropped. Hosted tools
are dropped only if the request has other tools. Whatever changes is reported.
"""

from copy import copy
from hashlib import sha256

from msgspec import Raw, Struct
from msgspec.structs import replace

from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media, Message, Text, decoded
from dragoman.core.profiles import Feature, Profile
from dragoman.core.requests import HostedTool, OutputFormat, Reasoning, Request, Tool, ToolChoice
from dragoman.dialects.common.options import drop_tool_options
from dragoman.dialects.common.wire import decode_any, encode, readable
from dragoman.dialects.gemini.safety import without_settings
from dragoman.gateway.filters import AnswerFromCall, Filter, StopAt, Unwrap, without_alternatives
from dragoman.gateway.history import loop_lacks_thinking
from dragoman.gateway.patterns import with_plain_patterns
from dragoman.resources.copies import Copy

_HINTS: tuple[Feature, ...] = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "service_tier",
    "user",
)
WRAPPER = "value"


class Plan(Struct, gc=False):
    """The request as the provider gets it, and what is left for the gateway to do."""

    request: Request
    candidates: int = 1
    filters: list[Filter] = []
    media: list[Media] = []
    copies: list[Copy] = []  # What it refers to at the provider.
    cached_tokens: int = 0  # Of a prompt's opening that the provider holds.
    json_by_instruction: bool = False


def adapt(original: Request, profile: Profile, native: bool, losses: Losses) -> Plan:
    """`native` says that the provider speaks the client's dialect."""
    request = copy(original)
    plan = Plan(request, request.candidates or 1)
    for hint in _HINTS:
        if getattr(request, hint) is not None and not profile.allows(hint, native):
            setattr(request, hint, None)
            losses.drop(request.path(hint))
    if request.reasoning:
        _adapt_reasoning(request, profile, native, losses)
    if profile.sampling_needs_no_reasoning and profile.will_reason(request.reasoning):
        _drop_sampling(request, losses)
    if not native:
        _adapt_ranges(request, profile, losses)
        if request.safety and request.extras:
            request.extras = without_settings(request.extras, losses)
    if request.tools or request.hosted_tools:
        _adapt_tools(request, profile, native, losses)
    if request.special_tools and not (native and profile.allows("custom_tools", native)):
        request.wrap_tools = True
        for path in request.special_tools:
            losses.emulate(path)
    if request.output:
        _adapt_output(plan, request.output, profile, native, losses)
    for modality in request.modalities:
        feature: Feature = "image_output" if modality == "image" else "audio_output"
        if modality != "text" and not (modality in ("image", "audio") and profile.allows(feature, native)):
            raise unsupported(request.path("modalities"), f"{modality} output")
    if request.logprobs is not None:
        _adapt_logprobs(plan, profile, losses)
    if request.stop:
        _adapt_stop(plan, profile, losses)
    if request.candidates:
        needed: set[Feature] = {"candidates", "streamed_candidates"} if request.stream else {"candidates"}
        if not needed <= profile.has:
            request.candidates = None
            if plan.candidates > 1:
                losses.emulate(request.path("candidates"))
    return plan


def _adapt_reasoning(request: Request, profile: Profile, native: bool, losses: Losses) -> None:
    assert request.reasoning is not None
    effort = request.reasoning.as_effort()
    if not profile.allows("reasoning", native):
        if effort != "none":
            losses.drop(request.path("reasoning"))
        request.reasoning = None
        return
    # Asking to see Claude's thinking switches it on.
    shown = request.reasoning.show and profile.signed_thinking_rules and not native
    if effort == "none" or (effort is None and request.reasoning.budget is None and not shown):
        return
    forced = not native and request.tool_choice and request.tool_choice.mode == "required"
    adaptive = profile.thinking_control == "level"  # It may call a tool without having thought.
    if profile.signed_thinking_rules and (
        forced or (not adaptive and loop_lacks_thinking(request.messages, profile, native))
    ):
        losses.drop(request.path("reasoning"))
        request.reasoning = Reasoning("none")
    elif not native and profile.efforts == ("none",):  # It can only be told not to reason.
        losses.drop(request.path("reasoning"))
        request.reasoning = None
    elif effort is None and profile.reasons_unasked is False:  # "As much as it needs" would mean not at all.
        request.reasoning = replace(request.reasoning, effort="medium")


def _drop_sampling(request: Request, losses: Losses) -> None:
    for hint in ("temperature", "top_p", "top_k"):
        if getattr(request, hint) is not None:
            setattr(request, hint, None)
            losses.drop(request.path(hint))


def _adapt_ranges(request: Request, profile: Profile, losses: Losses) -> None:
    """The client's API allows values that this one refuses."""
    if request.temperature and request.temperature > profile.max_temperature:
        request.temperature = profile.max_temperature
        losses.emulate(request.path("temperature"))
    if request.max_output_tokens and request.max_output_tokens > (profile.max_output_tokens or 2**31):
        request.max_output_tokens = profile.max_output_tokens
        losses.emulate(request.path("max_output_tokens"))
    if request.user and len(request.user) > (limit := profile.max_user_length or len(request.user)):
        request.user = sha256(request.user.encode()).hexdigest()[:limit]
        losses.emulate(request.path("user"))


def _adapt_tools(request: Request, profile: Profile, native: bool, losses: Losses) -> None:
    if request.tools and "tools" not in profile.has:
        raise unsupported(request.path("tools"), "tools")
    if request.hosted_tools:
        _adapt_hosted_tools(request, profile, native, losses)
    if request.parallel_tool_calls is not None and "parallel_tool_calls" not in profile.has:
        if not request.parallel_tool_calls:
            losses.drop(request.path("parallel_tool_calls"))
        request.parallel_tool_calls = None
    choice = request.tool_choice
    if choice and choice.mode == "required" and "tool_choice" not in profile.has:
        raise unsupported(request.path("tool_choice"), "a forced tool call")
    if choice and choice.mode == "none" and "tool_choice_none" not in profile.has:
        request.tools, request.tool_choice = [], None
        losses.emulate(request.path("tool_choice"))
    if request.tool_choice and request.tool_choice.native and "named_tool_choice" not in profile.has:
        request.tool_choice = replace(request.tool_choice, native=None)


def _adapt_hosted_tools(request: Request, profile: Profile, native: bool, losses: Losses) -> None:
    served: list[HostedTool] = []
    missing: list[HostedTool] = []
    for tool in request.hosted_tools:
        able = native if tool.kind == "other" else profile.allows(tool.kind, native)
        able = able and (native or not request.tools or "hosted_with_tools" not in profile.lacks)
        if tool.kind == "image_output" and not native:
            # Elsewhere it is a kind of output, which models that call functions refuse to be asked for.
            if able and (tool.essential or not request.tools):
                request.modalities = ("text", "image")
                losses.emulate(tool.path)
                drop_tool_options(tool, losses)
                continue
            able = False
        (served if able else missing).append(tool)
    choice = request.tool_choice
    forced = bool(choice and choice.mode == "required" and not request.tools)
    for tool in missing:
        if tool.essential or forced or not (served or request.tools):
            raise unsupported(tool.path, "this tool")
        losses.drop(tool.path)
    request.hosted_tools = served


def _adapt_output(plan: Plan, output: OutputFormat, profile: Profile, native: bool, losses: Losses) -> None:
    request, path = plan.request, plan.request.path("output")
    free_of_tools = not request.tools or "schema_with_tools" in profile.has
    json_mode = "json_mode" in profile.has and free_of_tools
    if output.kind == "enum" and not native:
        plan.filters.append(Unwrap(None))
        losses.emulate(path)
    if output.schema is None:
        if not json_mode:
            request.output, plan.json_by_instruction = None, True
        if not json_mode or (profile.json_mode_needs_mention and not native and not _mentions_json(request)):
            _instruct(request, "Give your final answer as JSON, with nothing around it.", losses)
        return
    if "schema" not in profile.has and profile.schema_by_tool and _can_force_a_call(request, profile):
        _answer_by_tool(plan, output.schema)
        losses.emulate(path)
    elif "schema" not in profile.has or not free_of_tools:
        is_object = decode_any(output.schema).get("type") == "object"
        request.output = OutputFormat("json") if json_mode and is_object else None
        plan.json_by_instruction = request.output is None and output.kind != "enum"
        if output.kind == "enum" and native:
            plan.filters.append(Unwrap(None))
        schema = readable(bytes(output.schema))
        _instruct(
            request, f"Give your final answer as JSON alone, following this JSON Schema: {schema}", losses
        )
    elif "any_root_schema" not in profile.has and not native and (wrapped := _wrapped(output.schema)):
        request.output = replace(output, schema=wrapped)
        plan.filters.insert(0, Unwrap(WRAPPER))
        losses.emulate(path)
    elif profile.plain_patterns and (plain := with_plain_patterns(output.schema, path)):
        request.output = replace(output, schema=plain, native=None)


def _can_force_a_call(request: Request, profile: Profile) -> bool:
    thinks = request.reasoning and request.reasoning.as_budget() not in (None, 0)
    return {"tools", "tool_choice"} <= profile.has and not (
        request.hosted_tools or (thinks and profile.signed_thinking_rules)
    )


def _answer_by_tool(plan: Plan, schema: Raw) -> None:
    """The model must call a real tool, or a hidden one whose arguments are the answer."""
    request, choice, wrapped = plan.request, plan.request.tool_choice, _wrapped(schema)
    name = "final_answer"
    while any(tool.name == name for tool in request.tools):
        name += "_"
    purpose = "Gives your final answer. Call it once you need no other tool."
    request.output = None
    if choice and choice.mode == "required":
        return
    only = (
        (name,)
        if choice and choice.mode == "none"
        else (*choice.names, name)
        if choice and choice.names
        else ()
    )
    request.tools = [*request.tools, Tool(name, purpose, wrapped or schema)]
    request.tool_choice = ToolChoice("required", only if len(request.tools) > 1 else (name,))
    plan.filters[:0] = [AnswerFromCall(name), *([Unwrap(WRAPPER)] if wrapped else [])]


def _mentions_json(request: Request) -> bool:
    """Only the opening counts, so that the answer is the same on every later turn."""
    for message in request.messages:
        if any(type(part) is Text and "json" in decoded(part.text).lower() for part in message.parts):
            return True
        if message.role == "user":
            break
    return False


def _instruct(request: Request, instruction: str, losses: Losses) -> None:
    """Adds to the opening system text, where it stays in the same place on every turn."""
    messages = request.messages
    opening = next((at for at, message in enumerate(messages) if message.role in ("user", "assistant")), 0)
    if opening:
        last = messages[opening - 1]
        added = [*messages[: opening - 1], replace(last, parts=[*last.parts, Text(instruction)])]
    else:
        added = [Message("system", [Text(instruction)])]
    request.messages = added + messages[opening:]
    losses.emulate(request.path("output"))


def _wrapped(schema: Raw) -> Raw | None:
    """An object with one property, for providers that take only an object at the root."""
    root = decode_any(schema)
    if root.get("type") == "object":
        return None
    shared = {key: root.pop(key) for key in ("$defs", "definitions") if key in root}
    return Raw(encode({"type": "object", "properties": {WRAPPER: root}, "required": [WRAPPER], **shared}))


def _adapt_logprobs(plan: Plan, profile: Profile, losses: Losses) -> None:
    request = plan.request
    if "logprobs" not in profile.has:
        raise unsupported(request.path("logprobs"), "logprobs")
    if request.logprobs == 0 and profile.logprobs_need_alternatives:
        request.logprobs = 1
        plan.filters.append(without_alternatives)
    needed: set[Feature] = (
        {"streamed_logprobs", "streamed_tool_logprobs"} if request.tools else {"streamed_logprobs"}
    )
    if request.stream and not needed <= profile.has:
        request.stream = False  # The whole reply is then sent on as a stream.
        losses.emulate(request.path("logprobs"))


def _adapt_stop(plan: Plan, profile: Profile, losses: Losses) -> None:
    request = plan.request
    room = (profile.max_stop_sequences or len(request.stop)) if "stop" in profile.has else 0
    sent = tuple(stop for stop in request.stop if stop.strip() or not profile.refuses_blank_stop)[:room]
    if ours := tuple(stop for stop in request.stop if stop not in sent):
        plan.filters.append(StopAt(ours))
        losses.emulate(request.path("stop"))
    request.stop = sent
