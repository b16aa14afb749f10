"""Asking for images or video, and what comes back."""

from typing import Any, Literal

from msgspec import Struct

from dragoman.core.messages import Media
from dragoman.core.requests import BaseRequest
from dragoman.core.usage import Usage

Medium = Literal["image", "video"]
# An `image` is the one to edit, or a video's first frame. A `mask` is white where the image may change.
Role = Literal["image", "reference", "mask", "other"]


class MediaRequest(BaseRequest, kw_only=True):
    medium: Medium
    prompt: str
    inputs: list[tuple[Role, Media]] = []
    count: int | None = None
    aspect_ratio: tuple[float, float] | None = None
    resolution: str | None = None  # Such as `2K` or `1080p`.
    seconds: int | None = None
    negative_prompt: str | None = None
    output_type: str | None = None
    compression: int | None = None
    lenient: bool | None = None  # Whether the provider's filter should block as little as it can.
    # The prompt and inputs in the client's own form, in which a `Media` stands for each link.
    native: dict[str, Any] = {}
    native_only: tuple[str, ...] = ()  # Paths of what no other dialect gets of that form.


class Sample(Struct):
    """One result: its bytes, the provider's address for them, or why there are none."""

    media_type: str = ""
    data: bytes | None = None
    address: str | None = None
    refusal: str | None = None
    prompt: str | None = None  # As the provider rewrote it.
    native: dict[str, Any] = {}


class Images(Struct):
    dialect: str
    samples: list[Sample]
    usage: Usage | None = None
    notes: list[dict[str, Any]] = []  # Entries that are about no one image.
    settings: dict[str, str] = {}  # Those that the provider says it used, by OpenAI's names.


class Status(Struct, frozen=True):
    """Why an operation failed. The code is one of google.rpc.Code's."""

    code: int
    message: str


INVALID_ARGUMENT, INTERNAL = 3, 13


class Progress(Struct):
    """A provider's video job, as last seen."""

    handle: str
    done: bool = False
    samples: list[Sample] = []
    seconds: int | None = None  # Of each video.
    error: Status | None = None


class Outcome(Struct, frozen=True):
    files: tuple[str, ...] = ()  # Those that were generated.
    refusals: tuple[str, ...] = ()
    error: Status | None = None


class Order(Struct, frozen=True, kw_only=True):
    """What it takes to follow and bill a provider's video jobs after a restart."""

    call: str
    dialect: str
    target: str
    credential: int = 0
    route: str | None
    customer: str | None
    tags: dict[str, str]
    dropped: tuple[str, ...]
    emulated: tuple[str, ...]
    files: tuple[str, ...]
    seconds: int
    tier: str | None
    bound: int | None  # The most that it can cost.
    # Empty until the provider has accepted. A job that it did not accept is an error.
    jobs: tuple[str | Status, ...] = ()


class Operation(Struct, frozen=True, kw_only=True):
    id: str
    created_at: float
    project: str
    key: str
    model: str  # As the client named it.
    order: Order
    outcome: Outcome | None = None
    expires_at: float | None = None  # Set with the outcome.
