"""One module for each wire format. None shares code with Dragoman, whose work they check."""

from typing import NamedTuple, Protocol

from benchmarks.conversation import Answer, Reply, Request
from benchmarks.dialects import anthropic, bedrock, gemini, merge, openai_chat, openai_responses


class ClientDialect(Protocol):
    # Whether each stream frame repeats the whole reply so far.
    STREAMS_SNAPSHOTS: bool

    def path(self, model: str, stream: bool) -> str: ...

    def headers(self, key: str) -> dict[str, str]: ...

    def write_request(self, request: Request, model: str) -> bytes:
        """The body that the dialect's official Python SDK would send."""

    def read_reply(self, body: bytes) -> Reply: ...

    def read_stream(self, body: bytes) -> Reply: ...


class ProviderDialect(Protocol):
    # What the official SDK expects after the origin in a base URL.
    BASE_PATH: str

    def path(self, model: str, stream: bool) -> str: ...

    def read_request(self, path: str, body: bytes, model: str) -> Request: ...

    def write_reply(self, answer: Answer, model: str) -> bytes: ...

    def write_stream(self, answer: Answer, model: str) -> list[bytes]:
        """The events of a stream, each framed as it is on the wire."""


CLIENTS: dict[str, ClientDialect] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "gemini": gemini,
    "merge": merge,
    "anthropic": anthropic,
}
PROVIDERS: dict[str, ProviderDialect] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "gemini": gemini,
    "anthropic": anthropic,
    "bedrock": bedrock,
}


class Pair(NamedTuple):
    client: str
    provider: str

    def __str__(self) -> str:
        return f"{self.client}:{self.provider}"


PAIRS = [Pair(client, provider) for client in CLIENTS for provider in PROVIDERS]
