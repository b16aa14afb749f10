"""The smaller things that clients and providers send."""

from collections.abc import AsyncIterator, Callable
from functools import partial

from msgspec import Raw

from dragoman.core.batches import Batch
from dragoman.core.calls import Call
from dragoman.core.errors import GatewayError
from dragoman.core.losses import Losses
from dragoman.core.messages import Signature
from dragoman.dialects import anthropic, gemini, merge, openai_chat, openai_responses
from dragoman.dialects.anthropic import batches as anthropic_batches
from dragoman.dialects.common import envelopes, media
from dragoman.dialects.common.wire import decode, encode
from dragoman.dialects.gemini import answers, batch_lines, interactions, read_predict, resources
from dragoman.dialects.gemini import batches as gemini_batches
from dragoman.dialects.gemini import embeddings as gemini_embeddings
from dragoman.dialects.merge import read_request as merge_requests
from dragoman.dialects.merge import write_reply as merge_replies
from dragoman.dialects.openai_chat import batches, embeddings, images, moderation_requests, moderations
from dragoman.gateway.pipeline import PROVIDER_SIDES
from dragoman.jobs.lines import check_opening, read_items
from dragoman.server.openai_batches import _CHAT
from fuzz import seeds, translation
from fuzz.harness import Target, finish, refusals, valid_json
from fuzz.mutation import dump
from tests.support import samples
from tests.support.dialects import USAGE, hello
from tests.support.media import ENCODED, PICTURE, PROMPT

_EMBEDDERS = {
    embeddings.read_embed_request: embeddings.write_embeddings,
    merge_requests.read_embed_request: merge_replies.write_embeddings,
    partial(gemini_embeddings.read_embed_request, model="m"): gemini_embeddings.write_embeddings,
    partial(gemini_embeddings.read_batch_embed_request, model="m"): gemini_embeddings.write_embeddings,
}
_CONTENT = {"parts": [{"text": "Hi"}]}
_TO_EMBED = [
    {"model": "m", "input": ["a"], "dimensions": 2, "encoding_format": "base64"},
    {"model": "m", "input": "a"},
    {"content": _CONTENT, "taskType": "RETRIEVAL_QUERY", "outputDimensionality": 2},
    {"requests": [{"model": "models/m", "content": _CONTENT}]},
]
_BATCH = Batch(
    id="b",
    created_at=0,
    updated_at=0,
    expires_at=0,
    project="p",
    key="k",
    customer=None,
    tags={},
    strict=False,
    format="",
    model="m",
    details={"endpoint": "/v1/chat/completions", "headers": {}},
)


def _each(data: bytes, *checks: Callable[[bytes], object]) -> None:
    for check in checks:
        with refusals():
            check(data)


def _embedding_request(read: Callable, data: bytes) -> None:
    request = read(data)
    for model in translation.models():
        with refusals():
            write = PROVIDER_SIDES[model.provider.dialect].write_embed
            valid_json(write(request, model.model, model.profile, Losses()).encoded(), "embed")


def _media_request(read: Callable, data: bytes) -> None:
    request = read(data)
    for side in PROVIDER_SIDES.values():
        with refusals():
            if side.media:
                valid_json(encode(side.media.write(request, "m", Losses()).document), "media")


def _cache(data: bytes) -> None:
    cache = resources.read_cache(data)
    cache.expiry()
    translation.send_everywhere(cache.prefix())


def check_resource(data: bytes) -> None:
    call = Call("gemini")
    _each(
        data,
        *(partial(_embedding_request, read) for read in _EMBEDDERS),
        *(
            partial(_media_request, partial(read_predict.read_predict, model="m", medium=each))
            for each in ("image", "video")
        ),
        partial(
            _media_request,
            lambda body: images.read_images_request(images.read_options(body, False), [], False, call),
        ),
        _cache,
        resources.read_file_details,
        read_predict.read_operation_name,
        partial(resources.read_new_expiry, query={"updateMask": "ttl"}),
        partial(answers.read_answer_request, model="m"),
        partial(gemini_batches.read_new_batch, model="m"),
        partial(gemini_batches.read_changes, query={"updateMask": "priority"}, batch=_BATCH),
        partial(batches.read_new_batch, call=call),
        partial(anthropic_batches.read_new_batch, call=call),
        partial(moderation_requests.read_moderation_request, call=call),
    )


def _embeddings(read: Callable, data: bytes) -> None:
    reply = read(data)
    for (read_request, write), asked in zip(_EMBEDDERS.items(), _TO_EMBED, strict=True):
        if len(reply.vectors) == 1:  # The pipeline refuses any other number.
            valid_json(write(read_request(dump(asked)), reply, Call("gemini")), "embeddings")


def check_answer(data: bytes) -> None:
    _each(data, moderations.read_result)
    for side in PROVIDER_SIDES.values():
        _each(data, side.read_count, partial(_embeddings, side.read_embeddings))
        if side.media:
            _each(data, side.media.read_images, side.media.read_progress)


def check_error(data: bytes) -> None:
    for side in PROVIDER_SIDES.values():
        error = side.read_error((400, 429, 500)[len(data) % 3], data)
        for client in (anthropic, gemini, interactions, merge, openai_chat, openai_responses):
            valid_json(encode(client.CLIENT.write_error(error).body), "error")


async def _batch(data: bytes) -> None:
    async def pieces() -> AsyncIterator[bytes]:
        for at in range(0, len(data), 100):
            yield data[at : at + 100]

    check_opening(data)
    survey = batches.Survey()
    async for items in read_items(pieces(), 20_000):
        for item in items:
            with refusals():
                survey.add(item)
            for form in (_CHAT, anthropic_batches.FORMAT, batch_lines.GENERATION, batch_lines.EMBEDDING):
                outcome: bytes | GatewayError = b"{}"
                try:
                    form.read(_BATCH, item, Call(form.dialect))
                except GatewayError as error:
                    outcome = error
                valid_json(form.write_result(_BATCH, item, outcome), form.name)


def check_media(data: bytes) -> None:
    media.sniff(data)
    for read in (media.read_url, media.read_base64_or_url):
        with refusals():
            found = read(decode(data, Raw), "url")
            if found.data:
                media.decode_text(found.data, found).encode()


def check_envelope(data: bytes) -> None:
    signature = envelopes.unseal(samples.b64(b"dragoman1" + data), "gemini", "signature").signature
    if signature:
        envelopes.unpack_work(signature, "signature")


_CHAT_BODY, _CLAUDE_BODY = seeds.smallest("openai-chat"), seeds.smallest("anthropic")
LINES = [
    {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": _CHAT_BODY},
    {"custom_id": "b", "params": _CLAUDE_BODY},
    {"key": "c", "metadata": {"a": 1}, "request": hello("gemini")},
]
_RESOURCES = [
    *_TO_EMBED,
    {"model": "models/m", "ttl": "60.5s", "displayName": "a", **hello("gemini")},
    {"expireTime": "2100-01-01T00:00:00Z"},
    {"file": {"name": "files/a", "displayName": "a", "sizeBytes": "1"}},
    {**PROMPT, "parameters": {"sampleCount": 1, "aspectRatio": "16:9", "durationSeconds": 4}},
    {"model": "m", "prompt": "a", "size": "1024x1024", "n": 1},
    {
        **hello("gemini"),
        "answerStyle": "ABSTRACTIVE",
        "inlinePassages": {"passages": [{"id": "a", "content": _CONTENT}]},
    },
    {"batch": {"displayName": "a", "priority": "1", "inputConfig": {"requests": {"requests": LINES[2:]}}}},
    {
        "input_file_id": "file-a",
        "endpoint": "/v1/chat/completions",
        "completion_window": "24h",
        "metadata": {"a": "b"},
    },
    {"requests": LINES[1:2]},
]
_ANSWERS = [
    {"data": [{"index": 0, "embedding": [0.5, 1]}], "usage": USAGE, "model": "m"},
    {"data": [{"index": 0, "embedding": "AAAAAAAAAAA="}]},
    {"embeddings": [{"values": [0.5]}], "usageMetadata": {"promptTokenCount": 1}},
    {"embedding": [0.5], "inputTextTokenCount": 1},
    {"totalTokens": 1, "input_tokens": 1, "inputTokens": 1},
    {"data": [{"b64_json": ENCODED}], "usage": {"input_tokens": 1, "output_tokens": 1}},
    {"predictions": [{"bytesBase64Encoded": ENCODED, "mimeType": "image/png"}]},
    {
        "name": "a",
        "done": True,
        "response": {"generateVideoResponse": {"generatedSamples": [{"video": {"uri": "a"}}]}},
    },
    {"id": "a", "status": "completed", "progress": 1, "seconds": "4"},
    {"results": [{"flagged": True, "categories": {"hate": True}, "category_scores": {"hate": 0.5}}]},
]
_ERRORS = [
    {
        "type": "error",
        "error": {"type": "rate_limit_error", "message": "Try again in 1.5s", "code": "a", "param": "b"},
    },
    {
        "error": {
            "code": 429,
            "message": "a",
            "status": "RESOURCE_EXHAUSTED",
            "details": [
                {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s"},
                {
                    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
                    "violations": [{"quotaId": "a", "quotaValue": "1"}],
                },
            ],
        }
    },
    [{"message": "prompt is too long: 2 tokens > 1 maximum", "__type": "ValidationException"}],
]
_URLS = [
    "data:text/plain;charset=utf-16;base64,//5hAA==",
    "data:,a%20b",
    "http://media.invalid/a.png",
    ENCODED,
]
_WORK = Signature("hosted:anthropic", '[{"type":"server_tool_use"}]')
_ENVELOPE = media.from_base64(envelopes.Envelope(_WORK, [("a", _WORK)]).seal(), "")[9:]
_WORDS = ("dialects/gemini/*.py", "dialects/openai_chat/*.py", "dialects/common/openai_media.py")

TARGETS = {
    "resources": lambda: Target(check_resource, list(map(dump, _RESOURCES)), _WORDS),
    "answers": lambda: Target(check_answer, list(map(dump, _ANSWERS)), _WORDS),
    "errors": lambda: Target(check_error, list(map(dump, _ERRORS)), ("dialects/*/errors.py",)),
    "batch-lines": lambda: Target(
        lambda data: finish(_batch(data)), [*map(dump, LINES), b"\n".join(map(dump, LINES))]
    ),
    "media": lambda: Target(check_media, [*map(dump, _URLS), PICTURE, samples.pdf("a")]),
    "envelopes": lambda: Target(check_envelope, [_ENVELOPE]),
}
