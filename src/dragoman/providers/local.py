"""The embedded engine as a provider: llama.cpp speaks OpenAI Chat, with a few gaps filled here."""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from multidict import CIMultiDict

from dragoman.catalog.catalog import Target
from dragoman.catalog.providers import Provider
from dragoman.core.losses import unsupported
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest
from dragoman.core.usage import Usage
from dragoman.dialects.common.sides import Outgoing, ProviderSide
from dragoman.dialects.common.wire import encode
from dragoman.providers.bodies import Body, ReadyBody
from dragoman.providers.engine import Endpoint, Engine, embed_texts, forced_call
from dragoman.providers.remote import Remote
from dragoman.providers.transport import Transport


class Local(Remote):
    def __init__(
        self, provider: Provider, side: ProviderSide, transport: Transport, models_dir: Path
    ) -> None:
        super().__init__(provider, side, transport)
        self._models_dir = models_dir
        self._engines: dict[str, Engine] = {}

    def headers(self, api_key: str | None) -> CIMultiDict[str]:
        # llama.cpp drops a connection after a stream, without saying that it will.
        return CIMultiDict(super().headers(api_key), Connection="close")

    async def send(self, target: Target, outgoing: Outgoing) -> Body:
        generating = outgoing.path == "/chat/completions"
        if target.embedding and generating:
            raise unsupported("model", "generation, as it is an embedding model")
        endpoint = await self._endpoint(target)
        post = partial(self._post_json, endpoint)
        if target.embedding:  # Counting: it has no chat template, and only the text is embedded.
            text = "\n".join(_texts(outgoing.document["messages"]))
            counted = await post("/tokenize", {"content": text, "add_special": True})
            return ReadyBody(encode({"input_tokens": len(counted["tokens"])}))
        if any("function" not in tool for tool in outgoing.document.get("tools", ())):
            raise unsupported("tools", "tools that are not functions")
        # A small model picks the right tool reliably only when it does not sample.
        sampling = {"temperature": 0} if "tools" in outgoing.document else {}
        outgoing = Outgoing(outgoing.path, target.profile.defaults | sampling | outgoing.document)
        if generating and outgoing.document.get("tool_choice") == "required":
            return ReadyBody(encode(await forced_call(post, msgspec.json.decode(encode(outgoing.document)))))
        return await self.post(f"{endpoint.url}/v1", endpoint.api_key, outgoing)

    async def embed(self, target: Target, request: EmbedRequest, outgoing: Outgoing) -> Embeddings:
        texts = outgoing.document["input"]
        if not target.embedding:
            raise unsupported("model", "embeddings, as it is a chat model")
        if not all(isinstance(text, str) for text in texts):
            raise unsupported(request.path("input"), "token ids as input; send text")
        endpoint = await self._endpoint(target)
        post = partial(self._post_json, endpoint)
        truncate = all(item.truncate for item in request.inputs)
        vectors, tokens = await embed_texts(post, texts, endpoint.context_window, truncate=truncate)
        return Embeddings(list(vectors), Usage(tokens))

    async def close(self) -> None:
        for engine in self._engines.values():
            await engine.close()

    async def _endpoint(self, target: Target) -> Endpoint:
        if target.name not in self._engines:
            assert target.config.source is not None
            self._engines[target.name] = Engine(
                target.config.source,
                embedding=target.embedding,
                models_dir=self._models_dir,
                context_window=target.config.context_window,
            )
        return await self._engines[target.name].endpoint()

    async def _post_json(self, endpoint: Endpoint, path: str, document: dict[str, Any]) -> Any:
        body = await self.post(endpoint.url, endpoint.api_key, Outgoing(path, document))
        return msgspec.json.decode(await body.read_all())


def _texts(messages: list[dict[str, Any]]) -> list[str]:
    contents = [message["content"] or "" for message in messages]
    return [
        content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)
        for content in contents
    ]
