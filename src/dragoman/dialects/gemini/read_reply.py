"""A Gemini provider's replies."""

from itertools import zip_longest

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from dragoman.core.calls import new_id
from dragoman.core.errors import bad_upstream
from dragoman.core.events import Finish, Logprobs, Reason, TokenLogprob
from dragoman.core.messages import Opaque, Part, Text, Thinking, ToolCall
from dragoman.core.usage import TokenCount, Usage
from dragoman.dialects.common.reader import ReadOptions, ReplyReader, Track
from dragoman.dialects.common.wire import ABSENT, decode, encode, extend, gather, present, to_json
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.errors import read_error
from dragoman.dialects.gemini.grounding import Findings
from dragoman.dialects.gemini.partial_calls import PartialCall, is_partial
from dragoman.dialects.gemini.parts import is_plain_text, read_part
from dragoman.dialects.gemini.usage import read_modalities, read_usage
from dragoman.dialects.gemini.wire import NAME

# Any other reason, such as MALFORMED_FUNCTION_CALL or one that Google adds later, is a failure.
_REASONS: dict[str, Reason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "SAFETY": "content_filter",
    "RECITATION": "content_filter",
    "LANGUAGE": "content_filter",
    "OTHER": "content_filter",
    "BLOCKLIST": "content_filter",
    "PROHIBITED_CONTENT": "content_filter",
    "SPII": "content_filter",
    "IMAGE_SAFETY": "content_filter",
    "IMAGE_PROHIBITED_CONTENT": "content_filter",
    "IMAGE_OTHER": "content_filter",
    "IMAGE_RECITATION": "content_filter",
    "MODEL_ARMOR": "content_filter",
    "ESCALATION": "content_filter",
    "PUP_LIMITED_DISABLED": "content_filter",
}
_decode_frame = msgspec.json.Decoder(wire.GenerateResponse).decode


class GeminiReader(ReplyReader):
    dialect = NAME
    trailer = b'"usageMetadata":'

    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._usage = ABSENT
        self._findings: dict[int, Findings] = {}
        self._partial: dict[int, PartialCall] = {}

    def read_usage(self) -> Usage | None:
        if not present(self._usage):
            return None
        metadata = decode(self._usage, wire.UsageMetadata, "usageMetadata")
        if metadata.trafficType:
            self.extras = extend(self.extras, NAME, ("usageMetadata", "trafficType"), metadata.trafficType)
        usage = read_usage(metadata)
        if self._findings:
            usage.searches = sum(findings.searches for findings in self._findings.values())
        return usage if usage.total else None

    def read_frame(self, payload: bytes) -> bytes | None:
        try:
            frame = _decode_frame(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if payload[:1] == b"[" and self.streamed:  # From a server that ignores `alt=sse`.
                self.read_payloads([bytes(each).replace(b"\n", b" ") for each in decode(payload, list[Raw])])
                return None
            frame = decode(payload, wire.GenerateResponse)
        if frame.error is not ABSENT and present(frame.error):
            raise read_error(200, payload)
        if not self.started:
            self.start(frame.responseId, frame.modelVersion)
            if present(frame.createTime):
                self.extras = extend(self.extras, NAME, ("createTime",), frame.createTime)
        if frame.usageMetadata is not ABSENT:
            self._usage = frame.usageMetadata
        for position, candidate in enumerate(frame.candidates or ()):
            index = candidate.index or position
            self._read_candidate(candidate, self.tracks.get(index) or self.track(index))
        if frame.promptFeedback:
            self._read_feedback(frame.promptFeedback)
        if frame.modelStatus is not ABSENT:
            self.extras = extend(self.extras, NAME, ("modelStatus",), frame.modelStatus)
        return payload

    def _read_feedback(self, feedback: wire.PromptFeedback) -> None:
        self.extras = extend(self.extras, NAME, ("promptFeedback",), to_json(feedback))
        if feedback.blockReason:
            message = feedback.blockReasonMessage or f"The prompt was blocked: {feedback.blockReason}"
            self.track(0).finish = Finish("content_filter", feedback.blockReason, NAME, message, True)

    def _read_candidate(self, candidate: wire.Candidate, track: Track) -> None:
        if candidate.logprobsResult:
            track.events.append(Logprobs(track.index, _read_logprobs(candidate.logprobsResult)))
        if candidate.content and candidate.content.parts:
            for item in candidate.content.parts:
                if item.text and is_plain_text(item):
                    track.text(item.text)
                else:
                    self._read_part(item, track)
        reason = candidate.finishReason
        if reason and reason != "FINISH_REASON_UNSPECIFIED":
            track.finish = Finish(_REASONS.get(reason, "failed"), reason, NAME, candidate.finishMessage)
        if candidate.unknown:
            self._read_findings(candidate.unknown, track)
        if candidate.unknown or candidate.safetyRatings or candidate.avgLogprobs is not None:
            ratings, average = candidate.safetyRatings, candidate.avgLogprobs
            found = gather(NAME, ((), candidate), safetyRatings=ratings, avgLogprobs=average)
            if found and track.extras:
                found.fields = track.extras.fields | found.fields
            track.extras = found or track.extras

    def _read_findings(self, fields: dict[str, Raw], track: Track) -> None:
        for field in Findings.FIELDS:
            if field in fields:
                value = fields.pop(field) if self.options.translating else fields[field]
                self._findings.setdefault(track.index, Findings()).add(field, value)

    def wind_up(self) -> None:
        for index, partial in self._partial.items():
            self.tracks[index].whole(replace(partial.call, arguments="{"))  # Cut short, so not to be run.
        if self._findings and self.options.translating:
            for index, findings in self._findings.items():
                findings.tell(self.tracks[index], self.options.losses)

    def _read_part(self, item: wire.Part, track: Track) -> None:
        part: Part
        if item.functionCall and track.index in self._partial:
            self._continue_call(item.functionCall, track)
            return
        if item.functionResponse:  # From a tool that Google ran itself.
            part = Opaque(NAME, "functionResponse", {"functionResponse": to_json(item.functionResponse)})
        else:
            part = read_part(item, "candidates[].content.parts[]")
        if item.unknown and "toolCall" in item.unknown:
            self._findings.setdefault(track.index, Findings()).add("toolCall", item.unknown["toolCall"])
        part.signature = self.sign(item.thoughtSignature) if item.thoughtSignature else None
        if type(part) is Opaque and part.hosted and self.options.translating and part.signature:
            # Google wants these back in a tool loop, whole, and other dialects can carry only signatures.
            track.whole(Thinking("", signature=self.sign(encode(to_json(item)).decode())))
            part.signature = None
        if isinstance(part, Text | Thinking):
            track.prose(part)
            return
        if isinstance(part, ToolCall):
            part.name = self.tool_name(part.name)
            if not part.id:
                part.id, part.minted_id = new_id("call_"), True
            if part.extras and item.functionCall and is_partial(item.functionCall):
                part.extras, self._partial[track.index] = None, PartialCall(part)
                self._continue_call(item.functionCall, track)
                return
        track.whole(part)

    def _continue_call(self, fragment: wire.FunctionCall, track: Track) -> None:
        track.size += 1
        if self._partial[track.index].add(fragment):
            track.whole(self._partial.pop(track.index).call)


def _read_logprobs(result: wire.LogprobsResult) -> list[TokenLogprob]:
    return [
        TokenLogprob(
            chosen.token,
            chosen.logProbability,
            chosen.tokenId,
            alternatives=[
                TokenLogprob(other.token, other.logProbability, other.tokenId)
                for other in (top.candidates if top else ())
            ],
        )
        for chosen, top in zip_longest(result.chosenCandidates, result.topCandidates)
        if chosen
    ]


def read_count(body: bytes) -> TokenCount:
    reply = decode(body, wire.CountResponse)
    if reply.totalTokens is None and reply.unknown:
        raise bad_upstream("sent no token count")
    return TokenCount(
        reply.totalTokens or 0, gather(NAME, ((), reply)), read_modalities(reply.promptTokensDetails)
    )
