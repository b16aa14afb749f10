"""A reply's parts as content blocks, for an Anthropic client."""

from itertools import pairwise

from dragoman.core.hosted import Citation
from dragoman.core.losses import Losses
from dragoman.core.messages import Media, Opaque, Part, Signature, Text, Thinking, ToolCall, decoded
from dragoman.core.replies import Candidate
from dragoman.dialects.anthropic.blocks import write_call_id, write_thinking
from dragoman.dialects.anthropic.hosted import DIRECT, StepWriter, write_citation
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.common.envelopes import Envelope
from dragoman.dialects.common.media import write_base64
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import as_object


def carrier(signature: Signature, *, leading: bool = False) -> Document:
    """Only a thinking block has a place for a signature, so an empty one stands beside the signed block."""
    return write_thinking("", Envelope(signature, detached=True, leading=leading).seal())


class ContentWriter:
    def __init__(
        self, losses: Losses, hide_thinking: bool, ends_with_answer: bool, call_ids: list[str]
    ) -> None:
        self._call_ids = call_ids
        self.losses = losses
        self.hide_thinking = hide_thinking
        # The client takes the last block for the answer, so no carrier may follow that.
        self.ends_with_answer = ends_with_answer
        self._steps = StepWriter()

    def whole(self, candidate: Candidate) -> list[Document]:
        blocks: list[Document] = []
        parts, offset, unplaced = _steps_first(candidate.parts), 0, candidate.citations
        last_text = next((part for part in reversed(parts) if type(part) is Text and part.text), None)
        for part in parts:
            if type(part) is Text:
                text = decoded(part.text)
                if text and candidate.citations:
                    end = offset + len(text)
                    here = [each for each in unplaced if each.start < end or part is last_text]
                    unplaced = [each for each in unplaced if each.start >= end or each.end > end]
                    blocks += self._cited(text, offset, here)
                    offset = end
                elif text:
                    blocks.append({"type": "text", "text": text, "citations": None})
                if part.extras:
                    self.losses.discard(part.extras, part.path)
            elif type(part) is Thinking:
                blocks.append(self.thinking(part))
                continue
            elif type(part) is ToolCall:
                if arguments := as_object(part.arguments):
                    blocks += [carrier(part.signature, leading=True)] if part.signature else []
                    blocks.append({**self.call(part), "input": arguments})
                else:
                    self.losses.drop("content[].input")
                continue
            else:
                blocks += self.other(part)
            if part.signature:
                blocks += self.trailing(part.signature, part is parts[-1])
        if last_text is None and candidate.citations:
            self.losses.drop("citations")
        return blocks

    def trailing(self, signature: Signature, last: bool) -> list[Document]:
        if last and self.ends_with_answer:
            self.losses.drop("signature")
            return []
        return [carrier(signature)]

    def thinking(self, part: Thinking) -> Document:
        signature = part.signature
        if signature and signature.dialect == NAME:
            return write_thinking(part.text, signature.value)
        if self.hide_thinking:  # The model may need the text back, so it travels in the signature.
            return write_thinking("", Envelope(None, [(part.text, signature)]).seal())
        return write_thinking(part.text, Envelope(signature).seal())

    def call(self, part: ToolCall) -> Document:
        block: Document = {
            "type": "tool_use",
            "id": write_call_id(part.id, self._call_ids),
            "name": part.name,
            "input": {},
        }
        if part.extras:
            self.losses.carry(part.extras, NAME, block, part.path)
        block.setdefault("caller", DIRECT)
        return block

    def other(self, part: Part) -> list[Document]:
        if type(part) is Opaque and part.dialect == NAME:
            return [part.body]
        if type(part) is Opaque and part.step:
            return self._steps.write(part.step)
        if type(part) is Media and part.kind == "image":
            source: Document = {"type": "url", "url": part.url}
            if part.data is not None:
                source = {"type": "base64", "media_type": part.media_type, "data": write_base64(part.data)}
            return [{"type": "image", "source": source}]
        self.losses.drop(part.label if type(part) is Opaque else part.path or "media")
        return []

    def citation(self, citation: Citation) -> object:
        written = write_citation(citation)
        if written is None:
            self.losses.drop("citations")
        return written

    def _cited(self, text: str, offset: int, citations: list[Citation]) -> list[Document]:
        """The text in pieces, each with the citations that cover it."""
        spans = [
            (min(max(each.start - offset, 0), len(text)), min(max(each.end - offset, 0), len(text)), written)
            for each in citations
            if (written := self.citation(each))
        ]
        cuts = sorted({0, len(text), *(at for start, end, _ in spans if start < end for at in (start, end))})
        blocks = []
        for left, right in pairwise(cuts):
            # A citation without a span goes with the text before its place.
            covering = [
                written
                for start, end, written in spans
                if (start <= left and right <= end if start < end else left < max(start, 1) <= right)
            ]
            blocks.append({"type": "text", "text": text[left:right], "citations": covering or None})
        return blocks


def _steps_first(parts: list[Part]) -> list[Part]:
    """Some providers tell of a search after the answer that rests on it."""
    end = len(parts)
    while end and type(last := parts[end - 1]) is Opaque and last.dialect != NAME and last.step:
        if last.step.kind not in ("search", "fetch"):
            break
        end -= 1
    if end == len(parts):
        return parts
    start = next((at for at, part in enumerate(parts[:end]) if type(part) is not Thinking), end)
    return [*parts[:start], *parts[end:], *parts[start:end]]
