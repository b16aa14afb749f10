"""Runs of stream frames that are the same but for one string. Each step is a loop in C."""

from itertools import repeat
from operator import itemgetter

import msgspec

from dragoman.dialects.common.wire import encode

_decode_strings = msgspec.json.Decoder(list[str]).decode


def texts_alike(frames: list[bytes], text: str, trailer: bytes) -> list[str]:
    """The strings that the next frames have where the first has `text`.

    Frames may differ from their `trailer` on. The run's last frame is left out, to be read in full.
    """
    around = frames[0].partition(trailer)[0].split(encode(text))
    if len(around) != 2 or not frames[1].startswith(around[0]):
        return []
    head, tail = around
    if trailer in frames[0]:
        frames = list(map(itemgetter(0), map(bytes.partition, frames, repeat(trailer))))
    length = min(
        [*map(bytes.startswith, frames, repeat(head)), False].index(False),
        [*map(bytes.endswith, frames, repeat(tail)), False].index(False),
    )
    middles = list(map(itemgetter(slice(len(head), -len(tail))), frames[1 : length - 1]))
    try:
        texts = _decode_strings(b"[%b]" % b",".join(middles))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return []
    return texts if len(texts) == len(middles) else []
