"""Options that stay in the client's own form, and so are lost when another dialect is written."""

from dragoman.core.losses import Losses
from dragoman.core.requests import HostedTool, OutputFormat
from dragoman.dialects.common.wire import decode_any, encode

_FORMAT_FIELDS = ("type", "json_schema", "schema")
_SCHEMA_FIELDS = ("name", "description", "schema", "strict")


def drop_tool_options(tool: HostedTool, losses: Losses) -> None:
    """For a hosted tool that is replaced by another API's tool of the same kind."""
    # The options stand beside a `type`, or under the tool's name.
    options = tool.body if "type" in tool.body else decode_any(encode(next(iter(tool.body.values()))))
    for name in options if isinstance(options, dict) else ():
        if name != "type":
            losses.drop(f"{tool.path}.{name}")


def drop_format_options(output: OutputFormat, losses: Losses) -> None:
    """For the fields of an OpenAI-style `response_format` that the neutral model has no place for."""
    if not output.native or "type" not in output.native:
        return
    for name in output.native:
        if name not in _FORMAT_FIELDS:
            losses.drop(f"response_format.{name}")
    wrapper = output.native.get("json_schema", {})
    if "schema" in wrapper:  # Otherwise its fields are the schema itself.
        for name in wrapper:
            if name not in _SCHEMA_FIELDS:
                losses.drop(f"response_format.json_schema.{name}")
