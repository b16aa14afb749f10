"""Converts safetensors checkpoints of a few architectures to GGUF, without torch."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import gguf
from gguf import GGMLQuantizationType as Precision

from dragoman.providers.engine.convert import bert, granite
from dragoman.providers.engine.convert.checkpoint import Checkpoint, Tensor
from dragoman.providers.engine.protocol import StartError

# Everything that conversion reads besides the weights.
DESCRIPTION_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "modules.json",
    "1_Pooling/config.json",
)


class _Architecture(NamedTuple):
    gguf_name: str
    describe: Callable[[Checkpoint, gguf.GGUFWriter], None]
    tensors: Callable[[Checkpoint], Iterator[tuple[str, Tensor]]]
    precision: Precision


_ARCHITECTURES = {
    "GraniteMoeHybridForCausalLM": _Architecture(
        "granite", granite.describe, granite.tensors, Precision.Q8_0
    ),
    "BertModel": _Architecture("bert", bert.describe, bert.tensors, Precision.F16),
}
# llama.cpp adds these to activations directly, which it can do only at full precision.
_FULL_PRECISION = {"position_embd.weight", "token_types.weight"}


def check_supported(folder: Path) -> None:
    """Refuse what cannot be converted, from the description files alone."""
    with _explained_failures():
        _describe(Checkpoint(folder))


def to_gguf(folder: Path, target: Path) -> None:
    with _explained_failures():
        checkpoint = Checkpoint(folder)
        architecture, writer = _describe(checkpoint)
        for name, tensor in architecture.tensors(checkpoint):
            exact = tensor.ndim == 1 or name in _FULL_PRECISION
            precision = Precision.F32 if exact else architecture.precision
            writer.add_tensor(name, gguf.quantize(tensor, precision), raw_dtype=precision)
    with contextlib.closing(writer):
        writer.write_header_to_file(target)
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _describe(checkpoint: Checkpoint) -> tuple[_Architecture, gguf.GGUFWriter]:
    name = (checkpoint.config.get("architectures") or ["an unnamed architecture"])[0]
    architecture = _ARCHITECTURES.get(name)
    if architecture is None:
        raise StartError(
            f"{name} cannot be converted (only {' and '.join(_ARCHITECTURES)} can). "
            "Name a GGUF repository or file of this model instead."
        )
    writer = gguf.GGUFWriter(None, architecture.gguf_name)
    architecture.describe(checkpoint, writer)
    return architecture, writer


@contextlib.contextmanager
def _explained_failures() -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, TypeError, struct.error, gguf.QuantError) as error:
        raise StartError(f"its checkpoint is not laid out as expected ({error!r})") from error
