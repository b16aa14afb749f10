"""OpenAI's Chat Completions and embeddings, which most providers speak."""

from dragoman.dialects.common import openai_media
from dragoman.dialects.common.sides import ClientSide, ProviderSide
from dragoman.dialects.openai_chat import embeddings, errors, read_reply, write_request
from dragoman.dialects.openai_chat.wire import NAME

CLIENT = ClientSide(name=NAME, write_error=errors.write_error)

PROVIDER = ProviderSide(
    name=NAME,
    auth_headers=lambda key: {"Authorization": f"Bearer {key}"},
    write_request=write_request.write_request,
    reader=read_reply.ChatReader,
    read_error=errors.read_error,
    write_count=write_request.write_count,
    read_count=read_reply.read_count,
    media=openai_media.SIDE,
    write_embed=embeddings.write_embed,
    read_embeddings=embeddings.read_embeddings,
)
