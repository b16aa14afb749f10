"""The playground. Its calls are OpenAI Chat requests of the admin's, routed and billed like any other."""

import msgspec
from aiohttp import web

from dragoman.core.errors import malformed
from dragoman.dialects.openai_chat.read_request import read_request
from dragoman.dialects.openai_chat.write_reply import ChatWriter
from dragoman.server.admin.reports import get_log
from dragoman.server.console import snippets
from dragoman.server.console.chats import Chat
from dragoman.server.console.visit import Visit, action, page
from dragoman.server.generating import generate


async def _playground(visit: Visit) -> web.Response:
    exchange, directory = visit.exchange, visit.books.directory
    exchange.open_tab(directory.admin)
    return visit.page(
        "playground",
        models=[card.name for card in exchange.model_cards() if not (card.embedding or card.medium)],
        projects=[project for project in directory.projects.values() if not project.archived_at],
        languages=snippets.SDKS,
    )


async def _chat(visit: Visit) -> web.StreamResponse:
    return await generate(visit.exchange, read_request, ChatWriter)


async def _receipt(visit: Visit) -> web.Response:
    return visit.page("receipt", call=await get_log(visit.exchange, visit.exchange.path_values["id"]))


async def _code(visit: Visit) -> web.Response:
    try:
        chat = msgspec.json.decode(await visit.exchange.body(), type=Chat)
        code = {name: write(chat, visit.exchange.origin) for name, write in snippets.SDKS.items()}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise malformed("", str(error)) from None
    return visit.exchange.respond_json(code)


ROUTES = (
    page("GET", "/playground", _playground),
    page("GET", "/playground/receipts/{id}", _receipt),
    action("/playground/chat", _chat),
    action("/playground/code", _code),
)
