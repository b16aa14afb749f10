"""Decides whether a message came through a gateway whole."""

from collections.abc import Sequence

from benchmarks.conversation import Answer, Reply, Request
from benchmarks.errors import WrongMessage


def check_reply(reply: Reply, answer: Answer) -> None:
    text = "".join(answer.pieces)
    if reply.text != text:
        raise WrongMessage(f"the reply's text differs: {len(reply.text)} characters, of {len(text)} sent")
    if not reply.finished:
        raise WrongMessage("the reply has no normal finish")
    if reply.output_tokens != len(answer.pieces):
        raise WrongMessage(f"the reply counts {reply.output_tokens} output tokens, not {len(answer.pieces)}")


def check_upstream_request(received: Request, sent: Request) -> None:
    _check_items("part", _parts(received), _parts(sent))
    _check_items("tool", received.tools, sent.tools)
    if received.max_tokens != sent.max_tokens:
        raise WrongMessage(f"the upstream output cap is {received.max_tokens}, not {sent.max_tokens}")
    if received.stream != sent.stream:
        raise WrongMessage(f"the upstream request has stream={received.stream}")


def _parts(request: Request) -> list[object]:
    # Dialects group parts into messages differently, so only roles and order are compared.
    return [(message.role, part) for message in request.messages for part in message.parts]


def _check_items(noun: str, received: Sequence[object], sent: Sequence[object]) -> None:
    for index, (arrived, expected) in enumerate(zip(received, sent, strict=False)):
        if arrived != expected:
            raise WrongMessage(
                f"upstream {noun} {index} is {arrived!r:.200}, which differs from {expected!r:.200}"
            )
    if len(received) != len(sent):
        raise WrongMessage(f"the upstream request has {len(received)} {noun}s, not {len(sent)}")
