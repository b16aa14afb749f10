"""Where the gateway keeps things, and the admin key that lives there."""

import os
from pathlib import Path

from dragoman.cli.terminal import CommandError
from dragoman.store import ADMIN_KEY_FILE

ADMIN_KEY_VARIABLE = "DRAGOMAN_ADMIN_KEY"
_CONFIG_NOTE = "gateway.config"


def _user_dir(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "dragoman"


def data_dir(chosen: Path | None) -> Path:
    return (chosen or _user_dir("XDG_DATA_HOME", ".local/share")).expanduser().absolute()


def models_dir() -> Path:
    """Apart from the data, as models can be fetched again and are shared by every gateway of one user."""
    return Path(os.environ.get("DRAGOMAN_MODELS_DIR") or _user_dir("XDG_CACHE_HOME", ".cache") / "models")


def admin_key_file(folder: Path) -> Path:
    return folder / ADMIN_KEY_FILE


def chosen_admin_key() -> str:
    return os.environ.get(ADMIN_KEY_VARIABLE, "").strip()


def existing_admin_key(folder: Path) -> str | None:
    if key := chosen_admin_key():
        return key
    path = admin_key_file(folder)
    try:
        return path.read_text(encoding="utf-8-sig").strip() or None
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError):
        raise CommandError(f"{path} cannot be read as text") from None


def address_file(folder: Path) -> Path:
    """Where a running gateway tells the other commands its URL."""
    return folder / "gateway.url"


def note_config(folder: Path, config: Path | None) -> None:
    (folder / _CONFIG_NOTE).write_bytes(bytes(config.absolute()) if config else b"")


def noted_config(folder: Path) -> Path | None:
    """The config file of the folder's latest gateway."""
    try:
        noted = (folder / _CONFIG_NOTE).read_bytes()
    except OSError:
        return None
    return Path(os.fsdecode(noted)) if noted else None


def stopping_file(folder: Path) -> Path:
    """Where a gateway that drains tells the next one by what time it will have left."""
    return folder / "gateway.stopping"


def save_admin_key(folder: Path, key: str) -> None:
    descriptor = os.open(admin_key_file(folder), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "w") as file:
        file.write(key + "\n")
