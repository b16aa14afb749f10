"""The items in which a provider's own tools show their work, both ways."""

from typing import Any

from msgspec import Raw, Struct

from dragoman.core.hosted import Source, Step
from dragoman.core.messages import Media, Opaque, Part
from dragoman.dialects.common.media import inline, read_base64, read_url
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, decode, present, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.wire import NAME

HOSTED_TYPES = {
    *("web_search_call", "code_interpreter_call", "file_search_call", "mcp_call", "mcp_list_tools"),
    *("tool_search_call", "tool_search_output", "program", "program_output", "x_search_call"),
}


class _Page(Struct):
    url: str | None = None
    title: str | None = None


class _Action(Struct):
    type: str = "search"
    query: str | None = None
    queries: list[str] | None = None
    sources: list[_Page] | None = None
    url: str | None = None


class _Output(Struct):
    logs: str | None = None
    url: Raw = ABSENT


def _field(item: wire.Item, name: str, kind: Any, path: str) -> Any:
    raw = item.undeclared(name)
    return decode(raw, kind, f"{path}.{name}") if raw else None


def read_hosted(item: wire.Item, path: str, with_images: bool = False) -> list[Part]:
    """The item, and then as parts of their own whatever else other dialects should see of it."""
    dialect = "" if item.is_ours else NAME
    work = Opaque(dialect, item.type or "", to_json(item), hosted=True, path=path)
    parts: list[Part] = [work]
    ok = item.status != "failed"
    if item.type == "web_search_call":
        action: _Action = _field(item, "action", _Action, path) or _Action()
        if action.type == "search":
            queries = action.queries or ([action.query] if action.query else [])
            sources = tuple(Source(page.url, page.title) for page in action.sources or () if page.url)
            work.step = Step("search", tuple(queries), sources, ok=ok)
        elif action.url:
            work.step = Step("fetch", sources=(Source(action.url),), ok=ok)
    elif item.type == "code_interpreter_call":
        work.step = Step("code", text=_field(item, "code", str, path) or "")
        outputs: list[_Output] = _field(item, "outputs", list[_Output], path) or []
        result = Step("code_result", text="".join(output.logs or "" for output in outputs), ok=ok)
        # It has no body, since this dialect gets it in the item before.
        if outputs or not ok:
            parts.append(Opaque(dialect, result.kind, {}, hosted=True, step=result, path=path))
        for output in outputs if with_images else ():
            if present(output.url):
                parts.append(read_url(output.url, path, "image"))
    return parts


def read_image(item: wire.Item, path: str) -> Media | None:
    result = item.undeclared("result")
    if not result or len(result) <= 2:
        return None
    image = inline("", read_base64(result, f"{path}.result"), path)
    image.media_type = image.media_type or f"image/{_field(item, 'output_format', str, path) or 'png'}"
    image.native = item
    return image


def write_step(step: Step, result: Step | None = None) -> list[Document]:
    """Items without their ids. Code and its `result` make one."""
    status = "completed" if step.ok and (result is None or result.ok) else "failed"
    if step.kind in ("code", "code_result"):
        logs = result or (step if step.kind == "code_result" else None)
        call = {"type": "code_interpreter_call", "status": status, "container_id": f"cntr{wire.OUR_MARK}"}
        outputs = [{"type": "logs", "logs": logs.text}] if logs else None
        return [call | {"code": step.text if step.kind == "code" else None, "outputs": outputs}]
    urls = [source.url for source in step.sources if source.url]
    actions: list[Document] = [{"type": "open_page", "url": url} for url in urls]
    if step.kind == "search":
        query = step.queries[0] if step.queries else ""
        sources = [{"type": "url", "url": url} for url in urls]
        actions = [{"type": "search", "query": query, "queries": step.queries, "sources": sources}]
    return [{"type": "web_search_call", "status": status, "action": action} for action in actions]
