"""The web console, under /console."""

from dragoman.dialects import openai_chat
from dragoman.server.console import access, catalog, holdings, overview, playground, records, requests
from dragoman.server.routes import Api

_PARTS = (overview, requests, playground, records, catalog, holdings, access)  # The last takes what is left.
API = Api(openai_chat.CLIENT, "/console", tuple(route for part in _PARTS for route in part.ROUTES))
