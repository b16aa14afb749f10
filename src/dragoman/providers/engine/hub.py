"""Fetches a model from Hugging Face: a GGUF file if the repository has one, else safetensors to convert."""

import contextlib
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import logging as hub_logging
from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

from dragoman.providers.engine import convert
from dragoman.providers.engine.protocol import StartError

# Best trade of size against quality first.
_QUANTISATIONS = ("Q4_K_M", "Q4_K_S", "Q5_K_M", "Q4_0", "Q6_K", "Q8_0", "F16", "BF16", "F32")
_SHARD_SUFFIX = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
# Vision projectors and calibration data are GGUF files too.
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$", re.IGNORECASE)
_LISTING_TIMEOUT_SECONDS = 30


def fetch(repository: str, choice: str | None, *, downloads: Path, output: Path) -> None:
    """Leave the model's GGUF file, or all its shards, in `output`."""
    hub_logging.set_verbosity(logging.ERROR)
    with _explained_failures():
        info = HfApi().model_info(repository, timeout=_LISTING_TIMEOUT_SECONDS)
    files = [file.rfilename for file in info.siblings or ()]

    def download(name: str) -> Path:
        with _explained_failures():
            # One revision throughout, in case the repository changes meanwhile.
            return Path(hf_hub_download(repository, name, revision=info.sha, local_dir=downloads))

    if shards := choose_gguf(files, choice):
        print(f"Downloading {shards[0]} from {repository} (first use only)", file=sys.stderr)
        for shard in [download(name) for name in shards]:
            shard.rename(output / shard.name)
        return

    weights = [name for name in files if _WEIGHTS.fullmatch(name)]
    if not weights:
        raise StartError("the repository has neither GGUF nor safetensors weights")
    print(f"Downloading {repository} and converting it to GGUF (first use only)", file=sys.stderr)
    disable_progress_bars()
    for name in convert.DESCRIPTION_FILES:
        if name in files:
            download(name)
    convert.check_supported(downloads)
    enable_progress_bars()
    for name in weights:
        download(name)
    convert.to_gguf(downloads, output / "model.gguf")


def choose_gguf(files: Iterable[str], choice: str | None) -> list[str]:
    """The files of one quantisation, given its name or its file's. Empty if the repository has no GGUF."""
    models: dict[str, list[str]] = {}
    for name in sorted(files):
        if name.endswith(".gguf") and not _NOT_A_MODEL.search(name):
            models.setdefault(_SHARD_SUFFIX.sub("", name), []).append(name)

    for wanted in [_SHARD_SUFFIX.sub("", choice)] if choice else _QUANTISATIONS:
        # Anchored at both ends, so that F16 is not BF16 and Q6_K is not Q6_K_L.
        pattern = re.compile(rf"(^|[-_./]){re.escape(wanted)}(\.gguf)?$", re.IGNORECASE)
        if matches := [name for name in models if pattern.search(name)]:
            return models[min(matches, key=len)]
    if choice:
        raise StartError(f"no GGUF file matches {choice}. The repository has: {', '.join(models) or 'none'}")
    if len(models) > 1:
        raise StartError(f"choose a file, as owner/name:FILE. The repository has: {', '.join(models)}")
    return next(iter(models.values()), [])


@contextlib.contextmanager
def _explained_failures() -> Iterator[None]:
    try:
        yield
    except GatedRepoError as error:
        raise StartError("the repository is gated. Accept its terms, and set HF_TOKEN.") from error
    except RepositoryNotFoundError as error:
        raise StartError("Hugging Face has no such repository. If it is private, set HF_TOKEN.") from error
    except HfHubHTTPError as error:
        raise StartError(f"Hugging Face answered with status {error.response.status_code}") from error
    except (httpx2.HTTPError, OSError, ValueError, RuntimeError) as error:
        raise StartError(
            f"it could not be downloaded ({str(error).strip() or type(error).__name__}). "
            "Its first use needs a connection to Hugging Face; a path to a .gguf file needs none."
        ) from error
