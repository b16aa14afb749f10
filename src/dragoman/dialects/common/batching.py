"""What a dialect gives the batch runner."""

import math
from collections.abc import Callable, Mapping

from msgspec import Struct

from dragoman.core.batches import Batch
from dragoman.core.calls import Call
from dragoman.core.errors import GatewayError
from dragoman.core.replies import Embeddings
from dragoman.core.requests import EmbedRequest, Request
from dragoman.dialects.common.sides import ReplyWriter


class Item(Struct, gc=False):
    """A line of a batch's input that is not blank."""

    position: int  # Among the items, from 0.
    number: int  # Among the lines, from 1.
    line: bytes
    too_long: bool = False  # Only its opening is here.
    refusals: int = 0  # By rate limits.
    failures: int = 0
    ordinary: bool = False  # A provider's batch API has had its turn.


class BatchFormat(Struct, frozen=True, kw_only=True):
    name: str  # Stored with each batch, so it must never change.
    dialect: str
    operation: str
    read: Callable[[Batch, Item, Call], Request | EmbedRequest]
    writer: Callable[[Request, Call], ReplyWriter]
    write_embeddings: Callable[[EmbedRequest, Embeddings, Call], bytes]
    # One JSON value, from the reply's body or the failure. It must not raise, whatever the line holds.
    write_result: Callable[[Batch, Item, bytes | GatewayError], bytes]
    # What a result adds to its batch's `totals`. With `error_file`, one that counts as `failed` goes there.
    tally: Callable[[bytes], Mapping[str, int]] | None = None
    error_file: bool = False
    # The API's own limits, where they are shorter than the config's.
    hours: float = math.inf
    retention_days: float = math.inf
