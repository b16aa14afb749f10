"""Reads a downloaded Hugging Face checkpoint: its JSON files and its safetensors."""

import json
import struct
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gguf import TokenType
from numpy.typing import NDArray

from dragoman.providers.engine.protocol import StartError

Tensor = NDArray[np.float32]

# numpy has no bfloat16, so its bits are read as integers.
_STORAGE = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.config: dict[str, Any] = self.json("config.json")

    def text(self, name: str) -> str:
        """A file's content, or nothing if the checkpoint lacks it."""
        path = self._folder / name
        return path.read_text(encoding="utf-8") if path.is_file() else ""

    def json(self, name: str) -> Any:
        return json.loads(self.text(name) or "{}")

    @cached_property
    def tokenizer(self) -> dict[str, Any]:
        return dict(self.json("tokenizer.json"))

    def vocabulary(self) -> tuple[list[str], list[TokenType]]:
        """Every token and its type, by id, padded to the size of the embedding matrix."""
        size = self.config["vocab_size"]
        known = {id_: (text, TokenType.NORMAL) for text, id_ in self.tokenizer["model"]["vocab"].items()}
        for added in self.tokenizer["added_tokens"]:
            # Control tokens are left out of replies. Others, such as <tool_call>, have to appear in them.
            kind = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
            known[added["id"]] = added["content"], kind
        entries = [known.get(id_, (f"[PAD{id_}]", TokenType.UNUSED)) for id_ in range(size)]
        return [text for text, _ in entries], [kind for _, kind in entries]

    def tensor(self, name: str) -> Tensor:
        path, data_start, entry = self._index[name]
        stored = np.fromfile(
            path,
            dtype=_STORAGE[entry["dtype"]],
            count=int(np.prod(entry["shape"])),
            offset=data_start + entry["data_offsets"][0],
        ).reshape(entry["shape"])
        if entry["dtype"] == "BF16":  # The upper half of a float32.
            return np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
        return stored.astype(np.float32)

    @cached_property
    def _index(self) -> dict[str, tuple[Path, int, dict[str, Any]]]:
        index = {}
        for path in self._folder.glob("*.safetensors"):
            with path.open("rb") as file:
                (header_size,) = struct.unpack("<Q", file.read(8))
                for name, entry in json.loads(file.read(header_size)).items():
                    index[name] = path, 8 + header_size, entry
        return index


def require(supported: object, feature: str) -> None:
    """Refuse a variant that would convert without complaint and then answer wrongly."""
    if not supported:
        raise StartError(
            f"a model with {feature} cannot be converted. Name a GGUF repository or file of it instead."
        )
