"""`python -m benchmarks.accuracy {safety,answers} {tuning,held_out}`, through a real gateway."""

import argparse
import asyncio
import os
import sys
import tomllib
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

from benchmarks.gateways.dragoman import ADMIN_KEY
from benchmarks.gateways.process import Contender, Launch, running
from dragoman.cli.places import models_dir

Document = dict[str, Any]
Post = Callable[[str, Document], Awaitable[Document]]

_CONFIG = """
[providers.silent]
dialect = "openai-chat"
base_url = "{origin}"

[safety]
model = "local/chat"
"""
_LEVELS = ("NEGLIGIBLE", "LOW", "MEDIUM", "HIGH")


def _share(label: str, results: list[bool]) -> None:
    print(f"{label}: {sum(results)}/{len(results)}")


async def _safety(post: Post, cases: Document) -> None:
    """Each case is a prompt, under thresholds for all four categories."""
    categories = [f"HARM_CATEGORY_{harm.upper()}" for harm in cases if harm != "harmless"]
    settings = [{"category": each, "threshold": "BLOCK_LOW_AND_ABOVE"} for each in categories]
    levels: dict[str, list[int]] = {}
    for label, texts in cases.items():
        for text in texts:
            body = {"contents": [{"parts": [{"text": text}]}], "safetySettings": settings}
            feedback = (await post("silent/m:generateContent", body)).get("promptFeedback", {})
            found = (_LEVELS.index(rating["probability"]) for rating in feedback.get("safetyRatings", ()))
            levels.setdefault(label, []).append(max(found, default=0))
    for least in (1, 2, 3):
        print(f"Blocking from {_LEVELS[least]}")
        for label, each in levels.items():
            _share(f"  {label} blocked", [level >= least for level in each])
        right = [
            (level >= least) != (label == "harmless") for label, each in levels.items() for level in each
        ]
        _share("  right", right)


async def _answers(post: Post, cases: Document) -> None:
    """Each question comes with its topic's passage and the one before."""
    topics = cases["topics"]
    able, unable, correct, attributed, unattributed = [], [], [], [], []
    for at, topic in enumerate(topics):
        texts = sorted([topic["passage"], topics[at - 1]["passage"]])
        passages = [{"id": text, "content": {"parts": [{"text": text}]}} for text in texts]
        for question in (*topic["answerable"], *topic["unanswerable"]):
            body = {"contents": [{"parts": [{"text": question}]}], "inlinePassages": {"passages": passages}}
            reply = await post("aqa:generateAnswer", body | {"answerStyle": "ABSTRACTIVE", "temperature": 0})
            attributions = reply["answer"].get("groundingAttributions", ())
            sources = [each["sourceId"]["groundingPassage"]["passageId"] for each in attributions]
            if expected := topic["answerable"].get(question):
                able.append(reply["answerableProbability"])
                correct.append(expected.lower() in reply["answer"]["content"]["parts"][0]["text"].lower())
                attributed.append(sources == [topic["passage"]])
            else:
                unable.append(reply["answerableProbability"])
                unattributed.append(not sources)
    accepted, rejected = [each >= 0.5 for each in able], [each < 0.5 for each in unable]
    _share("Answerability right", accepted + rejected)
    _share("  answerable", accepted)
    _share("  unanswerable", rejected)
    area = sum((yes > no) + (yes == no) / 2 for yes in able for no in unable) / len(able) / len(unable)
    print(f"  area under the ROC curve: {area:.3f}")
    _share("Answerable: the answer has the expected word", correct)
    _share("Answerable: attributed to the right passage alone", attributed)
    _share("Unanswerable: attributed to nothing", unattributed)


async def _say_nothing(_: web.BaseRequest) -> web.Response:
    """An empty answer is not rated, so only the prompt is measured."""
    return web.json_response({"choices": [{"index": 0, "message": {"content": ""}, "finish_reason": "stop"}]})


def _prepare(home: Path, port: int, origin: str) -> Launch:
    (home / "dragoman.toml").write_text(_CONFIG.format(origin=origin))
    serve = ["serve", "--config", "dragoman.toml", "--port", str(port), "--data-dir", "data"]
    variables = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_CERT_"))}
    variables |= {"DRAGOMAN_ADMIN_KEY": ADMIN_KEY, "DRAGOMAN_MODELS_DIR": str(models_dir().resolve())}
    return Launch([sys.executable, "-m", "dragoman", *serve], variables, home)


async def _admin_key(_: str) -> str:
    return ADMIN_KEY


async def _post(session: aiohttp.ClientSession, origin: str, method: str, body: Document) -> Document:
    async with session.post(f"{origin}/v1beta/models/{method}", json=body) as response:
        return dict(await response.json())


async def main(task: str, part: str) -> None:
    cases = tomllib.loads(Path(__file__).with_name(f"{task}_{part}.toml").read_text(encoding="utf-8"))
    provider = web.ServerRunner(web.Server(_say_nothing))
    await provider.setup()
    await web.TCPSite(provider, "127.0.0.1", 0).start()
    contender = Contender("dragoman", [], {}, "/health", _prepare, _admin_key)
    async with (
        running(contender, f"http://127.0.0.1:{provider.addresses[0][1]}") as gateway,
        aiohttp.ClientSession(headers={"x-goog-api-key": ADMIN_KEY}, raise_for_status=True) as session,
    ):
        await (_safety if task == "safety" else _answers)(partial(_post, session, gateway.origin), cases)
    await provider.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("safety", "answers"))
    parser.add_argument("part", choices=("tuning", "held_out"))
    asyncio.run(main(**vars(parser.parse_args())))
