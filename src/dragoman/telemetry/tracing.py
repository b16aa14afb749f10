"""A span for each call, and one under it for each attempt. It is imported only where traces are on."""

import contextlib
import threading
from contextvars import ContextVar
from typing import TypeVar
from weakref import WeakKeyDictionary

from aiohttp import web
from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from dragoman.accounts.entries import Entry
from dragoman.accounts.tab import Tab
from dragoman.catalog.config import TelemetryConfig
from dragoman.core.calls import Attempt, Call
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.events import Event, Start, Verbatim
from dragoman.core.losses import Losses
from dragoman.core.requests import BaseRequest, Request
from dragoman.core.usage import Usage, add_usage
from dragoman.dialects.common.reader import ReadOptions, ReplyReader
from dragoman.gateway.generation import Generation
from dragoman.gateway.metering import Meter
from dragoman.gateway.pipeline import Try
from dragoman.providers.remote import TRACE_HEADERS, Remote
from dragoman.telemetry import attributes, content
from dragoman.telemetry.attributes import Attributes, stated

T = TypeVar("T")

_FLUSH_SECONDS = 3
_W3C = TraceContextTextMapPropagator()
# The call being served. Calls that the gateway makes for it, such as ratings, go under its span.
_serving: ContextVar[Context | None] = ContextVar("serving", default=None)


class _Trace:
    """It must not refer to its call, or one that is never recorded would never be freed."""

    def __init__(self, span: Span, over_http: bool) -> None:
        self.span = span
        self.context = set_span_in_context(span, Context())
        self.over_http = over_http
        self.tries: dict[int, tuple[Span, list[ReplyReader]]] = {}  # By the identity of the attempt.


class Tracer:
    def __init__(self, provider: TracerProvider, settings: TelemetryConfig) -> None:
        self._provider = provider
        self._settings = settings
        self._start_span = provider.get_tracer("dragoman").start_span
        self._traces: WeakKeyDictionary[Call, _Trace] = WeakKeyDictionary()

    def receive(self, call: Call, http: web.BaseRequest) -> None:
        """Begins the span of a client's call, in the client's trace if it names one."""
        carrier = {name: http.headers.getall(name) for name in _W3C.fields if name in http.headers}
        facts = {
            "http.request.method": http.method,
            "url.scheme": http.scheme,
            "url.path": http.rel_url.raw_path,
        }
        name = f"{http.method} {call.operation}"
        span = self._start_span(name, _W3C.extract(carrier), SpanKind.SERVER, facts, start_time=_nanos(call))
        trace = self._traces[call] = _Trace(span, over_http=True)
        _serving.set(trace.context)

    def follow(self, request: BaseRequest, tab: Tab, attempt: Try[T]) -> Try[T]:
        trace, call = self._trace_of(tab), tab.call
        if not tab.exempt:
            _serving.set(trace.context)
        asked: Attributes = {}
        if trace.span.is_recording():
            asked = attributes.of_request(request)
            if isinstance(request, Request) and self._shows_content(tab):
                asked["gen_ai.input.messages"] = content.input_messages(request.messages)
                asked["gen_ai.request.stop_sequences"] = request.stop or None
        generating = isinstance(request, Request)

        async def followed(meter: Meter, remote: Remote) -> T:
            facts = asked | attributes.of_target(meter.target, call.operation, generating)
            span = self._start_try(trace, call, meter.attempt, facts)
            trace.tries[id(meter.attempt)] = span, meter.readers
            headers: dict[str, str] = {}
            if self._settings.propagate:
                _W3C.inject(headers, set_span_in_context(span, trace.context))
            token = TRACE_HEADERS.set(headers)
            try:
                result = await attempt(meter, remote)
            finally:
                TRACE_HEADERS.reset(token)
            if span.is_recording() and isinstance(result, Generation):
                span.set_attributes(stated(_identity(result.opening, remote, call.streamed)))
            return result

        return followed

    def finish(self, entry: Entry, tab: Tab) -> str:
        """Ends the call's spans, and returns their trace's id."""
        trace, call = self._trace_of(tab), tab.call
        del self._traces[call]
        span = trace.span
        if span.is_recording():
            for attempt in call.attempts:
                self._end_try(trace, tab, attempt)
            status = {"http.response.status_code": entry.status} if trace.over_http else {}
            span.set_attributes(stated(attributes.of_call(entry) | status))
            # By the HTTP conventions, a client's mistake is no error of the server's.
            if entry.status >= (500 if trace.over_http else 400):
                span.set_status(StatusCode.ERROR, entry.error if self._shows_content(tab) else None)
            span.end(_nanos(call, entry.duration_ms))
        return f"{span.get_span_context().trace_id:032x}"

    def close(self) -> None:
        """Sends what is left, but does not wait long for a collector that is down."""
        flushing = threading.Thread(target=self._provider.shutdown, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)

    def _shows_content(self, tab: Tab) -> bool:
        return bool(self._settings.capture_content) and not tab.zero_retention

    def _trace_of(self, tab: Tab) -> _Trace:
        call = tab.call
        if call not in self._traces:
            parent = (_serving.get() if tab.exempt else None) or Context()
            span = self._start_span(call.operation, parent, SpanKind.INTERNAL, start_time=_nanos(call))
            self._traces[call] = _Trace(span, over_http=False)
        return self._traces[call]

    def _start_try(self, trace: _Trace, call: Call, attempt: Attempt, facts: Attributes) -> Span:
        name = f"{facts['gen_ai.operation.name']} {facts['gen_ai.request.model']}"
        began = _nanos(call, attempt.started_ms)
        return self._start_span(name, trace.context, SpanKind.CLIENT, stated(facts), start_time=began)

    def _end_try(self, trace: _Trace, tab: Tab, attempt: Attempt) -> None:
        call, shown = tab.call, self._shows_content(tab)
        span, readers = trace.tries.get(id(attempt)) or (self._late_try(trace, call, attempt), [])
        facts: Attributes = {"dragoman.reason": attempt.reason}
        if usage := _usage(call, attempt, readers):
            facts |= attributes.of_usage(usage)
        if tracks := [track for reader in readers for track in reader.tracks.values()]:
            facts["gen_ai.response.finish_reasons"] = [content.finish_reason(track) for track in tracks]
            facts["gen_ai.output.messages"] = content.output_messages(tracks) if shown else None
        if attempt.status != 200:
            facts["error.type"] = str(attempt.status)
            if attempt.status != Fault.ABANDONED.status:
                span.set_status(
                    StatusCode.ERROR, attempt.error if shown else None
                )  # It can quote the prompt.
        elif call.first_output_ms is not None:
            facts["gen_ai.response.time_to_first_chunk"] = (call.first_output_ms - attempt.started_ms) / 1000
        span.set_attributes(stated(facts))
        span.end(_nanos(call, attempt.started_ms + attempt.duration_ms))

    def _late_try(self, trace: _Trace, call: Call, attempt: Attempt) -> Span:
        """For one that no route led to, such as an item that came back from a provider's batch API."""
        return self._start_try(trace, call, attempt, attributes.of_model(attempt.model, call.operation))


def _nanos(call: Call, after_ms: float = 0) -> int:
    return int(call.started_at * 1e9) + int(after_ms * 1e6)


def _usage(call: Call, attempt: Attempt, readers: list[ReplyReader]) -> Usage | None:
    """The call's usage is that of all its attempts, so one of several has only what its provider reported."""
    if len(call.attempts) == 1 or (attempt.status == 200 and not readers):
        return call.usage
    return add_usage([reader.read_usage() if reader.finished else None for reader in readers])


def _identity(opening: list[Event], remote: Remote, streamed: bool) -> Attributes:
    """The reply's id and model. A relayed reply has no events, so its first frame is read again."""
    if opening and type(first := opening[0]) is Verbatim:
        reader = remote.side.reader(ReadOptions("", Losses()))
        reader.streamed = streamed
        with contextlib.suppress(GatewayError):
            reader.read_payloads([first.payload])
        opening = reader.feed(b"")
    start = next((event for event in opening if type(event) is Start), Start())
    return {"gen_ai.response.id": start.id, "gen_ai.response.model": start.model}
