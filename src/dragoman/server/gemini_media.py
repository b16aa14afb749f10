"""Gemini's routes for images, video operations and generated files."""

import asyncio
from functools import partial

from aiohttp import web

from dragoman.core.errors import GatewayError
from dragoman.core.files import File
from dragoman.core.generated import MediaRequest, Medium, Operation
from dragoman.dialects import gemini
from dragoman.dialects.common.media import write_base64
from dragoman.dialects.common.sides import Document
from dragoman.dialects.gemini import resources, write_generated
from dragoman.dialects.gemini.read_predict import read_operation_name, read_predict
from dragoman.gateway.stored_files import MAX_INLINE_BYTES
from dragoman.jobs.images import generate_images
from dragoman.jobs.videos import start_video
from dragoman.resources import files, operations
from dragoman.server.exchange import Exchange
from dragoman.server.gemini_files import base_url
from dragoman.server.routes import Api, Route
from dragoman.server.transfers import download


def _model(exchange: Exchange) -> str:
    """For Vertex AI, the SDKs write `a/b` as a publisher and a model, and a bare name as Google's."""
    model, publisher = exchange.path_values["model"], exchange.path_values.get("publisher")
    catalog = exchange.gateway.catalog
    if publisher == "google":
        try:
            catalog.resolve(model)
        except GatewayError:
            return f"google/{model}" if publisher in catalog.providers else model
        return model
    return f"{publisher}/{model}" if publisher else model


async def _read(exchange: Exchange, medium: Medium) -> MediaRequest:
    read = partial(read_predict, model=_model(exchange), medium=medium)
    request = exchange.open_call(medium, await exchange.body(), read)
    exchange.hand_over()
    return request


async def _predict(exchange: Exchange) -> web.StreamResponse:
    request, studio = await _read(exchange, "image"), exchange.services.studio
    images, kept = await asyncio.shield(studio.run(generate_images(studio, request, exchange.tab)))
    return exchange.respond_json(write_generated.write_predictions(images, kept))


async def _start(exchange: Exchange) -> web.StreamResponse:
    request, studio = await _read(exchange, "video"), exchange.services.studio
    operation = await asyncio.shield(studio.run(start_video(studio, request, exchange.tab)))
    return exchange.respond_json(write_generated.write_operation(operation, []))


def _write(exchange: Exchange, operation: Operation) -> Document:
    names = operation.outcome.files if operation.outcome else ()
    base, client = base_url(exchange), exchange.http.headers.get("x-goog-api-client", "")
    # Google's Python SDK finds a file's id in a name or an https URL, and refuses an http URL.
    by_name = base.startswith("http:") and "google-genai-sdk" in client and "gl-python" in client
    uris = [f"files/{name}" if by_name else f"{base}/files/{name}:download?alt=media" for name in names]
    return write_generated.write_operation(operation, [{"uri": uri, "encoding": "video/mp4"} for uri in uris])


async def _get_operation(exchange: Exchange) -> web.StreamResponse:
    values = exchange.path_values
    operation = await exchange.services.shelf.operations.get(exchange.tab.project, values["operation"])
    if values.get("model") != operation.model and values.get("file") not in operation.order.files:
        raise operations.missing()
    return exchange.respond_json(_write(exchange, operation))


async def _list_operations(exchange: Exchange) -> web.StreamResponse:
    size, token = resources.read_paging(exchange.http.query, 50, 100)
    found, token = await exchange.services.shelf.operations.page(
        exchange.tab.project, exchange.path_values["model"], size, token
    )
    written = [_write(exchange, operation) for operation in found]
    return exchange.respond_json(resources.write_page("operations", written, token))


async def _fetch_operation(exchange: Exchange) -> web.StreamResponse:
    """Vertex AI's poll, whose reply holds the videos themselves."""
    shelf, project = exchange.services.shelf, exchange.tab.project
    name = read_operation_name(await exchange.body())
    operation = await shelf.operations.get(project, name.rpartition("/")[2])
    videos: list[Document] = []
    room = MAX_INLINE_BYTES
    for each in operation.outcome.files if operation.outcome else ():
        file = await shelf.files.get(project, each)
        videos.append({"mimeType": file.media_type})
        if (room := room - file.size) >= 0:
            videos[-1]["bytesBase64Encoded"] = write_base64(await shelf.files.read_all(file))
        else:
            videos[-1]["gcsUri"] = resources.download_uri(file, f"{exchange.origin}/v1beta")
    return exchange.respond_json(write_generated.write_operation(operation, videos, vertex=True))


async def _list_files(exchange: Exchange) -> web.StreamResponse:
    size, token = resources.read_paging(exchange.http.query, 10, 50)
    found, token = await exchange.services.shelf.files.page(exchange.tab.project, ("generated",), size, token)
    written = list(map(write_generated.write_generated_file, found))
    return exchange.respond_json(resources.write_page("generatedFiles", written, token))


async def _named(exchange: Exchange) -> File:
    file = await exchange.services.shelf.files.get(exchange.tab.project, exchange.path_values["file"])
    if file.source != "generated":
        raise files.missing(file.name or "")
    return file


async def _get_file(exchange: Exchange) -> web.StreamResponse:
    return exchange.respond_json(write_generated.write_generated_file(await _named(exchange)))


async def _download(exchange: Exchange) -> web.StreamResponse:
    return await download(exchange, await _named(exchange))


def _model_routes(model: str) -> tuple[Route, ...]:
    return (
        Route("POST", f"{model}:predict", _predict),
        Route("POST", f"{model}:predictLongRunning", _start),
        Route("POST", f"{model}:fetchPredictOperation", _fetch_operation),
    )


# They go before the route that gets a model, whose name may have slashes.
ROUTES = (
    *_model_routes("/models/{model+}"),
    Route("GET", "/models/{model+}/operations", _list_operations),
    Route("GET", "/models/{model+}/operations/{operation}", _get_operation),
    Route("GET", "/generatedFiles", _list_files),
    Route("GET", "/generatedFiles/{file}:download", _download),
    Route("GET", "/generatedFiles/{file}", _get_file),
    Route("GET", "/generatedFiles/{file}/operations/{operation}", _get_operation),
    # Google's JavaScript SDK takes a whole http URL for a file's id.
    Route("GET", "/files/{address+}/{file}:download", _download),
)
# From version 3, Google's SDKs generate images and video only in their Vertex AI mode.
VERTEX_API = Api(
    gemini.CLIENT,
    "(?:/gemini)?/v1(?:beta1?)?(?:/projects/[^/]+/locations/[^/]+)?",
    (*_model_routes("/publishers/{publisher}/models/{model+}"), *_model_routes("/models/{model+}")),
)
