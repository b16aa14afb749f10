"""Turns for a Gemini provider."""

from msgspec import Raw

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media, Opaque, Part, Prose, Text, Thinking, ToolCall, ToolResult, decoded
from dragoman.core.profiles import Profile
from dragoman.core.requests import Request
from dragoman.dialects.common.envelopes import own_signature
from dragoman.dialects.common.names import tool_alias
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.turns import unparsed_arguments
from dragoman.dialects.common.wire import as_object, decode_any
from dragoman.dialects.gemini.counterparts import carry
from dragoman.dialects.gemini.grounding import HOSTED_PARTS
from dragoman.dialects.gemini.parts import write_media
from dragoman.dialects.gemini.wire import NAME

# A function's response holds only these, and only as bytes.
_RESULT_TYPES = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")


class ContentWriter:
    def __init__(self, request: Request, profile: Profile, losses: Losses) -> None:
        self.request = request
        self.profile = profile
        self.losses = losses
        self.native = request.dialect == NAME
        # Call id -> its position among all calls, and its name, which a result must repeat.
        self.calls: dict[str, tuple[int, str]] = {}
        self.slot = request.path("signature")
        self.call_count = 0
        self.displaced: list[Document] = []  # Media that a result cannot hold, and that follows it.
        self.positions: dict[int, int] = {}
        self.joined_results: dict[int, list[Document]] = {}

    def write(self) -> tuple[Document | None, list[Document]]:
        system: Document = {"parts": []}
        contents: list[Document] = []
        for message in self.request.messages:
            parts = self._parts(message.parts)
            if message.role == "user":
                turn = self._add_user_turn(contents, parts)
            elif message.role == "assistant":
                turn = self._add_model_turn(contents, parts, message.parts)
            elif contents:  # Moving it to the front would change the prefix that is cached.
                turn = self._add_user_turn(contents, parts)
                self.losses.emulate(message.path)
            else:
                turn = system
                system["parts"] += parts
            if message.extras:
                self.losses.carry(message.extras, NAME, turn, message.path)
        for parts in self.joined_results.values():
            parts.sort(key=self._call_order)
        if system["parts"] and not contents:  # Gemini needs a turn to answer.
            self.losses.emulate(self.request.path("messages"))
            return None, [{"role": "user", **system}]
        if not self.native and contents and any("functionCall" in part for part in contents[0]["parts"]):
            # A call must follow a user's turn, which a trimmed history may lack.
            contents.insert(0, {"role": "user", "parts": [{"text": "(continued)"}]})
            self.losses.emulate(self.request.path("messages"))
        return system if system["parts"] else None, contents

    def _add_user_turn(self, contents: list[Document], parts: list[Document]) -> Document:
        if not parts:
            return {}
        if "functionResponse" in parts[0] and contents and "functionResponse" in contents[-1]["parts"][0]:
            # All results of one step share a turn.
            contents[-1]["parts"] += parts
            self.joined_results[len(contents)] = contents[-1]["parts"]
        else:
            contents.append({"role": "user", "parts": parts})
            if len(parts) > 1 and self.positions:
                self.joined_results[len(contents)] = parts
        return contents[-1]

    def _add_model_turn(
        self, contents: list[Document], parts: list[Document], source: list[Part]
    ) -> Document:
        if not parts:
            return {}
        if contents and contents[-1]["role"] == "model":
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": "model", "parts": parts})
        if self.profile.unsigned_call_placeholder:
            self._sign_first_call(contents[-1]["parts"], source)
        return contents[-1]

    def _call_order(self, part: Document) -> int:
        """Models that ignore ids pair results with calls by position."""
        return self.positions.get(id(part), self.call_count + 1)

    def _parts(self, parts: list[Part]) -> list[Document]:
        written = []
        for part in parts:
            if type(part) is Text:
                item: Document = {"text": part.text}
            elif type(part) is ToolCall:
                item = self._call(part)
            elif type(part) is ToolResult:
                item = self._result(part)
                if not self.native:
                    self.positions[id(item)] = self.calls[part.call_id][0]
            elif type(part) is Thinking and (whole := self._signed_part(part)):
                written.append(whole)
                continue
            elif type(part) is Thinking:
                item = {"text": part.text, "thought": True}
            else:
                item = self._other(part)
            if part.signature and (
                signature := own_signature(part, NAME, self.profile, self.losses, self.slot)
            ):
                item["thoughtSignature"] = signature
            if part.extras:
                carry(part.extras, item, self.losses, part.path)
            if self.native or "text" not in item or item["text"] or "thoughtSignature" in item:
                written.append(item)
        if self.displaced:
            written, self.displaced = written + self.displaced, []
        return written

    def _signed_part(self, thinking: Thinking) -> Document | None:
        """A hosted tool's part, which crossed to another dialect as a signature."""
        signature = thinking.signature
        if signature and signature.dialect == NAME and signature.issuer == self.profile.issuer:
            part = decode_any(signature.value) if as_object(signature.value) else {}
            return {key: part[key] for key in (*HOSTED_PARTS, "thoughtSignature") if key in part}
        return None

    def _other(self, part: Part) -> Document:
        if type(part) is Media:
            if part.filename:  # The API's description of a Blob has no field for a name.
                self.losses.drop(f"{part.path}.file.filename")
            return write_media(part)
        assert type(part) is Opaque
        if part.dialect != NAME:
            raise unsupported(part.path, f"content of type {part.label}")
        return dict(part.body)

    def _call(self, call: ToolCall) -> Document:
        name = tool_alias(call.name, self.profile)
        self.call_count += 1
        self.calls[call.id] = (self.call_count, name)
        arguments: object = as_object(call.arguments)
        if arguments is None:
            arguments = unparsed_arguments(call, self.losses)
        if call.minted_id:
            return {"functionCall": {"name": name, "args": arguments}}
        return {"functionCall": {"id": call.id, "name": name, "args": arguments}}

    def _result(self, result: ToolResult) -> Document:
        if self.native:
            name = result.name
        elif result.call_id in self.calls:
            name = self.calls[result.call_id][1]
        else:
            raise invalid(result.path, f"no earlier tool call has the id {result.call_id!r}")
        response: Document = {"name": name} if result.minted_id else {"id": result.call_id, "name": name}
        text, attachments = result.content, []
        if isinstance(text, list):
            earlier, self.displaced = self.displaced, []
            attachments = self._parts([part for part in text if type(part) is not Text])
            self.displaced = earlier
            texts = [part for part in text if type(part) is Text]
            for part in texts:
                if part.extras:
                    self.losses.discard(part.extras, part.path)
            text = texts[0].text if len(texts) == 1 else "\n".join(decoded(part.text) for part in texts)
        if result.structured is not None:
            response["response"] = result.structured
        elif result.is_error:
            response["response"] = {"error": text}
        else:
            response["response"] = _object_in(text) or {"output": text}
        fit = self.native or all(map(_fits_in_result, attachments))
        if attachments and fit and self.profile.allows("result_media", self.native):
            response["parts"] = attachments
        elif attachments:
            self.displaced += attachments
            self.losses.emulate(result.path)
        return {"functionResponse": response}

    def _sign_first_call(self, written: list[Document], parts: list[Part]) -> None:
        """Gemini 3 refuses a step whose first call is unsigned, as calls by other models are."""
        for item in written:
            if "functionCall" in item:
                if "thoughtSignature" not in item:
                    item["thoughtSignature"] = self.profile.unsigned_call_placeholder
                    for part in parts:
                        if type(part) is ToolCall:
                            self.losses.emulate(f"{part.path}.{self.slot}")
                            break
                return


def _fits_in_result(attachment: Document) -> bool:
    return str(attachment.get("inlineData", {}).get("mimeType")).startswith(_RESULT_TYPES)


def _object_in(text: Prose) -> Raw | None:
    if (text[:1] != "{") if isinstance(text, str) else (memoryview(text)[1] != 0x7B):
        return None
    # Gemini reads `$ref` in a response as a pointer to an attachment.
    return None if '"$ref"' in (text := decoded(text)) else as_object(text)
