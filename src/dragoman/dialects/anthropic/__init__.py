"""Anthropic's Messages API."""

from dragoman.dialects.anthropic import errors, read_reply, write_request
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.common.sides import ClientSide, ProviderSide

CLIENT = ClientSide(name=NAME, write_error=errors.write_error)
PROVIDER = ProviderSide(
    name=NAME,
    auth_headers=lambda key: {"x-api-key": key},
    write_request=write_request.write_request,
    reader=read_reply.AnthropicReader,
    read_error=errors.read_error,
    write_count=write_request.write_count,
    read_count=read_reply.read_count,
)
