"""Requests for Converse, ConverseStream and CountTokens."""

import re

from msgspec.structs import replace

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import OutputFormat, Request
from dragoman.dialects.bedrock.cache_points import CachePoints
from dragoman.dialects.bedrock.wire import model_path
from dragoman.dialects.bedrock.write_messages import MessageWriter
from dragoman.dialects.bedrock.write_tools import write_tools
from dragoman.dialects.common.claude import fit_thinking
from dragoman.dialects.common.claude_schemas import output_schema
from dragoman.dialects.common.options import drop_format_options
from dragoman.dialects.common.sides import Document, Outgoing

_OWN_FIELDS = "additionalModelRequestFields"
_COUNTED = ("messages", "system", "toolConfig")
_TIERS = {"standard": "default", "default": "default", "flex": "flex", "priority": "priority"}
# CountTokens takes a model, and not the inference profile that spreads it over regions.
_GEOGRAPHY = re.compile(r"^(arn:.+:inference-profile/)?(us|us-gov|eu|apac|jp|au|ca|in|global)\.(?=[\w-]+\.)")


def write_request(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    path = model_path(model, "converse-stream" if request.stream else "converse")
    return Outgoing(path, _document(request, profile, losses, generating=True))


def write_count(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    document = _document(replace(request, reasoning=None), profile, losses, generating=False)
    counted = {name: document[name] for name in _COUNTED if name in document}
    if request.output:
        losses.drop(request.path("output"))
    return Outgoing(model_path(_GEOGRAPHY.sub("", model), "count-tokens"), {"input": {"converse": counted}})


def _document(request: Request, profile: Profile, losses: Losses, generating: bool) -> Document:
    cache = CachePoints(profile, losses)
    writer = MessageWriter(request, profile, losses, cache)
    system, turns = writer.write()
    document: Document = {}
    own: Document = {}
    tools: list[Document] = []
    if (request.tools or request.hosted_tools or writer.called) and (
        config := write_tools(request, profile, losses, cache, writer.called.values(), turns, own)
    ):
        document["toolConfig"], tools = config, config["tools"]
    if request.output:
        _write_output(request.output, request, losses, system, document)
    if system:
        document["system"] = system
    document["messages"] = turns
    if request.extras:
        cache.note(turns[-1]["content"][-1], request.extras, "")
    cache.place(tools, system, turns, generating and profile.caches_unasked)
    if inference := _inference(request, profile, losses, own, turns[-1]["role"] == "assistant"):
        document["inferenceConfig"] = inference
    if request.service_tier in _TIERS:
        document["serviceTier"] = {"type": _TIERS[request.service_tier]}
    elif request.service_tier not in (None, "auto"):
        losses.drop(request.path("service_tier"))
    if own:
        document[_OWN_FIELDS] = own
    if request.stop and profile.claude:
        document["additionalModelResponseFieldPaths"] = ["/stop_sequence"]
    return document


def _inference(
    request: Request, profile: Profile, losses: Losses, own: Document, prefilled: bool
) -> Document:
    """What Converse has no field for goes into `own`, in the model's own form."""
    config: Document = {}
    if request.max_output_tokens:
        config["maxTokens"] = request.max_output_tokens
    if request.temperature is not None:
        config["temperature"] = request.temperature
    if request.top_p is not None:
        if request.temperature is not None and profile.temperature_excludes_top_p:
            losses.drop(request.path("top_p"))
        else:
            config["topP"] = request.top_p
    if request.stop:
        config["stopSequences"] = request.stop
    if request.top_k is not None:
        _put(own, profile.renames.get("top_k", "top_k"), request.top_k)
    if request.reasoning is None:
        return config
    if profile.reasoning_fields:
        effort = request.reasoning.as_effort()
        if effort == "none" and not profile.thinking_can_stop:
            losses.emulate(request.path("reasoning"))
        elif effort == "none" and "none" not in profile.efforts:
            return config  # It reasons only when asked to.
        if effort or request.reasoning.show or request.reasoning.budget:
            for path, value in profile.reasoning_fields.items():
                _put(own, path, value or profile.nearest_effort(effort or "medium"))
        return config
    thought = fit_thinking(request, profile, losses)
    if thought.on and prefilled:
        losses.drop(request.path("reasoning"))
        return config
    if thought.on:
        config["maxTokens"] = thought.max_tokens
    if thought.thinking and (thought.on or profile.claude):
        own["thinking"] = thought.thinking
    if thought.effort:
        own["output_config"] = {"effort": thought.effort}
    return config


def _put(document: Document, path: str, value: object) -> None:
    *parents, name = path.split(".")
    for parent in parents:
        document = document.setdefault(parent, {})
    document[name] = value


def _write_output(
    output: OutputFormat, request: Request, losses: Losses, system: list[Document], document: Document
) -> None:
    drop_format_options(output, losses)
    if isinstance(schema := output_schema(output, request.path("output"), losses), str):
        system.append({"text": schema})
        return
    definition = {"schema": bytes(schema).decode(), "name": output.name or "response"}
    if output.description:
        definition["description"] = output.description
    document["outputConfig"] = {
        "textFormat": {"type": "json_schema", "structure": {"jsonSchema": definition}}
    }
