"""Google's Gemini API."""

from dragoman.dialects.common.sides import ClientSide, ProviderSide
from dragoman.dialects.gemini import embeddings, errors, predict, read_reply, write_request
from dragoman.dialects.gemini.wire import NAME

CLIENT = ClientSide(name=NAME, write_error=errors.write_error)

PROVIDER = ProviderSide(
    name=NAME,
    auth_headers=lambda key: {"x-goog-api-key": key},
    write_request=write_request.write_request,
    reader=read_reply.GeminiReader,
    read_error=errors.read_error,
    write_count=write_request.write_count,
    read_count=read_reply.read_count,
    write_embed=embeddings.write_embed,
    read_embeddings=embeddings.read_embeddings,
    media=predict.SIDE,
)
