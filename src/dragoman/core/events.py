"""One model for every reply, streamed or whole.

A reply is `Start`; then for each part `PartStart`, any `Delta`s and `PartEnd`; a `CandidateEnd` for each
candidate; and `End`. Candidates may interleave, but each has one part open at a time. `Failure` may
replace any tail of this.
"""

from typing import Literal

from msgspec import Struct

from dragoman.core.errors import GatewayError
from dragoman.core.hosted import Citation
from dragoman.core.messages import Extras, Part
from dragoman.core.usage import Usage

Reason = Literal["stop", "length", "tool_calls", "content_filter", "failed"]
DeltaKind = Literal["text", "thinking", "arguments"]


class Finish(Struct, frozen=True, gc=False):
    reason: Reason
    # The provider's own word, and the dialect that it is a word of.
    raw: str | None = None
    dialect: str = ""
    message: str | None = None
    # The prompt itself was refused, so nothing was generated.
    prompt_blocked: bool = False
    # Some tool call's arguments are not a JSON object.
    broken_call: bool = False
    # The stop sequence that ended it, where that is known.
    stop_sequence: str | None = None


class TokenLogprob(Struct, gc=False):
    token: str
    logprob: float
    token_id: int | None = None
    utf8: list[int] | None = None
    alternatives: "list[TokenLogprob]" = []


class Start(Struct, gc=False):
    id: str | None = None
    model: str | None = None


class PartStart(Struct, gc=False):
    """Text, thinking and arguments are empty here, and follow as deltas."""

    candidate: int
    part: Part


class Delta(Struct, gc=False):
    candidate: int
    kind: DeltaKind
    text: str


class PartEnd(Struct, gc=False):
    """The part with its signature. It is whole, except that answer text is not repeated."""

    candidate: int
    part: Part


class Logprobs(Struct, gc=False):
    """Belongs to the output that follows it."""

    candidate: int
    tokens: list[TokenLogprob]


class Cite(Struct, gc=False):
    """Comes after the text that it is about, and if the provider allows, before that part's end."""

    candidate: int
    citation: Citation


class CandidateEnd(Struct, gc=False):
    candidate: int
    finish: Finish
    extras: Extras | None = None


class End(Struct, gc=False):
    usage: Usage | None = None
    extras: Extras | None = None


class Failure(Struct, gc=False):
    error: GatewayError


class Verbatim(Struct, gc=False):
    """A provider's frame, standing in for its events, for a client of the same dialect."""

    payload: bytes


Event = Start | PartStart | Delta | PartEnd | Logprobs | Cite | CandidateEnd | End | Failure | Verbatim
