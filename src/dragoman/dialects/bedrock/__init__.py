"""Amazon Bedrock's Converse API, as a provider only."""

from dragoman.dialects.bedrock import embeddings, errors, read_reply, write_request
from dragoman.dialects.bedrock.wire import NAME
from dragoman.dialects.common.sides import ProviderSide

PROVIDER = ProviderSide(
    name=NAME,
    auth_headers=lambda key: {"Authorization": f"Bearer {key}"},
    write_request=write_request.write_request,
    reader=read_reply.ConverseReader,
    read_error=errors.read_error,
    write_count=write_request.write_count,
    read_count=read_reply.read_count,
    write_embed=embeddings.write_embed,
    read_embeddings=embeddings.read_embeddings,
)
