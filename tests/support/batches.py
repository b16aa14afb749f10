"""Gemini's batches."""

import json

from tests.support.dialects import chat_reply
from tests.support.provider import whole
from tests.support.waiting import eventually

MODEL = "openai-chat/priced"


def request(text):
    return {"contents": [{"parts": [{"text": text}]}]}


def jsonl(texts):
    return "".join(json.dumps({"key": text, "request": request(text)}) + "\n" for text in texts).encode()


def numbers(count, prefix=""):
    return [f"{prefix}{number}" for number in range(count)]


def prompt(seen):
    return seen.body["messages"][-1]["content"]


def echo(pause=0):
    """`pause` is seconds, or a function of the prompt."""

    def answer(seen):
        reply = whole(json.dumps(chat_reply(content=prompt(seen)), indent="\t"))
        reply.chunks.insert(0, pause(prompt(seen)) if callable(pause) else pause)
        return reply

    return answer


def create(gateway, key, source, model=MODEL, headers=None, **fields):
    """From texts, inline, or from a file's bytes."""
    if isinstance(source, bytes):
        file = gateway.post("/upload/v1beta/files?uploadType=media", source, key=key).json["file"]
        config = {"fileName": file["name"]}
    else:
        config = {"requests": {"requests": [{"request": request(text)} for text in source]}}
    body = {"batch": {"inputConfig": config, **fields}}
    return gateway.post(f"/v1beta/models/{model}:batchGenerateContent", body, headers, key)


def start(gateway, key, source, **options):
    response = create(gateway, key, source, **options)
    assert response.status == 200, response.text
    return f"/v1beta/{response.json['name']}"


def stats(gateway, key, path):
    counts = gateway.get(path, key=key).json["metadata"]["batchStats"]
    return tuple(int(counts[f"{name}RequestCount"]) for name in ("successful", "failed", "pending"))


def ended(gateway, key, path):
    return eventually(lambda: (operation := gateway.get(path, key=key).json)["done"] and operation)


def results(gateway, key, path):
    output = ended(gateway, key, path)["metadata"]["output"]
    if "inlinedResponses" in output:
        return output["inlinedResponses"]["inlinedResponses"]
    text = gateway.get(f"/v1beta/{output['responsesFile']}:download?alt=media", key=key).text
    return [json.loads(line) for line in text.split("\n")[:-1]]


def answers(found):
    """Each result's text, or its error's code."""
    return [
        each["error"]["code"]
        if "error" in each
        else each["response"]["candidates"][0]["content"]["parts"][0]["text"]
        for each in found
    ]


def finished(client, job):
    """Through Google's SDK."""
    return eventually(lambda: (found := client.batches.get(name=job.name)).done and found)
