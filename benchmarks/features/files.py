"""Files in the three APIs that have them, and Gemini's caches."""

from collections.abc import Iterator
from functools import partial

from benchmarks.conversation import Json, Text
from benchmarks.dialects import Pair
from benchmarks.features.calls import answer, call, document, said
from benchmarks.features.rig import Case, Operation, Rig, expect, nonce, random, text
from benchmarks.workloads import random_image

_GEMINI = Pair("gemini", "openai-chat")
_CLIENTS = ("openai-responses", "anthropic", "gemini")
_KB = 2**10


async def upload(rig: Rig, client: str, data: bytes, media_type: str, purpose: str = "user_data") -> str:
    """Returns the file's id or name."""
    if client == "gemini":
        path = "/upload/v1beta/files?uploadType=media"
        file = (await rig.json(client, path, data, {"content-type": media_type}))["file"]
    else:
        boundary = nonce()
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = f'{part}"purpose"\r\n\r\n{purpose}\r\n' * (client != "anthropic")
        head += f'{part}"file"; filename="{nonce()}"\r\nContent-Type: {media_type}\r\n\r\n'
        form = b"".join((head.encode(), data, f"\r\n--{boundary}--\r\n".encode()))
        kind = {"content-type": f"multipart/form-data; boundary={boundary}"}
        file = await rig.json(client, "/v1/files", form, kind)
    expect(_size(file) == len(data), f"{len(data)} bytes were stored as {file}")
    return _name(file)


async def download(rig: Rig, client: str, name: str) -> bytes:
    return await rig.send(client, _path(client, name) + (":download" if client == "gemini" else "/content"))


def _name(file: Json) -> str:
    return str(file.get("id") or file["name"])


def _size(file: Json) -> int:
    return int(file.get("bytes") or file.get("size_bytes") or file["sizeBytes"])


def _path(client: str, name: str) -> str:
    return f"/v1beta/{name}" if client == "gemini" else f"/v1/files/{name}"


async def _stock(rig: Rig, client: str, count: int, size: int) -> list[tuple[str, bytes]]:
    images = [random_image(random, size).data for _ in range(count)]
    return [(await upload(rig, client, data, "image/png"), data) for data in images]


async def _upload(client: str, rig: Rig) -> Operation:
    return lambda: _stock(rig, client, 1, rig.size * _KB)


async def _get(client: str, rig: Rig) -> Operation:
    stock = await _stock(rig, client, rig.size, _KB)

    async def get() -> None:
        name, _ = random.choice(stock)
        expect(_name(await rig.json(client, _path(client, name))) == name, "another file came back")

    return get


async def _list(client: str, rig: Rig) -> Operation:
    newest = [name for name, _ in reversed(await _stock(rig, client, rig.size, _KB))]
    path, field = ("/v1beta/files?pageSize=", "files") if client == "gemini" else ("/v1/files?limit=", "data")

    async def list_files() -> None:
        listed = (await rig.json(client, f"{path}{rig.size}"))[field]
        expect(list(map(_name, listed)) == newest, "the list is not of the newest files")

    return list_files


async def _download(client: str, rig: Rig) -> Operation:
    stock = await _stock(rig, client, 3, rig.size * _KB)

    async def fetch() -> None:
        name, data = random.choice(stock)
        expect(await download(rig, client, name) == data, "the content differs")

    return fetch


async def _use(client: str, rig: Rig) -> Operation:
    pair, picture = Pair(client, "openai-chat"), random_image(random, rig.size * _KB)
    name = await upload(rig, client, picture.data, picture.media_type)

    async def use() -> None:
        question = text(200)
        body = document(rig, pair, said(Text(question)))
        if client == "gemini":
            body["contents"][0]["parts"].append({"fileData": {"fileUri": name}})
        elif client == "anthropic":
            named = {"type": "image", "source": {"type": "file", "file_id": name}}
            body["messages"][0]["content"] = [{"type": "text", "text": question}, named]
        else:
            named = {"type": "input_image", "file_id": name}
            body["input"][0]["content"] = [{"type": "input_text", "text": question}, named]
        await call(rig, pair, said(Text(question), picture), answer(), body)

    return use


async def _cache(rig: Rig, size: int) -> tuple[str, Text]:
    opening = Text(text(size))
    contents = document(rig, _GEMINI, said(opening))["contents"]
    body = {"model": f"models/{rig.gateway.models[_GEMINI.provider]}", "contents": contents, "ttl": "3600s"}
    made = await rig.json("gemini", "/v1beta/cachedContents", body)
    expect(made["usageMetadata"]["totalTokenCount"] > size / 8, f"too little was cached: {made}")
    return made["name"], opening


async def _create_cache(rig: Rig) -> Operation:
    return lambda: _cache(rig, rig.size * _KB)


async def _get_cache(rig: Rig) -> Operation:
    names = [(await _cache(rig, _KB))[0] for _ in range(rig.size)]

    async def get() -> None:
        name = random.choice(names)
        expect((await rig.json("gemini", f"/v1beta/{name}"))["name"] == name, "another cache came back")

    return get


async def _list_caches(rig: Rig) -> Operation:
    newest = [(await _cache(rig, _KB))[0] for _ in range(rig.size)][::-1]

    async def list_caches() -> None:
        page = await rig.json("gemini", f"/v1beta/cachedContents?pageSize={rig.size}")
        expect(list(map(_name, page["cachedContents"])) == newest, "the list is not of the newest caches")

    return list_caches


async def _use_cache(rig: Rig) -> Operation:
    name, opening = await _cache(rig, rig.size * _KB)

    async def use() -> None:
        question = Text(text(200))
        body = document(rig, _GEMINI, said(question)) | {"cachedContent": name}
        await call(rig, _GEMINI, said(opening, question), answer(), body)

    return use


def cases() -> Iterator[Case]:
    for name, prepare, size, unit in (
        ("file upload", _upload, 500, "KB"),
        ("file get", _get, 5, "files"),
        ("file list", _list, 10, "files"),
        ("file download", _download, 500, "KB"),
        ("file in a call", _use, 500, "KB"),
    ):
        for client in _CLIENTS:
            yield Case(
                name, client, size, unit, partial(prepare, client), most=10 if prepare is _upload else 500
            )
    yield Case("cache create", "gemini", 100, "KB", _create_cache)
    yield Case("cache get", "gemini", 5, "caches", _get_cache)
    yield Case("cache list", "gemini", 10, "caches", _list_caches)
    yield Case("cache in a call", "gemini", 100, "KB", _use_cache)
