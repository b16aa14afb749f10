"""The models folder: turns a source into a GGUF file on disk, fetching it at most once.

Each model is a folder, because a large GGUF comes in several files. It is built under another name and
renamed, so a folder that exists is complete.
"""

import re
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

from dragoman.providers.engine.protocol import StartError

_HUB_SOURCE = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<choice>.+))?")


def model_file(source: str, models_dir: Path) -> Path:
    named = _HUB_SOURCE.fullmatch(source)
    # "models/small.gguf" has the shape of a repository's name, but is meant as a path.
    if named is None or named["repository"].endswith(".gguf"):
        return _local_file(source)
    folder = models_dir / quote(re.sub("[/:]", "--", source), safe="")
    if not _gguf_files(folder):
        _install(named["repository"], named["choice"], folder)
    return _gguf_files(folder)[0]


def _local_file(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    raise StartError(
        "there is no such file. Give the path of a .gguf file, or a Hugging Face repository as "
        "owner/name or owner/name:QUANTISATION."
    )


def _gguf_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.gguf"))


def _install(repository: str, choice: str | None, folder: Path) -> None:
    # Imported here, as they take longer than the rest of a start that has its model already.
    from filelock import FileLock, Timeout

    from dragoman.providers.engine import hub

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{folder}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process to fetch {repository}", file=sys.stderr)
        lock.acquire()
    try:
        if _gguf_files(folder):
            return
        # An interrupted attempt's downloads are used again, but not its output.
        work = Path(f"{folder}.partial")
        output = work / "output"
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True)
        hub.fetch(repository, choice, downloads=work / "downloads", output=output)
        shutil.rmtree(folder, ignore_errors=True)
        output.rename(folder)
        shutil.rmtree(work, ignore_errors=True)
    finally:
        lock.release()
