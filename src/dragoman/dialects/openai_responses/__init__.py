"""OpenAI's Responses API, which Codex speaks."""

from dragoman.dialects.common import openai_media
from dragoman.dialects.common.sides import ClientSide, ProviderSide
from dragoman.dialects.openai_responses import errors, read_reply, write_request
from dragoman.dialects.openai_responses.wire import NAME

CLIENT = ClientSide(name=NAME, write_error=errors.write_error)
PROVIDER = ProviderSide(
    name=NAME,
    auth_headers=lambda key: {"Authorization": f"Bearer {key}"},
    write_request=write_request.write_request,
    reader=read_reply.ResponsesReader,
    read_error=errors.read_error,
    write_count=write_request.write_count,
    read_count=read_reply.read_count,
    media=openai_media.SIDE,
)
