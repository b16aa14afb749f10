"""Model lists, the admin API, the console and commands, on a gateway with many models, keys and calls."""

import asyncio
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.conversation import Text
from benchmarks.features import calls
from benchmarks.features.rig import ADMIN, Case, Operation, Rig, expect, nonce, text
from benchmarks.gateways.dragoman import ADMIN_KEY

STOCK = 100  # Models, keys and logged calls, at the usual size.
LISTED_MODEL = "mock-openai-chat/listed-{:04}"

_A_MODEL, _A_KEY, _A_CALL = LISTED_MODEL.format(0), "stocked-", "bench-model"
_MODEL_LISTS = {
    "openai-chat": "/v1/models",
    "anthropic": "/v1/models?limit=1000",
    "gemini": "/v1beta/models?pageSize=1000",
    "merge": "/merge/v1/models?limit=500",
}
# A path, and what must be on it.
_ADMIN = {
    "keys": ("/admin/keys?limit=1000", _A_KEY),
    "usage": ("/admin/usage?group_by=model", _A_CALL),
    "logs": ("/admin/logs?limit={size}", _A_CALL),
    "audit": ("/admin/audit?limit={size}", "key"),
}
_PAGES = {
    "overview": ("/", _A_CALL),
    "keys": ("/keys", _A_KEY),
    "requests": ("/requests", _A_CALL),
    "models": ("/models", _A_MODEL),
    "routes": ("/routes", "route-gemini"),
    "playground": ("/playground", "route-gemini"),
    **{name: (f"/{name}", name.title()) for name in ("projects", "budgets", "audit", "files", "batches")},
}
_COMMANDS = {
    "--help": "Usage",
    "keys list": _A_KEY,
    "keys create timed": "dg_",
    "usage": _A_CALL,
    "logs": _A_CALL,
    "models": _A_MODEL,
}


async def _create_key(rig: Rig, prefix: str = "") -> None:
    name = prefix + nonce()
    made = await rig.json(ADMIN, "/admin/keys", {"name": name, "budget_usd": 10})
    expect(made["name"] == name and made["key"], f"the key is {made}")


async def _stock(rig: Rig) -> None:
    """Keys and calls, for the first case that needs them."""
    if _A_KEY.encode() not in await rig.send(ADMIN, "/admin/keys?limit=1000"):
        for _ in range(STOCK * rig.scale):
            await _create_key(rig, _A_KEY)
            await calls.call(rig, calls.OPENAI, calls.said(Text(text(100))), calls.answer(5))


def _shows(rig: Rig, client: str, path: str, wanted: str, headers: dict[str, str] | None = None) -> Operation:
    async def get() -> None:
        expect(wanted.encode() in await rig.send(client, path, None, headers), f"{path} lacks {wanted}")

    return get


async def _models(client: str, rig: Rig) -> Operation:
    return _shows(rig, client, _MODEL_LISTS[client], _A_MODEL)


async def _admin(name: str, rig: Rig) -> Operation:
    await _stock(rig)
    path, wanted = _ADMIN[name]
    return _shows(rig, ADMIN, path.format(size=rig.size), wanted)


async def _create(rig: Rig) -> Operation:
    await _stock(rig)
    return partial(_create_key, rig)


async def _page(name: str, rig: Rig) -> Operation:
    await _stock(rig)
    origin = rig.gateway.origin
    async with rig.session.post(
        f"{origin}/console/sign-in",
        data={"admin_key": ADMIN_KEY},
        headers={"origin": origin},
        allow_redirects=False,
    ) as signed_in:
        cookie = signed_in.headers["set-cookie"].partition(";")[0]
    path, wanted = _PAGES[name]
    return _shows(rig, "merge", f"/console{path}", wanted, {"cookie": cookie})


async def run_python(rig: Rig, *arguments: str) -> bytes:
    environment = {"HOME": str(rig.data_dir.parent), "DRAGOMAN_DATA_DIR": str(rig.data_dir)}
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        *arguments,
        env=environment | {"DRAGOMAN_ADMIN_KEY": ADMIN_KEY},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    expect(process.returncode == 0, f"exit code {process.returncode}: {output[-300:]!r}")
    return output


async def _command(words: str, rig: Rig) -> Operation:
    await _stock(rig)

    async def run() -> None:
        output = await run_python(rig, "-m", "dragoman", *words.split())
        expect(_COMMANDS[words].encode() in output, f"the output is {output[:300]!r}")

    return run


def cases() -> Iterator[Case]:
    for client in _MODEL_LISTS:
        yield Case("model list", client, STOCK, "models", partial(_models, client))
    for name in _ADMIN:
        yield Case("admin list", name, STOCK, "rows", partial(_admin, name))
    for name in _PAGES:
        yield Case("console page", name, STOCK, "rows", partial(_page, name))
    for words in _COMMANDS:
        yield Case("command", words, STOCK, "rows", partial(_command, words), command=True)
    yield Case("admin create", "key", STOCK, "keys", _create, most=5)
