"""A reply's parts as output items, with the events that open, fill and close each of them."""

from collections.abc import Mapping

from dragoman.core.calls import new_id
from dragoman.core.events import TokenLogprob
from dragoman.core.hosted import Citation, Step
from dragoman.core.losses import Losses
from dragoman.core.messages import Media, Opaque, Part, Signature, Text, Thinking, ToolCall
from dragoman.dialects.common.envelopes import Envelope
from dragoman.dialects.common.media import write_base64
from dragoman.dialects.common.openai_style import write_logprobs
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import as_object, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.client_tools import Identity, write_call
from dragoman.dialects.openai_responses.frames import Frames, delta_template
from dragoman.dialects.openai_responses.hosted import write_step
from dragoman.dialects.openai_responses.wire import NAME, OUR_MARK

_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "web_search_call": "ws",
    "code_interpreter_call": "ci",
    "image_generation_call": "ig",
}
_STAGES = {
    "web_search_call": ("in_progress", "searching", "completed"),
    "code_interpreter_call": ("in_progress", "interpreting", "completed"),
    "image_generation_call": ("in_progress", "generating", "completed"),
}


def item_id(kind: str, turn: str | None, at: int) -> str:
    """A stored item's id holds its turn's, so a reference to it needs no index."""
    prefix = _PREFIXES.get(kind, "item")
    return f"{prefix}_{turn}{at}" if turn else new_id(prefix + OUR_MARK)


class Output:
    """A message stays open until something else must be shown, because citations can come late."""

    def __init__(self, frames: Frames, tools: Mapping[str, Identity], losses: Losses) -> None:
        self.items: list[Document] = []
        self.template = b""  # For the deltas of the open item. Empty until the first of them has come.
        self.pieces: list[str] = []
        self.logprobs: list[Document] = []  # For the next text.
        self.turn: str | None = None  # Of a stored reply.
        self._frames = frames
        self._tools = tools
        self._losses = losses
        self._part: Part | None = None
        self._open: Document | None = None
        self._place: Document = {}
        self._texts: list[
            tuple[int, Document]
        ] = []  # Each message's block, and where it starts in the answer.
        self._length = 0
        self._signature: Signature | None = None  # Of the open message, or already shown for the open call.
        self._steps: list[Step] = []

    def start(self, part: Part) -> None:
        self._part, self.template = part, b""
        if type(part) is Text:
            if self._signature or part.native or self._steps:
                self.flush()
        elif type(part) is ToolCall:
            self.flush()
            self._seal(part.signature, detached=False)
            self._signature = part.signature
            tool = self._identity(part)
            if tool.type == "function":
                self._add(write_call(tool, part.id, ""))
                self.template = delta_template("response.function_call_arguments.delta", self._place)

    def delta(self, text: str) -> None:
        """The slow way, for the deltas that `template` does not cover."""
        part, frames = self._part, self._frames
        if type(part) is Text:
            block = self._texts[-1][1] if self._open else self._open_message(part)
            tokens, self.logprobs = self.logprobs, []
            block["logprobs"] += tokens
            if frames.on:
                kind, place = "response.output_text.delta", self._place | {"content_index": 0}
                frames.add(kind, **place, delta=text, logprobs=tokens)
                self.template = delta_template(kind, place | {"logprobs": []})
        elif type(part) is Thinking:
            self._open_reasoning(part)
            kind, place = "response.reasoning_summary_text.delta", self._place | {"summary_index": 0}
            frames.add("response.reasoning_summary_part.added", **place, part=_summary(""))
            frames.add(kind, **place, delta=text)
            self.template = delta_template(kind, place)
        elif self._open is None:
            return  # A call that has to be unwrapped, and so is shown when it is whole.
        self.pieces.append(text)

    def end(self, part: Part) -> None:
        self.template = b""
        if part.extras:
            self._losses.discard(part.extras, "output[]")
        if type(part) is Text:
            if self._open:
                self._signature = part.signature
            else:
                self._seal(part.signature, detached=False)
        elif type(part) is Thinking:
            self._end_reasoning(part)
        elif type(part) is ToolCall:
            self._end_call(part)
        elif type(part) is Opaque and part.dialect == NAME:
            self.flush()
            if part.body:
                self._whole(part.body)
        elif type(part) is Opaque and part.step:
            self._steps.append(part.step)
            if self._open is None and part.step.kind != "code":
                self.flush()
        elif type(part) is Media and part.kind == "image" and part.data:
            self.flush()
            image = {"type": "image_generation_call", "result": write_base64(part.data)}
            known = to_json(part.native) if isinstance(part.native, wire.Item) else None
            self._whole(known or image | {"output_format": part.media_type.partition("/")[2]})
            self._seal(part.signature, detached=True)
        elif isinstance(part, Media | Opaque) and not (type(part) is Opaque and part.hosted):
            self._losses.drop(part.label if isinstance(part, Opaque) else part.media_type)

    def score(self, tokens: list[TokenLogprob]) -> None:
        self.logprobs += write_logprobs(tokens)

    def cite(self, citation: Citation) -> None:
        source = citation.source
        started = [entry for entry in self._texts if entry[0] <= citation.start]
        if not (source.url and started):
            self._losses.drop("citations")
            return
        origin, block = started[-1]
        is_open = self._open is not None and self._open["type"] == "message" and block is self._texts[-1][1]
        end = citation.end - origin if is_open else min(citation.end - origin, len(block["text"]))
        note: Document = {"type": "url_citation", "url": source.url, "title": source.title or source.url}
        block["annotations"].append(note | {"start_index": citation.start - origin, "end_index": end})
        if is_open:
            at = len(block["annotations"]) - 1
            note = {"content_index": 0, "annotation_index": at, "annotation": block["annotations"][at]}
            self._frames.add("response.output_text.annotation.added", **self._place, **note)

    def flush(self, status: str = "completed") -> None:
        """Closes an open message, and shows the hosted tools' work that waited for that."""
        if self._open and self._open["type"] == "message":
            block = self._texts[-1][1]
            block["text"] = "".join(self.pieces)
            self._length += len(block["text"])
            self._open["content"] = [block]
            if self._frames.on:
                place = self._place | {"content_index": 0}
                self._frames.add(
                    "response.output_text.done", **place, text=block["text"], logprobs=block["logprobs"]
                )
                self._frames.add("response.content_part.done", **place, part=block)
            self._done(status)
            signature, self._signature = self._signature, None
            self._seal(signature, detached=True)
        steps, self._steps = self._steps, []
        while steps:
            step = steps.pop(0)
            paired = step.kind == "code" and steps and steps[0].kind == "code_result"
            for item in write_step(step, steps.pop(0) if paired else None):
                self._whole(item)

    def abandon(self) -> None:
        """After a failure. An unfinished item gets no closing event, or a client would act on it."""
        if self._open:
            self._open["status"] = "incomplete"
            if self._open["type"] == "message":
                self._open["content"] = [self._texts[-1][1] | {"text": "".join(self.pieces)}]

    def _identity(self, call: ToolCall) -> Identity:
        if isinstance(call.native, wire.Item) and call.native.namespace and call.name not in self._tools:
            return Identity("function", call.native.name or call.name, call.native.namespace)
        return self._tools.get(call.name) or Identity("function", call.name)

    def _add(self, item: Document, **unfilled: object) -> Document:
        if not item.get("id"):
            item["id"] = item_id(item["type"], self.turn, len(self.items))
        self._open, self._place = item, {"item_id": item["id"], "output_index": len(self.items)}
        if self._frames.on:
            shown = item | unfilled | ({} if item["type"] == "reasoning" else {"status": "in_progress"})
            self._frames.add("response.output_item.added", output_index=len(self.items), item=shown)
        self.items.append(item)
        return item

    def _done(self, status: str = "completed") -> None:
        assert self._open is not None
        if self._open["type"] != "reasoning":  # OpenAI refuses a reasoning item that comes back with one.
            self._open.setdefault("status", status)
        self._frames.add("response.output_item.done", output_index=len(self.items) - 1, item=self._open)
        self._open = None
        self.pieces.clear()

    def _whole(self, item: Document) -> None:
        kind = item["type"]
        self._add(item, **({"result": None} if kind == "image_generation_call" else {}))
        for stage in _STAGES.get(kind, ()):
            if stage == "interpreting" and item.get("code"):
                self._frames.add(
                    "response.code_interpreter_call_code.delta", **self._place, delta=item["code"]
                )
                self._frames.add("response.code_interpreter_call_code.done", **self._place, code=item["code"])
            self._frames.add(f"response.{kind}.{stage}", **self._place)
        self._done()

    def _seal(self, signature: Signature | None, detached: bool) -> None:
        """Only a reasoning item has room for a signature, so other parts' get one of their own."""
        if signature and not signature.placeholder:
            sealed = Envelope(signature, detached=detached).seal()
            self._whole({"type": "reasoning", "summary": [], "encrypted_content": sealed})

    def _open_message(self, part: Text) -> Document:
        self.flush()
        item: Document = {"type": "message", "role": "assistant", "content": []}
        if isinstance(part.native, wire.Item):
            item["phase"] = part.native.phase
        self._add(item)
        block: Document = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
        self._texts.append((self._length, block))
        self._frames.add("response.content_part.added", **self._place, content_index=0, part=block)
        return block

    def _open_reasoning(self, part: Thinking) -> Document:
        self.flush()
        own_id = part.native.id if isinstance(part.native, wire.Item) else None
        return self._add({"type": "reasoning", "id": own_id, "summary": []})

    def _end_reasoning(self, part: Thinking) -> None:
        if not (part.text or part.signature):
            return
        item = self._open if self._open and self._open["type"] == "reasoning" else self._open_reasoning(part)
        if part.text:
            item["summary"], place = [_summary(part.text)], self._place | {"summary_index": 0}
            self._frames.add("response.reasoning_summary_text.done", **place, text=part.text)
            self._frames.add("response.reasoning_summary_part.done", **place, part=item["summary"][0])
        if part.signature:
            # The text is sealed too: it is what was signed, and clients need not return a summary.
            item["encrypted_content"] = Envelope(thoughts=[(part.text, part.signature)]).seal()
        self._done()

    def _end_call(self, call: ToolCall) -> None:
        frames, item = self._frames, self._open
        if item is None:
            item = write_call(self._identity(call), call.id, call.arguments)
            self._add(item, **({"input": ""} if "input" in item else {}))
        if item["type"] == "function_call":
            item["arguments"] = call.arguments
            kind = "response.function_call_arguments.done"
            frames.add(kind, **self._place, name=item["name"], arguments=call.arguments)
        elif item["type"] == "custom_tool_call":
            frames.add("response.custom_tool_call_input.delta", **self._place, delta=item["input"])
            frames.add("response.custom_tool_call_input.done", **self._place, input=item["input"])
        self._done("completed" if as_object(call.arguments) else "incomplete")
        shown, self._signature = self._signature, None
        if call.signature != shown:
            self._seal(call.signature, detached=True)


def _summary(text: str) -> Document:
    return {"type": "summary_text", "text": text}
