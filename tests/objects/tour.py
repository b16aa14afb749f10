"""Drives a gateway through Gemini's object model, and keeps each object that comes out of it."""

import json
from collections import defaultdict
from datetime import datetime

from tests.objects import samples
from tests.support import batches
from tests.support.accounts import admin, new_key
from tests.support.dialects import hello, says
from tests.support.judges import verdict
from tests.support.media import PROMPT, MediaProvider, finished
from tests.support.provider import Answer, whole
from tests.support.samples import gemini_tools, video
from tests.support.waiting import eventually

# Where one object holds another.
_HELD = {
    "candidates": "Candidate",
    "answer": "Candidate",
    "contents": "Content",
    "parts": "Part",
    "inlineData": "Blob",
    "fileData": "FileData",
    "videoMetadata": "VideoMetadata",
    "usageMetadata": "UsageMetadata",
    "promptTokensDetails": "ModalityTokenCount",
    "promptFeedback": "PromptFeedback",
    "safetyRatings": "SafetyRating",
    "safetySettings": "SafetySetting",
    "citationMetadata": "CitationMetadata",
    "groundingMetadata": "GroundingMetadata",
    "logprobsResult": "LogprobsResult",
}
_TEXT = {"content": {"parts": [{"text": "Hello"}]}}


def members(value):
    """Every name and value in a document, at any depth. A list's items each count as its value."""
    for each in value if isinstance(value, list) else [value]:
        for name, member in each.items() if isinstance(each, dict) else ():
            yield from ((name, item) for item in (member if isinstance(member, list) else [member]))
            yield from members(member)


class Tour:
    def __init__(self, gateway, provider):
        self.gateway, self.provider = gateway, provider
        self.objects = defaultdict(list)

    def keep(self, kind, document):
        self.objects[kind].append(document)
        for name, member in members(document):
            if name in _HELD:
                self.objects[_HELD[name]].append(member)
            elif name == "finishReason":
                self.objects["FinishReason"].append({member: member})
        return document

    def call(self, path, body=None, key=None):
        response = self.gateway.request("GET" if body is None else "POST", f"/v1beta/{path}", body, key=key)
        assert response.status == 200, response.text
        return response.json

    def upload(self, data, media_type):
        headers = {"content-type": "multipart/related; boundary=cut"}
        details = b'--cut\r\n\r\n{"file": {"displayName": "a"}}\r\n'
        body = details + b"--cut\r\nContent-Type: %b\r\n\r\n%b\r\n--cut--\r\n"
        return self.gateway.post("/upload/v1beta/files", body % (media_type.encode(), data), headers).json[
            "file"
        ]

    def requests(self):
        self.provider.answer(says("Hi"))
        for body, _ in samples.REQUESTS.values():
            self.call("models/gemini/m:generateContent", body)
            self.keep("GenerateContentRequest", self.provider.body)

    def replies(self, finish_reasons, block_reasons):
        """In a batch no reply is passed on as it came: each is read, and written anew."""
        replies = [
            *(samples.reply(samples.CANDIDATE | {"finishReason": reason}) for reason in finish_reasons),
            *(samples.reply(serviceTier=tier) for tier in ("flex", "priority")),
            *map(samples.blocked, block_reasons),
        ]
        self.provider.answer(lambda seen: whole(replies[int(seen.body["contents"][0]["parts"][0]["text"])]))
        path = batches.start(self.gateway, None, batches.numbers(len(replies)), model="gemini/m")
        for sent, result in zip(replies, batches.results(self.gateway, None, path), strict=True):
            assert self.keep("GenerateContentResponse", result["response"]) == sent

    def files(self):
        for data in (video(2), b"Not a video"):
            name = self.keep("File", self.upload(data, "video/mp4"))["name"]
            eventually(lambda name=name: self.keep("File", self.call(name))["state"] != "PROCESSING")
        using = {"contents": [{"parts": [{"fileData": {"fileUri": name}}]}]}
        self.keep("ErrorEnvelope", self.gateway.post("/v1beta/models/gemini/m:generateContent", using).json)
        self.keep("File", self.call("files:register", {"uris": ["gs://bucket/a.pdf"]})["files"][0])

    def caches(self):
        content = hello("gemini") | {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "tools": gemini_tools("weather"),
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        }
        self.provider.answer(
            lambda seen: whole({"totalTokens": 9}) if "count" in seen.path else says("Hi")(seen)
        )
        cache = self.call(
            "cachedContents", content | {"model": "gemini/m", "displayName": "a", "ttl": "600s"}
        )
        using = hello("gemini") | {"cachedContent": cache["name"]}
        self.call("models/gemini/m:generateContent", using)
        life = datetime.fromisoformat(cache["expireTime"]) - datetime.fromisoformat(cache["createTime"])
        assert 500 < life.total_seconds() <= 600 and not content.keys() & cache.keys()
        # What is input only shows in its effect.
        self.keep("CachedContent", cache | self.provider.body | {"ttl": life})
        self.keep(
            "CountTokensResponse", self.call("models/gemini/m:countTokens", {"generateContentRequest": using})
        )

    def embeddings(self):
        usage = {"promptTokenCount": 1, "promptTokenDetails": [{"modality": "TEXT", "tokenCount": 1}]}
        vector = whole({"embeddings": [{"values": [0.5, 0.5]}], "usageMetadata": usage})
        self.provider.answer(vector)
        self.keep("EmbedContentResponse", self.call("models/gemini/m:embedContent", _TEXT))
        self.keep(
            "BatchEmbedContentsResponse",
            self.call("models/gemini/m:batchEmbedContents", {"requests": [_TEXT]}),
        )
        listed = {"requests": {"requests": [{"request": _TEXT, "metadata": {"n": 1}}, {"request": {}}]}}
        inline = self.watch(self.embed_batch(listed), "SUCCEEDED")
        assert inline["batchStats"]["requestCount"] == "2"
        self.keep("EmbedContentBatch", {"inputConfig": listed})
        file = self.upload(json.dumps({"key": "a", "request": _TEXT}).encode(), "application/jsonl")
        self.watch(self.embed_batch({"fileName": file["name"]}), "SUCCEEDED")

        self.provider.answer(Answer([0.3, *vector.chunks]))
        many = {"requests": {"requests": [{"request": _TEXT}] * 500}}
        account, name = new_key(self.gateway), self.embed_batch(many)
        self.watch(name, "RUNNING")
        self.call(f"{name}:cancel", {})
        self.watch(name, "CANCELLED")
        colleague, name = (
            new_key(self.gateway, project=account["project"]),
            self.embed_batch(many, account["key"]),
        )
        admin(self.gateway, "DELETE", f"/keys/{account['id']}")
        self.watch(name, "FAILED", colleague["key"])

    def expiry(self):
        """For a gateway whose batches expire at once."""
        self.provider.answer(Answer([60]))
        self.watch(self.embed_batch({"requests": {"requests": [{"request": _TEXT}]}}), "EXPIRED")

    def embed_batch(self, source, key=None):
        body = {"batch": {"displayName": "a", "priority": 1, "inputConfig": source}}
        operation = self.call("models/gemini/m:asyncBatchEmbedContent", body, key)
        return self.keep("EmbedContentBatch", operation["metadata"])["name"]

    def watch(self, name, state, key=None):
        eventually(lambda: self.call(name, key=key)["metadata"]["state"].endswith(state))
        return self.keep("EmbedContentBatch", self.keep("Operation", self.call(name, key=key))["metadata"])

    def media(self):
        for error in (None, {"code": 3, "message": "No"}):
            media = MediaProvider(self.provider, ready=False)
            name = self.call("models/gemini/m:predictLongRunning", PROMPT)["name"]
            self.keep("GeneratedFile", self.call("generatedFiles")["generatedFiles"][0])
            media.error, media.ready = error, True
            self.keep("Operation", finished(self.gateway, name))
            self.keep("GeneratedFile", self.call("generatedFiles")["generatedFiles"][0])
            self.keep("File", self.call("files")["files"][0])

    def answers(self):
        passages = [{"id": "p1", "content": {"parts": [{"text": "The sky is blue."}]}}]
        body = hello("gemini", "What colour is the sky?") | {
            "answerStyle": "ABSTRACTIVE",
            "inlinePassages": {"passages": passages},
        }
        self.provider.answer(says("The sky is blue."), verdict(0.9))
        self.keep("GenerateAnswerResponse", self.call("models/openai-chat/m:generateAnswer", body))
        self.provider.answer(whole(samples.blocked("SAFETY")))
        self.keep("GenerateAnswerResponse", self.call("models/gemini/m:generateAnswer", body))

    def models_and_errors(self):
        for model in self.call("models?pageSize=1000")["models"]:
            self.keep("Model", model)
        self.provider.answer(whole({"error": {"message": "Slow down"}}, 429, **{"retry-after": "7"}))
        for method, path, body in (
            ("POST", "models/openai-chat/m:generateContent", hello("gemini")),
            ("POST", "models/gemini/m:generateContent", {}),
            ("GET", "models/none", None),
            ("GET", "files/none", None),
            ("PUT", "files", None),
        ):
            self.keep("ErrorEnvelope", self.gateway.request(method, f"/v1beta/{path}", body).json)
