"""The web console, under /console."""

from dragoman.dialects import openai_chat
from dragoman.server.routes import Api

API = Api(openai_chat.CLIENT, "/console", ())
