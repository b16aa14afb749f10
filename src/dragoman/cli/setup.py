"""What `serve` and `ask` both start from."""

import os
from pathlib import Path

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config, ConfigError
from dragoman.catalog.config_file import load_config
from dragoman.cli.terminal import CommandError, warn


def load_catalog(path: Path | None) -> tuple[Config, Catalog]:
    try:
        config = load_config(path, os.environ)
        catalog = Catalog(config, os.environ)
    except ConfigError as error:
        raise CommandError(f"{path or 'environment'}: {error}") from None
    for warning in catalog.warnings:
        warn(f"{path}: {warning}")
    return config, catalog


def load_storage_config(path: Path | None) -> Config:
    """A nightly backup should not need the providers' keys."""
    try:
        return load_config(path, os.environ, only=("store", "log"))
    except ConfigError as error:
        raise CommandError(f"{path}: {error}") from None
