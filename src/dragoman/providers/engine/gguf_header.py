"""Reads a model's window from its GGUF header.

`gguf.GGUFReader` parses the whole vocabulary first, which takes longer than loading the model does.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from dragoman.providers.engine.protocol import StartError

_STRING, _ARRAY = 8, 9
# GGUF's other value types, as `struct` codes.
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LONGEST_KEY = 65535


def trained_window(model: Path) -> int:
    with model.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise StartError("it is not a GGUF file")
        try:
            _version, _tensors, entries = (_number(file, code) for code in "IQQ")
            for _ in range(entries):
                key = file.read(min(_number(file, "Q"), _LONGEST_KEY))
                kind = _number(file, "I")
                if key.partition(b".")[2] == b"context_length":
                    return _number(file, _SCALARS[kind])
                _skip(file, kind)
        except (struct.error, KeyError, ValueError, OverflowError, OSError, RecursionError) as error:
            raise StartError("its GGUF header is damaged") from error
    raise StartError("its GGUF header gives no context length, so it is not a language model")


def _number(file: BinaryIO, code: str) -> int:
    return int(struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0])


def _skip(file: BinaryIO, kind: int) -> None:
    if kind == _STRING:
        file.seek(_number(file, "Q"), os.SEEK_CUR)
    elif kind == _ARRAY:
        item_kind = _number(file, "I")
        for _ in range(_number(file, "Q")):
            _skip(file, item_kind)
    else:
        struct.unpack(_SCALARS[kind], file.read(struct.calcsize(_SCALARS[kind])))
