"""OpenAI's routes."""

from functools import partial

from dragoman.dialects import openai_chat
from dragoman.dialects.openai_chat import models
from dragoman.dialects.openai_chat.embeddings import read_embed_request, write_embeddings
from dragoman.dialects.openai_chat.read_request import read_request
from dragoman.dialects.openai_chat.write_reply import ChatWriter
from dragoman.server import openai_batches, openai_files, openai_media
from dragoman.server.generating import embed, generate
from dragoman.server.model_routes import model_routes
from dragoman.server.routes import Api, Route

API = Api(
    openai_chat.CLIENT,
    "(?:/openai)?/v1",
    (
        Route("POST", "/chat/completions", partial(generate, read=read_request, make_writer=ChatWriter)),
        Route("POST", "/embeddings", partial(embed, read=read_embed_request, write=write_embeddings)),
        *model_routes(lambda cards, _: models.write_models(cards), models.write_model),
        *openai_files.ROUTES,
        *openai_batches.ROUTES,
        *openai_media.ROUTES,
    ),
)
