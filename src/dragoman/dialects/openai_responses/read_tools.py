"""A client's tools, wherever it declares them, as one flat list."""

from dragoman.core.errors import invalid, malformed
from dragoman.core.requests import HostedTool, Request, Tool, ToolChoice
from dragoman.dialects.common.freeform import freeform_tool
from dragoman.dialects.common.openai_style import check_tool_choice, read_tool_choice
from dragoman.dialects.common.wire import checked_object, decode_any, gather, optional_object, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.client_tools import BUILT_INS, Identity, flat_name
from dragoman.dialects.openai_responses.wire import NAME

# The provider runs these, so a request with other tools can do without them. The client may be
# waiting for the calls of any other type.
_OPTIONAL = ("file_search", "mcp", "tool_search", "programmatic_tool_calling", "x_search")


def runs_at_provider(tool: wire.Tool) -> bool:
    if tool.type == "tool_search":
        return tool.execution != "client"
    if tool.type == "shell":
        environment = tool.undeclared("environment")
        place = decode_any(environment) if environment else None
        return isinstance(place, dict) and place.get("type") != "local"
    return tool.type not in ("function", "custom", "namespace") and tool.type not in BUILT_INS


class Toolbox:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._names: dict[Identity, str] = {}
        self._taken: set[str] = set()
        self.renamed = False  # Two tools wanted the same name.

    def name_of(self, tool: Identity) -> str:
        """The first to want a name gets it, so that a tool found later never renames an earlier one."""
        return self._names.get(tool) or flat_name(tool.name, tool.namespace)

    def declare(
        self, tools: list[wire.Tool], path: str, namespace: wire.Tool | None = None, found: bool = False
    ) -> list[str]:
        """Returns the functions' names. Tools that a search has `found` are passed on as they came."""
        request, names = self._request, []
        for at, tool in enumerate(tools):
            own_path = f"{path}[{at}]"
            if tool.type == "namespace":
                if namespace:
                    raise invalid(own_path, "a namespace cannot hold another")
                if not tool.name:
                    raise malformed(f"{own_path}.name", "this field is required")
                request.special_tools.append(own_path)
                names += self.declare(tool.tools or [], f"{own_path}.tools", tool)
            elif tool.type != "function" and runs_at_provider(tool):
                hosted = _hosted(tool, own_path)
                if namespace or (found and hosted.kind != "other"):
                    raise invalid(own_path, f"a tool of type {tool.type} cannot be declared here")
                request.hosted_tools.append(hosted)
            else:
                names.append(self._add(tool, own_path, namespace, first=not at))
        return names

    def _add(self, tool: wire.Tool, path: str, namespace: wire.Tool | None, first: bool) -> str:
        own_name = tool.type if tool.type in BUILT_INS else tool.name
        if not own_name:
            raise malformed(f"{path}.name", "this field is required")
        identity = Identity(tool.type, own_name, namespace.name if namespace else None)
        name = flat_name(own_name, identity.namespace)
        if name in self._taken:
            # Deferred at first, and then found by a search, with or without a namespace of its own.
            twin = Identity(tool.type, own_name, None if namespace else own_name)
            known = self._names.get(identity)
            if known := known or (self._names.get(twin) if identity.namespace in (None, own_name) else None):
                return known
            self.renamed = True
            while name in self._taken:
                name += "_"
        self._names[identity] = name
        self._taken.add(name)
        declared = _function(tool, name, path)
        if tool.type != "function":
            self._request.special_tools.append(path)
        if tool.type != "function" or namespace or name != own_name:
            declared.native = identity
        if namespace and namespace.description and first:  # Said once, since it can be long.
            about = f"About the {namespace.name} tools: {namespace.description}"
            declared.description = f"{declared.description or ''}\n\n{about}".lstrip()
        if tool.defer_loading and path.startswith("tools"):  # It is offered from the start instead.
            declared.extras = gather(NAME, ((), tool), defer_loading=True)
        elif tool.unknown:
            declared.extras = gather(NAME, ((), tool))
        self._request.tools.append(declared)
        return name

    def choose(self, choice: str | wire.Choice) -> ToolChoice | None:
        request = self._request
        if isinstance(choice, str):
            chosen = read_tool_choice(choice)
        elif choice.type == "allowed_tools":
            if choice.mode not in (None, "auto", "none", "required"):
                raise invalid("tool_choice.mode", f"expected auto or required, not {choice.mode!r}")
            chosen = self._among(choice.tools or [], choice.mode or "auto")
        else:
            chosen = self._among([choice], "required")
        if chosen and not isinstance(choice, str):
            chosen.native = to_json(choice)
        only_hosted = bool(request.hosted_tools and chosen and not chosen.names)
        check_tool_choice(chosen, request.tools, only_hosted, "tool_choice")
        return chosen

    def _among(self, allowed: list[wire.Choice], mode: str) -> ToolChoice:
        names = []
        for each in allowed:
            hosted = [tool for tool in self._request.hosted_tools if each.type.startswith(tool.body["type"])]
            for tool in hosted:
                tool.essential = tool.essential or (mode == "required" and len(allowed) == 1)
            if not hosted:
                names.append(self._chosen_name(each))
        if not names:  # No other API can force a hosted tool, but it can be made not to force a function.
            self._request.special_tools.append("tool_choice")
        forced = mode == "required" and names
        return ToolChoice("none" if mode == "none" else "required" if forced else "auto", tuple(names))

    def _chosen_name(self, choice: wire.Choice) -> str:
        if not choice.name and choice.type in ("function", "custom"):
            raise invalid("tool_choice", "names no tool")
        wanted = Identity(choice.type, choice.name or choice.type, choice.namespace)
        anywhere = (name for tool, name in self._names.items() if tool[:2] == wanted[:2])
        return self._names.get(wanted) or next(anywhere, wanted.name)


def _function(tool: wire.Tool, name: str, path: str) -> Tool:
    if tool.type == "custom":
        grammar = checked_object(tool.format, f"{path}.format")
        return freeform_tool(name, tool.description, grammar and decode_any(grammar), path)
    schema = optional_object(tool.parameters, f"{path}.parameters")
    if built_in := BUILT_INS.get(tool.type):
        return Tool(name, tool.description or built_in.description, schema or built_in.schema, path=path)
    return Tool(name, tool.description, schema, tool.strict, path=path)


def _hosted(tool: wire.Tool, path: str) -> HostedTool:
    hosted = HostedTool("other", NAME, to_json(tool), path)
    if tool.type.startswith("web_search"):
        hosted.kind = "web_search"
    elif tool.type == "image_generation":
        hosted.kind = "image_output"
    elif tool.type == "code_interpreter":
        container = decode_any(hosted.body.get("container", b"{}"))
        if isinstance(container, dict) and not container.get("file_ids"):
            hosted.kind = "code_execution"
            if container == {"type": "auto"}:  # It says nothing, and so is not an option to report.
                del hosted.body["container"]
        else:
            hosted.essential = True  # It works on files that the provider holds.
            if isinstance(container, str):  # By this name, a guard can tell.
                hosted.body["container_id"] = container
    else:
        hosted.essential = tool.type not in _OPTIONAL
    return hosted
