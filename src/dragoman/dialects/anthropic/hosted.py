"""Server tools' blocks and citations, both ways."""

from typing import Any

from msgspec import Raw

from dragoman.core.calls import new_id
from dragoman.core.hosted import Citation, Source, Step
from dragoman.core.messages import Opaque
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.common.sides import Document

# These mark what we made from another provider's work. Anthropic could not verify it.
_OUR_ID = "srvtoolu_dg_"
OUR_INDEX = "dragoman"
DIRECT = {"type": "direct"}


def _string(holder: Any, key: str) -> str | None:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else None


class HostedReader:
    """Remembers each use of a server tool, as its result does not repeat the query."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}

    def read(self, body: Document, path: str) -> Opaque:
        """Any block that has no neutral form."""
        kind: str = body["type"]
        if not kind.endswith(("_tool_use", "_tool_result")):
            return Opaque(NAME, kind, body, path=path)
        use_id = _string(body, "id") or _string(body, "tool_use_id") or ""
        if kind.endswith("_tool_use"):
            self._inputs[use_id] = body.get("input")
            step = _code(body) if kind == "server_tool_use" else None
        else:
            step = _result(kind, body.get("content"), self._inputs.pop(use_id, None))
        return Opaque("" if use_id.startswith(_OUR_ID) else NAME, kind, body, True, step, path=path)


def _code(body: Document) -> Step | None:
    if body.get("name") == "code_execution":
        return Step("code", text=_string(body.get("input"), "code") or "")
    if body.get("name") == "bash_code_execution":
        return Step("code", text=_string(body.get("input"), "command") or "", language="bash")
    return None


def _result(kind: str, content: Any, given: Any) -> Step | None:
    error = _string(content, "error_code")
    if kind == "web_search_tool_result":
        found = content if isinstance(content, list) else []
        sources = tuple(
            Source(url, _string(each, "title")) for each in found if (url := _string(each, "url"))
        )
        query = _string(given, "query")
        return Step("search", (query,) if query else (), sources, ok=not error)
    if kind == "web_fetch_tool_result":
        title = _string(content.get("content"), "title") if isinstance(content, dict) else None
        page = Source(_string(content, "url") or _string(given, "url"), title)
        return Step("fetch", sources=(page,), ok=not error)
    if kind in ("code_execution_tool_result", "bash_code_execution_tool_result") and isinstance(
        content, dict
    ):
        output = (_string(content, "stdout") or "") + (_string(content, "stderr") or "")
        return Step("code_result", text=error or output, ok=not (error or content.get("return_code")))
    return None


def read_source(citation: Document) -> Source:
    url = _string(citation, "url") or _string(citation, "source")
    title = _string(citation, "title") or _string(citation, "document_title")
    return Source(url, title, _string(citation, "cited_text"), "web" if "url" in citation else "document")


def write_citation(citation: Citation) -> Document | Raw | None:
    """None for a source with no address: the other forms point into the client's own documents."""
    if citation.original and citation.original[0] == NAME:
        return Raw(citation.original[1])
    source = citation.source
    if not source.url:
        return None
    return {
        "type": "web_search_result_location",
        "url": source.url,
        "title": source.title,
        "cited_text": source.quote or citation.text,
        "encrypted_index": OUR_INDEX,
    }


class StepWriter:
    """Another provider's hosted work, as the blocks that Anthropic's own tools give."""

    def __init__(self) -> None:
        self._awaiting_result = ""

    def write(self, step: Step) -> list[Document]:
        blocks: list[Document] = []
        if step.kind == "search":
            queries = step.queries or ("",)
            for number, query in enumerate(queries, 1):
                # Nothing says which query found what, so the last one gets it all.
                found = _found(step.sources if number == len(queries) else ())
                failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
                blocks += _pair("web_search", {"query": query}, found if step.ok else failure)
        elif step.kind == "fetch":
            for source in step.sources:
                blocks += _pair("web_fetch", {"url": source.url or ""}, _fetched(source, step.ok))
        else:
            if step.kind == "code" or not self._awaiting_result:
                blocks.append(_use("code_execution", {"code": step.text if step.kind == "code" else ""}))
                self._awaiting_result = blocks[0]["id"]
            if step.kind == "code_result":
                use_id, self._awaiting_result = self._awaiting_result, ""
                kind = "code_execution_tool_result"
                blocks.append({"type": kind, "tool_use_id": use_id, "content": _ran(step)})
        return blocks


def _use(name: str, given: Document) -> Document:
    return {"type": "server_tool_use", "id": new_id(_OUR_ID), "name": name, "input": given, "caller": DIRECT}


def _pair(name: str, given: Document, content: Any) -> list[Document]:
    use = _use(name, given)
    return [
        use,
        {"type": f"{name}_tool_result", "tool_use_id": use["id"], "content": content, "caller": DIRECT},
    ]


def _found(sources: tuple[Source, ...]) -> list[Document]:
    fixed = {"type": "web_search_result", "encrypted_content": "", "page_age": None}
    return [{**fixed, "url": each.url, "title": each.title or each.url} for each in sources if each.url]


def _fetched(source: Source, ok: bool) -> Document:
    if not ok:
        return {"type": "web_fetch_tool_result_error", "error_code": "url_not_accessible"}
    text = {"type": "text", "media_type": "text/plain", "data": source.quote or ""}
    page = {"type": "document", "source": text, "title": source.title, "citations": None}
    return {"type": "web_fetch_result", "url": source.url or "", "content": page, "retrieved_at": None}


def _ran(step: Step) -> Document:
    return {
        "type": "code_execution_result",
        "stdout": step.text if step.ok else "",
        "stderr": "" if step.ok else step.text,
        "return_code": 0 if step.ok else 1,
        "content": [],
    }
