"""A provider with OpenAI's, Anthropic's and Gemini's batch APIs. It echoes prompts of the form `<text>`."""

import asyncio
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from aiohttp import web

from tests.support.dialects import PROVIDER_KEY, says
from tests.support.provider import MockProvider, Seen

_FAILURES = {"invalid": (400, "invalid_request_error", 3), "broken": (500, "api_error", 13)}


def _prompt(body):
    return re.search(r"<(.*?)>", json.dumps(body))[1]


def _api(path):
    return path.startswith("/v1/messages"), path.startswith("/v1beta")


def _reply(path, body, prefix=""):
    if "mbed" in path:
        vector = [float(len(_prompt(body))), 1.0]
        if path.endswith("/embeddings"):
            return {"data": [{"index": 0, "embedding": vector}], "usage": {"prompt_tokens": 10}}
        return {"embedding": {"values": vector}, "tokenCount": "10"}
    answer = says(prefix + _prompt(body))(Seen(path, {}, json.dumps(body).encode()))
    return json.loads(answer.chunks[-1])


@dataclass
class Job:
    id: str
    path: str
    requests: list  # Labels and bodies.
    fields: dict = field(default_factory=dict)
    cancelled: bool = False
    deleted: bool = False

    def outcomes(self):
        """Last first. A cancelled job has finished only its first request."""
        for at, (label, body) in reversed(list(enumerate(self.requests))):
            ran = not (self.cancelled and at)
            failure = _FAILURES.get(_prompt(body)) if ran else None
            yield label, _reply(self.path, body) if ran and not failure else None, failure


class BatchProvider(MockProvider):
    def __init__(self):
        self._ids = count()
        self.reset()
        super().__init__()

    def reset(self):
        self.jobs, self.files, self.live = {}, {}, []
        self.working = False  # While true, no job ends unless it is cancelled.
        self.mute = False  # It takes submissions, and never answers them.
        self.refusals = []  # The statuses of the next submissions.
        self.stall = False  # Results stop after their first line.

    @property
    def is_clean(self):
        return not self.files and all(job.deleted or "endpoint" in job.fields for job in self.jobs.values())

    def _ended(self, job):
        return job.cancelled or not self.working

    async def _handle(self, request):
        assert any(PROVIDER_KEY in value for value in request.headers.values())
        path = request.path
        if path.startswith("/v1/files"):
            reply = await self._files(request, *path.split("/")[3:])
        elif "batch" not in path.lower():
            self.live.append(body := await request.json())
            reply = _reply(path, body, "live ")
        else:
            reply = await self._batches(request)
        return web.json_response(reply) if isinstance(reply, dict) else reply

    async def _batches(self, request):
        path = request.path
        if path.startswith("/v1/messages"):
            assert request.headers["anthropic-version"]
            read, show = self._read_anthropic, self._show_anthropic
        elif path.startswith("/v1beta"):
            read, show = self._read_gemini, self._show_gemini
        else:
            read, show = self._read_openai, self._show_openai
        if named := re.search(r"batches/(\w+)", path):
            job = self.jobs[named[1]]
            job.cancelled |= path.endswith("cancel")
            job.deleted |= request.method == "DELETE"
            return await self._send(request, _anthropic_lines(job)) if "results" in path else show(job)
        if request.method == "GET":
            shown = [show(job) for job in reversed(self.jobs.values()) if _api(job.path) == _api(path)]
            return {"operations": shown} if "v1beta" in path else {"data": shown, "has_more": False}
        if self.refusals:
            refusal = {"error": {"message": "No"}}
            return web.json_response(refusal, status=self.refusals.pop(0), headers={"retry-after": "0.1"})
        job = Job(f"job{next(self._ids)}", *read(path, await request.json()))
        self.jobs[job.id] = job
        await asyncio.sleep(60 * self.mute)
        return show(job)

    async def _send(self, request, lines):
        response = web.StreamResponse()
        await response.prepare(request)
        for line in lines:
            await response.write(json.dumps(line).encode() + b"\n")
            await asyncio.sleep(60 * self.stall)
        return response

    async def _files(self, request, id=None, content=None):
        if request.method == "POST":
            form, id = await request.post(), f"file{next(self._ids)}"
            assert form["purpose"] == "batch"
            with form["file"].file as file:
                self.files[id] = form["file"].filename, list(map(json.loads, file))
        elif request.method == "DELETE":
            self.files.pop(id, None)
        elif content:
            return await self._send(request, self.files[id][1])
        else:
            return {"data": [{"id": id, "filename": name} for id, (name, _) in self.files.items()]}
        return {"id": id}

    def _read_openai(self, path, body):
        lines = self.files[body["input_file_id"]][1]
        assert body["completion_window"] == "24h"
        assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
        return body["endpoint"], [(line["custom_id"], line["body"]) for line in lines], body

    def _show_openai(self, job):
        if self._ended(job) and "status" not in job.fields:
            job.fields["status"] = "cancelled" if job.cancelled else "completed"
            for label, reply, failure in job.outcomes():
                line = {"custom_id": label, "response": {"status_code": 200, "body": reply}, "error": None}
                if failure:
                    line["response"] = {"status_code": failure[0], "body": {"error": {"message": "No"}}}
                elif not reply:
                    line |= {"response": None, "error": {"code": "batch_cancelled"}}
                kind = "output" if reply else "error"
                job.fields[f"{kind}_file_id"] = job.id + kind
                self.files.setdefault(job.id + kind, (kind, []))[1].append(line)
        return {"id": job.id, "created_at": int(time.time()), "status": "in_progress", **job.fields}

    def _read_anthropic(self, path, body):
        assert all(re.fullmatch(r"[\w-]{1,64}", each["custom_id"]) for each in body["requests"])
        return "/v1/messages", [(each["custom_id"], each["params"]) for each in body["requests"]]

    def _show_anthropic(self, job):
        return {
            "id": job.id,
            "created_at": datetime.now(UTC).isoformat(),
            "processing_status": "ended" if self._ended(job) else "in_progress",
            "request_counts": {"processing": len(job.requests), "succeeded": 0},
        }

    def _read_gemini(self, path, body):
        requests = body["batch"]["inputConfig"]["requests"]["requests"]
        return path, [(each["metadata"], each["request"]) for each in requests], body["batch"]

    def _show_gemini(self, job):
        metadata = {"displayName": job.fields["displayName"], "state": "BATCH_STATE_RUNNING"}
        if self._ended(job):
            lines = [
                {"metadata": label, "response": reply}
                if reply
                else {"metadata": label, "error": {"code": failure[2] if failure else 1, "message": "No"}}
                for label, reply, failure in job.outcomes()
            ]
            metadata["state"] = "BATCH_STATE_CANCELLED" if job.cancelled else "BATCH_STATE_SUCCEEDED"
            metadata["output"] = {"inlinedResponses": {"inlinedResponses": lines}}
        return {"name": f"batches/{job.id}", "metadata": metadata, "done": self._ended(job)}


def _anthropic_lines(job):
    for label, reply, failure in job.outcomes():
        result = {"type": "succeeded", "message": reply} if reply else {"type": "canceled"}
        if failure:
            error = {"type": "error", "error": {"type": failure[1], "message": "No"}}
            result = {"type": "errored", "error": error}
        yield {"custom_id": label, "result": result}
