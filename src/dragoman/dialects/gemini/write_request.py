"""Requests for a Gemini provider."""

from typing import Any
from urllib.parse import quote

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import OutputFormat, Reasoning, Request, Tool, ToolChoice
from dragoman.dialects.common.names import tool_alias
from dragoman.dialects.common.options import drop_format_options, drop_tool_options
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.dialects.gemini.counterparts import carry
from dragoman.dialects.gemini.schemas import for_gemini
from dragoman.dialects.gemini.wire import NAME
from dragoman.dialects.gemini.write_contents import ContentWriter

_OPTIONS = {
    "max_output_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "candidates": "candidateCount",
}
_HOSTED = {"web_search": "googleSearch", "code_execution": "codeExecution", "url_context": "urlContext"}
_TIERS = {"standard": "standard", "default": "standard", "flex": "flex", "priority": "priority"}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}


def model_path(model: str, method: str) -> str:
    # The name is one path segment, so nothing in it can reach another endpoint.
    return f"/v1beta/models/{quote(model.removeprefix('models/'), safe='')}:{method}"


def write_request(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    method = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
    return Outgoing(model_path(model, method), _document(request, profile, losses))


def write_count(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    document = _document(request, profile, losses)
    if len(document) > 1:  # Only this form counts system text and tools.
        document = {"generateContentRequest": {"model": f"models/{model}", **document}}
    return Outgoing(model_path(model, "countTokens"), document)


def _document(request: Request, profile: Profile, losses: Losses) -> Document:
    system, contents = ContentWriter(request, profile, losses).write()
    if not contents:
        raise invalid(request.path("messages"), "there is no user or assistant content to answer")
    document: Document = {"systemInstruction": system} if system else {}
    if tools := _tools(request, profile, losses):
        document["tools"] = tools
    if request.tool_choice and (request.tools or request.dialect == NAME):
        document["toolConfig"] = {"functionCallingConfig": _calling(request.tool_choice, profile)}
    if request.tools and request.hosted_tools and request.dialect != NAME:
        # Without it, Google refuses its own tools beside functions.
        document.setdefault("toolConfig", {})["includeServerSideToolInvocations"] = True
    document["contents"] = contents
    if config := _config(request, profile, losses):
        document["generationConfig"] = config
    if request.service_tier in _TIERS:
        document["serviceTier"] = _TIERS[request.service_tier]
    elif request.service_tier not in (None, "auto"):
        losses.drop(request.path("service_tier"))
    if request.extras:
        carry(request.extras, document, losses)
    return document


def _tools(request: Request, profile: Profile, losses: Losses) -> list[Document]:
    tools: list[Document] = []
    if request.tools:
        native = request.dialect == NAME
        declarations = [_declaration(tool, native, profile, losses) for tool in request.tools]
        tools.append({"functionDeclarations": declarations})
    for hosted in request.hosted_tools:
        if hosted.dialect == NAME:
            tools.append(hosted.body)
        else:
            tools.append({_HOSTED[hosted.kind]: {}})
            drop_tool_options(hosted, losses)
    return tools


def _declaration(tool: Tool, native: bool, profile: Profile, losses: Losses) -> Document:
    declaration: Document = {"name": tool_alias(tool.name, profile)}
    if tool.description is not None:
        declaration["description"] = tool.description
    if native and tool.native_schema:
        declaration.update(tool.native_schema)
    elif tool.parameters is not None:
        declaration["parametersJsonSchema"] = for_gemini(tool.parameters)
    if tool.strict:
        losses.drop(f"{tool.path}.strict")
    if tool.extras:
        losses.carry(tool.extras, NAME, declaration, tool.path)
    return declaration


def _calling(choice: ToolChoice, profile: Profile) -> Document:
    # Gemini takes a list of names only where it checks the call.
    validated = choice.validated or (choice.mode == "auto" and choice.names)
    calling: Document = {"mode": "VALIDATED" if validated else _MODES[choice.mode]}
    if choice.names:
        calling["allowedFunctionNames"] = [tool_alias(name, profile) for name in choice.names]
    return calling


def _config(request: Request, profile: Profile, losses: Losses) -> Document:
    config = {key: value for name, key in _OPTIONS.items() if (value := getattr(request, name)) is not None}
    if request.seed is not None and not -(2**31) <= request.seed < 2**31:
        config["seed"] = request.seed % 2**31
        losses.emulate(request.path("seed"))
    if request.stop:
        config["stopSequences"] = request.stop
    if request.logprobs is not None:
        config["responseLogprobs"] = True
        if request.logprobs:
            config["logprobs"] = request.logprobs
    if request.modalities:
        config["responseModalities"] = [modality.upper() for modality in request.modalities]
    if request.output:
        config.update(_output(request.output, request, losses))
    if request.reasoning and (thinking := _thinking(request.reasoning, request, profile, losses)):
        config["thinkingConfig"] = thinking
    return config


def _output(output: OutputFormat, request: Request, losses: Losses) -> Document:
    if output.native and request.dialect == NAME:
        return output.native
    drop_format_options(output, losses)
    config: Document = {"responseMimeType": "application/json"}
    if output.schema is not None:
        config["responseJsonSchema"] = for_gemini(output.schema)
    if output.description:
        losses.drop(f"{request.path('output')}.json_schema.description")
    return config


def _thinking(reasoning: Reasoning, request: Request, profile: Profile, losses: Losses) -> Document:
    config: dict[str, Any] = {}
    effort, budget = reasoning.effort, reasoning.budget
    native = request.dialect == NAME
    off = effort == "none" or budget == 0
    if reasoning.show is not None or not (native or off):
        # Vertex refuses to show thoughts that are switched off.
        config["includeThoughts"] = reasoning.show is not False and (native or not off)
    if off and not profile.thinking_can_stop and not native:
        losses.emulate(request.path("reasoning"))
        effort, budget = "minimal", None

    control = profile.thinking_control
    if control == "level" and not native:
        effort, budget = Reasoning(effort, budget).as_effort(), None
    if effort and effort != "none" and control != "budget":
        config["thinkingLevel"] = (effort if native else profile.nearest_effort(effort)).upper()
    elif (budget := Reasoning(effort, budget).as_budget()) is not None:
        if budget > 0 and profile.thinking_budget and (effort or not native):
            least, most = profile.thinking_budget
            budget = least if effort == "minimal" else min(max(budget, least), most)
        config["thinkingBudget"] = budget
    return config
