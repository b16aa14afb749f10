"""A dialect's image and video APIs, facing providers."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from dragoman.core.generated import Images, MediaRequest, Progress
from dragoman.core.losses import Losses


class MediaCall(Struct, kw_only=True):
    """A request for a provider, and what it will be billed by."""

    path: str
    document: dict[str, Any]
    count: int  # Results over all calls.
    calls: int = 1
    seconds: int = 0
    tier: str | None = None  # The resolution, where prices depend on it.
    counts_tokens: bool = False


class MediaSide(Struct, frozen=True, kw_only=True):
    write: Callable[[MediaRequest, str, Losses], MediaCall]
    read_images: Callable[[bytes], Images]
    read_progress: Callable[[bytes], Progress]
    # From a job's handle and its model to a path, with a body if it is a POST.
    write_poll: Callable[[str, str], tuple[str, dict[str, Any] | None]]
    # From one of the dialect's paths and the model to this provider's path.
    locate: Callable[[str, str], str] = lambda path, _: path
