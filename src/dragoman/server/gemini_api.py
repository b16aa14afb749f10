"""Gemini's routes."""

from collections.abc import Awaitable
from functools import partial

from aiohttp import web

from dragoman.dialects import gemini
from dragoman.dialects.gemini import answers, embeddings, models
from dragoman.dialects.gemini.read_request import read_count_request, read_request
from dragoman.dialects.gemini.write_reply import GeminiWriter, write_count
from dragoman.jobs.answers import answer_question
from dragoman.server import gemini_batches, gemini_caches, gemini_files, gemini_media
from dragoman.server.exchange import Exchange
from dragoman.server.generating import count, embed, generate
from dragoman.server.model_routes import model_routes
from dragoman.server.routes import Api, Route


def _generate(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    return generate(
        exchange, partial(read_request, model=exchange.path_values["model"], stream=False), GeminiWriter
    )


def _stream(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    query = exchange.http.query
    writer = partial(GeminiWriter, sse=(query.get("alt") or query.get("$alt")) == "sse")
    return generate(exchange, partial(read_request, model=exchange.path_values["model"], stream=True), writer)


def _count(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    return count(exchange, partial(read_count_request, model=exchange.path_values["model"]), write_count)


def _embed(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    return embed(
        exchange,
        partial(embeddings.read_embed_request, model=exchange.path_values["model"]),
        embeddings.write_embeddings,
    )


def _embed_batch(exchange: Exchange) -> Awaitable[web.StreamResponse]:
    return embed(
        exchange,
        partial(embeddings.read_batch_embed_request, model=exchange.path_values["model"]),
        embeddings.write_embeddings,
    )


async def _answer(exchange: Exchange) -> web.StreamResponse:
    read = partial(answers.read_answer_request, model=exchange.path_values["model"])
    request = exchange.open_call("answer", await exchange.body(), read)
    answer = await answer_question(request, exchange.gateway, exchange.books.ledger, exchange.tab)
    return exchange.respond(answers.write_answer(request, answer, exchange.call))


API = Api(
    gemini.CLIENT,
    "(?:/gemini)?/v1(?:beta|alpha)?",
    (
        Route("POST", "/models/{model+}:generateContent", _generate),
        Route("POST", "/models/{model+}:streamGenerateContent", _stream),
        Route("POST", "/models/{model+}:generateAnswer", _answer),
        Route("POST", "/models/{model+}:countTokens", _count),
        Route("POST", "/models/{model+}:embedContent", _embed),
        Route("POST", "/models/{model+}:batchEmbedContents", _embed_batch),
        *gemini_media.ROUTES,
        *model_routes(models.write_models, models.write_model),
        *gemini_files.ROUTES,
        *gemini_caches.ROUTES,
        *gemini_batches.ROUTES,
    ),
)
