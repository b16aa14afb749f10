"""What the operator gives the gateway, and what it reads back from its own disk."""

import contextlib
import json
import re
import struct
import tempfile
import tomllib
from functools import cache
from pathlib import Path

import tomli_w
import yaml
from sqlalchemy import Engine

from dragoman.accounts.entries import Entry
from dragoman.accounts.ledger import Ledger
from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import LogConfig
from dragoman.catalog.config_file import load_config
from dragoman.cli.litellm.conversion import convert
from dragoman.core.usage import Usage
from dragoman.dialects.common.wire import encode
from dragoman.providers.engine.gguf_header import trained_window
from dragoman.store.buckets import open_bucket
from dragoman.store.database import sqlite_engine
from dragoman.store.postgres import connection_options, postgres_engine
from dragoman.store.schema import metadata
from dragoman.store.tape import Tape
from fuzz.harness import Target
from tests.support.gateway import ROOT

_scratch = cache(tempfile.TemporaryDirectory)


def _saved(name: str, data: bytes) -> Path:
    (path := Path(_scratch().name, name)).write_bytes(data)
    return path


def check_config(data: bytes) -> None:
    """JSON stands for the same table in TOML."""
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        data = tomli_w.dumps(json.loads(data)).encode()
    environment = dict.fromkeys(re.findall(r"\$\{(\w+)}", data.decode(errors="replace")), "dummy")
    Catalog(load_config(_saved("config.toml", data), environment), environment)


def _configs() -> list[bytes]:
    pages = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md")))
    texts = re.findall(r"(?s)```toml\n(.*?)```", pages)
    return [texts[0].encode(), *(json.dumps(tomllib.loads(text), default=str).encode() for text in texts)]


def _litellm_configs() -> list[bytes]:
    text = (ROOT / "tests/cli/litellm.yaml").read_bytes()
    config = yaml.safe_load(text)
    parts = [config | {"model_list": [entry]} for entry in config["model_list"]]
    return [text, *(json.dumps(each, default=str).encode() for each in (config, *parts))]


def check_storage_url(data: bytes) -> None:
    if b"file:" not in data.lower():  # It would make a folder. Nothing else is touched before its first use.
        open_bucket(data.decode(errors="surrogateescape"))


def check_database_url(data: bytes) -> None:
    connection_options(postgres_engine(data.decode(errors="surrogateescape")))


def check_tape(data: bytes) -> None:
    tape = Tape(_saved(f"{0:020}.tape", data).parent, 0)
    list(tape.notes(0))
    tape.read([(12, 2), (len(data), 5)])


_ENTRY = Entry("r", 1.5e9, "k", "p", "m", customer="é", tags={"a": "b"}, usage=Usage(1, 2), cost=3)
_JOURNAL = (encode(_ENTRY) + b"\n") * 3


@cache
def _database() -> Engine:
    metadata.create_all(engine := sqlite_engine(Path(_scratch().name, "ledger.db")))
    return engine


def check_journal(data: bytes) -> None:
    """Only the gateway writes it, so the damage is a power cut's: zeros wherever the input differs."""
    ledger = Ledger.__new__(Ledger)
    ledger._config = LogConfig()
    with _database().connect() as connection:
        ledger._fold(connection, bytes(old * (old == new) for old, new in zip(_JOURNAL, data, strict=False)))


def _gguf() -> bytes:
    def text(value: bytes) -> bytes:
        return struct.pack("<Q", len(value)) + value

    return b"".join([
        b"GGUF", struct.pack("<IQQ", 3, 0, 3),
        text(b"general.name"), struct.pack("<I", 8), text(b"a"),
        text(b"general.tags"), struct.pack("<IIQ", 9, 8, 1), text(b"b"),
        text(b"a.context_length"), struct.pack("<II", 4, 512),
    ])  # fmt: skip


TARGETS = {
    "config": lambda: Target(check_config, _configs(), ("catalog/config.py", "catalog/config_file.py")),
    "litellm": lambda: Target(
        lambda data: convert(_saved("litellm.yaml", data)), _litellm_configs(), ("cli/litellm/*.py",)
    ),
    "storage-url": lambda: Target(
        check_storage_url, [b"s3://key:secret@bucket/a/b?endpoint=http://store.invalid:1&region=a"]
    ),
    "database-url": lambda: Target(
        check_database_url, [b"postgresql://a:b@db.invalid:1/c?sslmode=require&port=1"]
    ),
    "gguf": lambda: Target(lambda data: trained_window(_saved("model.gguf", data)), [_gguf()]),
    "journal": lambda: Target(check_journal, [_JOURNAL]),
    "tape": lambda: Target(check_tape, [(struct.pack("<QI", 2, 1) + b"{}a") * 2]),
}
