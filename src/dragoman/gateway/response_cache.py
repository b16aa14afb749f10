"""Answers to give again to the very same request of the same project, on routes that ask for it."""

import pickle
import time
from collections import OrderedDict

from dragoman.accounts.tab import Tab
from dragoman.core.events import CandidateEnd, End, Event
from dragoman.core.requests import Request
from dragoman.core.usage import Usage
from dragoman.gateway.generation import Generation, Replay
from dragoman.routing.router import Itinerary

Key = tuple[object, ...]


def key_for(request: Request, tab: Tab, itinerary: Itinerary) -> Key | None:
    """The models are part of it, so that no key gets an answer from a model that it may not use."""
    if request.fingerprint is None or request.safety or tab.zero_retention:
        return None
    models = frozenset(target.name for target in itinerary.candidates)
    return tab.project, tab.customer, itinerary.route.id, models, request.fingerprint()


class ResponseCache:
    """In memory. Events are pickled only so that each use gets a copy of its own, of a known size."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._bytes = 0
        self._entries: OrderedDict[Key, tuple[float, list[bytes]]] = OrderedDict()

    def find(self, key: Key, tab: Tab) -> Generation | None:
        call, (expires_at, pieces) = tab.call, self._entries.get(key, (0, []))
        call.cache_hit = expires_at > time.monotonic()
        if not call.cache_hit:
            return None
        self._entries.move_to_end(key)
        *reads, (call.model, call.provider, call.losses, call.reply_losses) = map(pickle.loads, pieces)
        call.usage, call.cost = Usage(), 0
        return Replay([event for events in reads for event in events])

    def record(self, key: Key, tab: Tab, seconds: float, generation: Generation) -> None:
        call, pieces = tab.call, []

        def witness(events: list[Event]) -> None:
            pieces.append(pickle.dumps(events))
            failed = any(type(event) is CandidateEnd and event.finish.reason == "failed" for event in events)
            if type(events[-1]) is End and not (
                failed or call.output_cap
            ):  # A budget's cap is this call's own.
                pieces.append(pickle.dumps((call.model, call.provider, call.losses, call.reply_losses)))
                self._keep(key, time.monotonic() + seconds, pieces)

        witness(generation.opening)
        generation.witness = witness

    def _keep(self, key: Key, expires_at: float, pieces: list[bytes]) -> None:
        self._bytes += sum(map(len, pieces)) - sum(map(len, self._entries.pop(key, (0, []))[1]))
        self._entries[key] = expires_at, pieces
        while self._bytes > self._most_bytes:
            self._bytes -= sum(map(len, self._entries.popitem(last=False)[1][1]))
