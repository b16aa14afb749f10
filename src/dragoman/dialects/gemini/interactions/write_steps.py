"""A reply's parts as steps. Only a thought has room for a signature, so any other part's rides on one."""

from dragoman.core.calls import new_id
from dragoman.core.hosted import Citation, Step
from dragoman.core.losses import Losses
from dragoman.core.messages import Media, Opaque, Part, Signature, Text, Thinking, ToolCall
from dragoman.dialects.common.envelopes import Envelope
from dragoman.dialects.common.media import write_base64
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import as_object
from dragoman.dialects.gemini.interactions import frames


class StepWriter:
    def __init__(self, losses: Losses, *, streaming: bool, show_thoughts: bool) -> None:
        self.steps: list[Document] = []
        self.frames: list[bytes] = []  # Those that have not been sent.
        self._losses = losses
        self._streaming = streaming
        self._show_thoughts = show_thoughts
        self._open: Document | None = None  # The last step, while it can grow.
        self._pieces: list[str] = []
        self._length = 0
        self._owed: Signature | None = None  # Of the open step's text, to which citations may yet come.
        self._answer_bytes = 0
        self._texts: list[tuple[int, int, Document]] = []  # Each one's offset in the answer, and its index.
        self._code_id = ""

    def text(self, text: str) -> None:
        if not (self._open and self._open["type"] == "model_output") or self._owed:
            content = {"type": "text", "text": ""}
            self._start({"type": "model_output", "content": [content]})
            self._texts.append((self._answer_bytes, len(self.steps) - 1, content))
        self._answer_bytes += len(text.encode())
        self._grow(text)

    def thinking(self, text: str) -> None:
        if self._show_thoughts:
            self._open_thought()
            self._grow(text)

    def end_part(self, part: Part) -> None:
        if type(part) is Text:
            if part.signature and self._open and self._open["type"] == "model_output" and not self._owed:
                self._owed = part.signature
            elif part.signature:
                self._add(_thought(Envelope(part.signature)))
        elif type(part) is Thinking:
            if part.text or part.signature:
                self._open_thought()["signature"] = Envelope(None, [(part.text, part.signature)]).seal()
                self.close()
        elif steps := self._steps_for(part):
            if part.signature and type(part) is not Opaque:
                self._add(_thought(Envelope(part.signature, leading=True)))
            for step in steps:
                self._add(step)
        if part.extras:
            self._losses.discard(part.extras, part.path)

    def cite(self, citation: Citation) -> None:
        holders = [each for each in self._texts if each[0] < max(citation.byte_end, 1)]
        if not holders:
            self._losses.drop("citations without text")
            return
        (origin, index, content), source = holders[-1], citation.source
        named = (
            {
                "type": "file_citation",
                "document_uri": source.url,
                "file_name": source.title,
                "source": source.quote,
            }
            if source.kind == "document"
            else {"type": "url_citation", "url": source.url, "title": source.title}
        )
        span = {"start_index": max(citation.byte_start - origin, 0), "end_index": citation.byte_end - origin}
        annotation = {name: value for name, value in named.items() if value} | span
        content.setdefault("annotations", []).append(annotation)
        if self._streaming and self.steps[index] is not self._open:
            self.frames.append(
                frames.frame("step.delta", None, index=index, delta=frames.annotated([annotation]))
            )

    def close(self) -> None:
        step, owed = self._open, self._owed
        if step is None:
            return
        if text := "".join(self._pieces):
            if step["type"] == "thought":
                step["summary"] = [{"type": "text", "text": text}]
            else:
                step["content"][0]["text"] = text
        self._open, self._owed, self._pieces, self._length = None, None, [], 0
        if self._streaming:
            self.frames += frames.rest(len(self.steps) - 1, step)
        if owed and self._streaming:
            self._add(_thought(Envelope(owed, detached=True)))
        elif owed:  # Google's samples take the answer from the last step.
            self.steps.insert(-1, _thought(Envelope(owed, leading=True)))

    def _open_thought(self) -> Document:
        if self._open and self._open["type"] == "thought":
            return self._open
        return self._start({"type": "thought"})

    def _start(self, step: Document) -> Document:
        self.close()
        if self._streaming:
            self.frames.append(frames.start(len(self.steps), step))
        self.steps.append(step)
        self._open = step
        return step

    def _grow(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)
        if self._streaming:
            self.frames.append(frames.prose((len(self.steps) - 1, self._length), self.steps[-1], text))

    def _add(self, step: Document) -> None:
        self._start(step)
        self.close()

    def _steps_for(self, part: Part) -> list[Document]:
        if type(part) is ToolCall and (arguments := as_object(part.arguments)):
            return [{"type": "function_call", "id": part.id, "name": part.name, "arguments": arguments}]
        if type(part) is Media:
            kind = part.kind if part.kind in ("image", "audio", "video") else "document"
            source = {"uri": part.url} if part.data is None else {"data": write_base64(part.data)}
            return [
                {"type": "model_output", "content": [{"type": kind, "mime_type": part.media_type, **source}]}
            ]
        if type(part) is Opaque and part.hosted:
            return self._hosted(part.step) if part.step else []
        self._losses.drop(getattr(part, "label", "a function call that was cut short"))
        return []

    def _hosted(self, step: Step) -> list[Document]:
        call_id, failed = new_id("call_"), not step.ok
        if step.kind == "code":
            self._code_id, code = call_id, {"code": step.text, "language": step.language}
            return [{"type": "code_execution_call", "id": call_id, "arguments": code}]
        if step.kind == "code_result":
            return [
                {
                    "type": "code_execution_result",
                    "call_id": self._code_id,
                    "result": step.text,
                    "is_error": failed,
                }
            ]
        if step.kind == "search":
            tool, arguments = "google_search", {"queries": list(step.queries)}
            result = [{"url": each.url, "title": each.title} for each in step.sources]
        else:
            tool, arguments = "url_context", {"urls": [each.url for each in step.sources if each.url]}
            result = [{"url": url, "status": "error" if failed else "success"} for url in arguments["urls"]]
        return [
            {"type": f"{tool}_call", "id": call_id, "arguments": arguments},
            {"type": f"{tool}_result", "call_id": call_id, "result": result, "is_error": failed},
        ]


def _thought(envelope: Envelope) -> Document:
    return {"type": "thought", "signature": envelope.seal()}
