"""System text and turns for Converse, which wants the user first, strict alternation and nothing blank."""

from copy import copy
from operator import attrgetter

from msgspec.structs import replace

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Extras, Media, Message, Part, Text, Thinking, ToolCall, ToolResult, decoded
from dragoman.core.profiles import Profile
from dragoman.core.requests import Request
from dragoman.dialects.bedrock.cache_points import CachePoints
from dragoman.dialects.bedrock.media import MediaWriter
from dragoman.dialects.bedrock.wire import NAME, REDACTED
from dragoman.dialects.common.envelopes import own_signature
from dragoman.dialects.common.names import call_id_alias, tool_alias
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.turns import alternating, is_blank, is_space, unparsed_arguments
from dragoman.dialects.common.wire import as_object, encode, readable

# Where the rules need a turn or a text that the client did not write.
_FILLER = "(continued)"
_extras_of = attrgetter("extras")


class MessageWriter:
    def __init__(self, request: Request, profile: Profile, losses: Losses, cache: CachePoints) -> None:
        self._request = request
        self._profile = profile
        self._losses = losses
        self._cache = cache
        self._media = MediaWriter(profile, losses)
        self._ids: set[str] = set()
        self._aliases: dict[str, list[str]] = {}  # A client's id -> ours, for calls that await a result.
        self._displaced: list[Document] = []  # Media that waits for the end of a user turn.
        self._has_media = self._has_hoisted = False
        self.called: dict[str, str] = {}  # The tools in the history, and their aliases.

    def write(self) -> tuple[list[Document], list[Document]]:
        messages = self._request.messages
        if any(map(_extras_of, messages)):
            messages = self._with_marks_on_parts(messages)
        opening, turns = alternating(messages, self._losses, late_system=False)
        system = self._blocks(opening, "system")
        written: list[Document] = []
        for turn in turns:
            blocks = self._blocks(turn.parts, turn.role)
            if self._has_media and turn.role == "user":
                self._finish_media(blocks)
            if not blocks:
                continue
            if written and written[-1]["role"] == turn.role:  # All that stood between them was dropped.
                written[-1]["content"] += blocks
            else:
                written.append({"role": turn.role, "content": blocks})
        return self._completed(system, written)

    def _completed(
        self, system: list[Document], turns: list[Document]
    ) -> tuple[list[Document], list[Document]]:
        path = self._request.path("messages")
        if self._displaced:
            turns.append({"role": "user", "content": []})
            self._finish_media(turns[-1]["content"])
        if not turns:
            if not system:
                raise invalid(path, "there is no content to answer")
            self._losses.emulate(path)
            return [], [{"role": "user", "content": system}]
        if turns[0]["role"] == "assistant":
            self._losses.emulate(path)
            turns.insert(0, {"role": "user", "content": [{"text": _FILLER}]})
        last = turns[-1]["content"][-1]
        if turns[-1]["role"] == "assistant" and (text := decoded(last.get("text", "")))[-1:].isspace():
            last["text"] = text.rstrip()  # A prefill may not end in white space.
            self._losses.emulate(path)
        crowded = self._profile.tool_use_stands_alone or self._has_hoisted
        return system, self._with_tool_use_apart(turns) if crowded else turns

    def _with_marks_on_parts(self, messages: list[Message]) -> list[Message]:
        """A message's own cache mark belongs at its end, wherever merging puts that."""
        changed = []
        for message in messages:
            if message.extras:
                mark, rest = message.extras.split_cache_mark()
                self._losses.discard(rest, message.path)
                if mark is not None and message.parts:
                    last = copy(message.parts[-1])
                    extras = last.extras or Extras(rest.dialect, {})
                    last.extras = replace(extras, fields={("cache_control",): mark, **extras.fields})
                    last.path = last.path or message.path
                    message = replace(message, parts=[*message.parts[:-1], last])
            changed.append(message)
        return changed

    def _blocks(self, parts: list[Part], role: str) -> list[Document]:
        blocks: list[Document] = []
        for part in parts:
            extras = part.extras
            block: Document | None
            if type(part) is Text:
                if part.original and extras and role == "user" and self._is_citable(part):
                    block, extras = self._attachment(_as_document(part))
                else:
                    block = {"text": part.text}
            elif type(part) is ToolCall:
                block = self._call(part)
            elif type(part) is ToolResult:
                block = self._result(part)
            elif type(part) is Thinking:
                block = self._reasoning(part)
            elif type(part) is Media:
                block, extras = self._attachment(part)
                if role != "user":  # Only the user may show media.
                    self._displace(block, part)
                    block = None
            else:
                raise unsupported(part.path, f"content of type {getattr(part, 'label', '')}")
            if block is not None:
                blocks.append(block)
            if part.signature and type(part) is not Thinking:
                own_signature(part, "", self._profile, self._losses, self._request.path("signature"))
            if extras:
                self._cache.note(block, extras, part.path)
        return blocks

    def _is_citable(self, part: Text) -> bool:
        """A text document is plain text, unless its citations are wanted and the model can give them."""
        assert part.original is not None and part.extras is not None
        wanted = part.original.label == "document" and ("citations",) in part.extras.fields
        return wanted and self._profile.cites_documents

    def _reasoning(self, part: Thinking) -> Document | None:
        signature = own_signature(part, NAME, self._profile, self._losses, self._request.path("signature"))
        if signature is None:
            self._losses.drop(part.path or self._request.path("messages"))
            return None
        if signature.startswith(REDACTED):
            return {"reasoningContent": {"redactedContent": signature.removeprefix(REDACTED)}}
        return {"reasoningContent": {"reasoningText": {"text": part.text, "signature": signature}}}

    def _call(self, call: ToolCall) -> Document:
        if (name := self.called.get(call.name)) is None:
            name = self.called[call.name] = tool_alias(call.name, self._profile)
        call_id = call_id_alias(call.id, self._profile, False)
        while call_id in self._ids:  # Some providers number calls anew on every turn.
            call_id = call_id_alias(f"{call_id} {len(self._ids)}", self._profile, False)
        self._ids.add(call_id)
        self._aliases.setdefault(call.id, []).append(call_id)
        arguments: object = as_object(call.arguments)
        if arguments is None:
            arguments = unparsed_arguments(call, self._losses)
        return {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}

    def _result(self, result: ToolResult) -> Document:
        if not (aliases := self._aliases.get(result.call_id)):
            raise invalid(result.path, f"no earlier tool call with the id {result.call_id!r} awaits a result")
        given = result.content
        content: list[Document] = [] if isinstance(given, list) or is_space(given) else [{"text": given}]
        block = {"toolResult": {"toolUseId": aliases.pop(0), "content": content}}
        if isinstance(given, list):
            for part in given:
                self._add_to_result(part, content, block)
        if not result.is_error:
            return block
        if self._profile.result_status:
            block["toolResult"]["status"] = "error"
        if not (content and self._profile.result_status):
            content.insert(0, {"text": "The tool failed."})
            self._losses.emulate(result.path)
        return block

    def _add_to_result(self, part: Part, content: list[Document], result: Document) -> None:
        extras = part.extras
        if type(part) is Media:
            block, extras = self._attachment(part)
            if next(iter(block)) in self._profile.result_media:
                content.append(block)
            else:
                content.append({"text": "(The file is attached after the results.)"})
                self._displace(block, part)
        elif type(part) is not Text:
            raise unsupported(part.path, f"content of type {getattr(part, 'label', 'other than text')}")
        elif not is_blank(part):
            content.append({"text": part.text})
        if extras:
            self._cache.note(result, extras, part.path)

    def _attachment(self, media: Media) -> tuple[Document, Extras | None]:
        self._has_media = True
        extras = media.extras and replace(media.extras, fields=dict(media.extras.fields))
        return self._media.block(media, extras), extras

    def _displace(self, block: Document, media: Media) -> None:
        self._displaced.append(block)
        self._losses.emulate(media.path)

    def _finish_media(self, blocks: list[Document]) -> None:
        blocks += self._displaced
        self._displaced, self._has_media = [], False
        self._has_hoisted |= self._profile.hoists_documents and any(map(_is_hoisted, blocks))
        if any("document" in block for block in blocks) and not any("text" in block for block in blocks):
            # A document needs some text beside it.
            blocks.insert(
                sum("toolResult" in block for block in blocks), {"text": "See the attached document."}
            )
            self._losses.emulate(self._request.path("messages"))

    def _with_tool_use_apart(self, turns: list[Document]) -> list[Document]:
        """Calls or results get a turn to themselves. Bedrock would merge two turns of one role again."""
        parted = []
        for turn in turns:
            role, blocks = turn["role"], turn["content"]
            tool_use = [block for block in blocks if "toolUse" in block or "toolResult" in block]
            crowded = self._profile.tool_use_stands_alone or any(map(_is_hoisted, blocks))
            if not (crowded and 0 < len(tool_use) < len(blocks)):
                parted.append(turn)
                continue
            rest = [block for block in blocks if not ("toolUse" in block or "toolResult" in block)]
            first, second, other = (
                (tool_use, rest, "assistant") if role == "user" else (rest, tool_use, "user")
            )
            filler = {"role": other, "content": [{"text": _FILLER}]}
            parted += [{"role": role, "content": first}, filler, {"role": role, "content": second}]
            self._losses.emulate(self._request.path("messages"))
        return parted


def _is_hoisted(block: Document) -> bool:
    """Bedrock turns such a document into text at the front of its turn, where Claude wants the results."""
    document = block.get("document")
    return document is not None and document["format"] != "pdf" and "citations" not in document


def _as_document(part: Text) -> Media:
    title = part.original.body.get("title") if part.original else None
    return Media(
        "text/plain", decoded(part.text).encode(), filename=title, extras=part.extras, path=part.path
    )


def tool_use_as_text(turns: list[Document]) -> None:
    """Converse refuses calls and results in a request that offers no tools."""
    for turn in turns:
        blocks = []
        for block in turn["content"]:
            if use := block.get("toolUse"):
                arguments = readable(encode(use["input"]))
                blocks.append({"text": f"[Called {use['name']} with {arguments}; id {use['toolUseId']}]"})
            elif result := block.get("toolResult"):
                outcome = "Error from" if "status" in result else "Result of"
                blocks += [{"text": f"[{outcome} call {result['toolUseId']}]"}, *result["content"]]
            else:
                blocks.append(block)
        turn["content"] = blocks
