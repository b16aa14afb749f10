"""OpenAI's routes."""

from functools import partial

from aiohttp import web

from dragoman.dialects import openai_chat
from dragoman.dialects.openai_chat import models
from dragoman.dialects.openai_chat.embeddings import read_embed_request, write_embeddings
from dragoman.dialects.openai_chat.read_request import read_request
from dragoman.dialects.openai_chat.write_reply import ChatWriter
from dragoman.server import openai_batches, openai_files, openai_media
from dragoman.server.exchange import Exchange
from dragoman.server.generating import embed, generate
from dragoman.server.routes import Api, Route


async def _list_models(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(models.write_models(exchange.model_cards()))


async def _get_model(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(models.write_model(exchange.model_card(exchange.path_values["model"])))


API = Api(
    openai_chat.CLIENT,
    "(?:/openai)?/v1",
    (
        Route("POST", "/chat/completions", partial(generate, read=read_request, make_writer=ChatWriter)),
        Route("POST", "/embeddings", partial(embed, read=read_embed_request, write=write_embeddings)),
        Route("GET", "/models", _list_models),
        Route("GET", "/models/{model+}", _get_model),
        *openai_files.ROUTES,
        *openai_batches.ROUTES,
        *openai_media.ROUTES,
    ),
)
