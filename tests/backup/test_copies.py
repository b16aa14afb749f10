"""Backups, restores and moves, between a folder and a cluster."""

import asyncio
import copy
import gzip
import io
import shutil
import tarfile
from types import SimpleNamespace

import psycopg
import pytest

from dragoman.backup import BackupError, copying, snapshots, targets
from dragoman.catalog.config import LogConfig
from dragoman.store.migrations import upgrade
from dragoman.store.site import Site
from tests.backup.support import Belongings
from tests.cluster.support import config_for, needs_fork
from tests.support import batches
from tests.support.accounts import admin
from tests.support.gateway import ADMIN_KEY, Gateway, command

pytestmark = needs_fork


def run(home, *arguments, **variables):
    return command(home, *arguments, "--data-dir", "data", **variables)


def succeed(home, *arguments, **variables):
    done = run(home, *arguments, **variables)
    assert (done.returncode, done.stderr) == (0, "")


def refusal(home, *arguments, **variables):
    done = run(home, *arguments, **variables)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def started(home, provider, **options):
    """It is not told the admin key."""
    provider.answer(batches.echo())
    gateway = Gateway(home, config_for(provider), admin_key=None, **options)
    gateway.key = ADMIN_KEY
    return gateway


@pytest.fixture(scope="module")
def origin(running_provider, tmp_path_factory):
    """A backup of a serving gateway, and the folder that it left when it was killed later."""
    if Gateway.store:
        pytest.skip("chooses its own stores")
    home = tmp_path_factory.mktemp("origin")
    (home / "data").mkdir()
    (home / "data/admin.key").write_text(ADMIN_KEY)
    with started(home, running_provider) as gateway:
        admin(gateway, "POST", "/projects", {"name": "plain"})
        owned = Belongings(gateway, running_provider)
        (home / "keyless.toml").write_text('[providers.openai]\napi_key = "${NOT_SET_FOR_BACKUPS}"')
        succeed(home, "backup", "saved", "--config", "keyless.toml")
        saved = copy.copy(owned)
        saved.turns = list(owned.turns)
        owned.add_calls(gateway, running_provider)
        gateway.kill()
    with snapshots.opened(home / "data/dragoman.db") as connection:
        connection.exec_driver_sql("UPDATE projects SET name = ? WHERE name = 'plain'", ("a\0b",))
    return SimpleNamespace(folder=home / "data", file=home / "saved", saved=saved, owned=owned)


def test_a_backup_of_a_serving_gateway_is_private_and_restores_whole(origin, provider, tmp_path):
    assert origin.file.stat().st_mode & 0o777 == 0o600
    with Gateway(tmp_path, "", admin_key=None):  # It leaves a database and an admin key, but no data.
        pass
    succeed(tmp_path, "restore", origin.file)
    with started(tmp_path, provider) as gateway:
        origin.saved.check(gateway, provider)
        assert "Another gateway is using" in refusal(tmp_path, "restore", origin.file)
    assert "is not empty" in refusal(tmp_path, "restore", origin.file)


def test_a_killed_gateways_folder_moves_to_a_cluster_and_comes_back(origin, provider, new_store, tmp_path):
    store, back = new_store(), tmp_path / "back"
    shutil.copytree(origin.folder, tmp_path / "data")
    assert "dragoman move" in refusal(tmp_path, "serve", "--port", "0", **store)
    succeed(tmp_path, "move", **store)
    succeed(tmp_path, "backup", **store)
    (tmp_path / "data/admin.key").unlink()
    with started(tmp_path, provider, **store) as node:
        origin.owned.check(node, provider)
        assert "a\\ufffdb" in ascii(admin(node, "GET", "/projects"))
    back.mkdir()
    succeed(back, "restore", *tmp_path.glob("dragoman-2*.tar.gz"))
    with started(back, provider, workers=2) as gateway:
        origin.owned.check(gateway, provider)


def test_a_cluster_is_restored_only_if_its_database_and_bucket_are_empty(origin, new_store, tmp_path):
    store, other = new_store(), new_store()
    with Gateway(tmp_path, "", **store):
        (elsewhere := tmp_path / "elsewhere").mkdir()
        assert "Nodes are using" in refusal(elsewhere, "restore", origin.file, **store)
    succeed(tmp_path, "restore", origin.file, **store)
    assert "database is not empty" in refusal(tmp_path, "restore", origin.file, **store)
    url = store["DRAGOMAN_DATABASE_URL"] = other["DRAGOMAN_DATABASE_URL"]
    assert "bucket is not empty" in refusal(tmp_path, "restore", origin.file, **store)
    with psycopg.connect(url) as connection:
        assert not connection.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'").fetchall()


@pytest.mark.parametrize("name", ["journal/1.jsonl", "workers/1/turns/1.jsonl", "blobs/a/0"])
def test_data_that_is_not_in_the_database_is_not_restored_over(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(BackupError, match="is not empty"):
        targets.check_folder_is_empty(tmp_path)


def packed(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(file.getvalue())


MANIFEST = {"manifest.json": b'{"format": "dragoman-backup", "version": 1, "revision": "0009"}'}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-8] + bytes(8), "damaged"),
        (lambda data: b"", "not a Dragoman backup"),
        (lambda data: b"SQLite format 3", "not a Dragoman backup"),
        (lambda data: packed({"notes.txt": b"Hi"}), "not a Dragoman backup"),
        (
            lambda data: packed({"manifest.json": b'{"format":"dragoman-backup","version":2}'}),
            "later version",
        ),
        (lambda data: packed(MANIFEST | {"blobs/../0": b"Hi"}), "no part of a backup"),
        (lambda data: packed(MANIFEST), "holds no database"),
    ],
)
def test_a_spoilt_or_foreign_file_is_refused_with_the_cause(origin, tmp_path, spoil, cause):
    (tmp_path / "file").write_bytes(spoil(origin.file.read_bytes()))
    with pytest.raises(BackupError, match=cause):
        copying.unpack(tmp_path / "file", tmp_path / "snapshot")


def test_a_backup_of_an_earlier_revision_is_migrated(tmp_path):
    with snapshots.opened(tmp_path / "old") as connection:
        upgrade(connection, "0009")
    (tmp_path / "file").write_bytes(packed(MANIFEST | {"dragoman.db": (tmp_path / "old").read_bytes()}))
    copying.unpack(tmp_path / "file", tmp_path / "snapshot")
    with snapshots.opened(tmp_path / "snapshot") as connection:
        assert connection.exec_driver_sql("SELECT count(member) FROM batches").scalar() == 0


@pytest.mark.parametrize("bytes_left", [None, 0, 1])
def test_lost_content_is_reported_and_the_rest_is_saved(origin, tmp_path, bytes_left):
    shutil.copytree(origin.folder, tmp_path / "data")
    segment = next((tmp_path / "data/blobs").glob("*/1"))
    if bytes_left is None:
        segment.unlink()
    else:
        segment.write_bytes(segment.read_bytes()[:bytes_left])
    done = run(tmp_path, "backup", "saved")
    assert done.returncode == 3 and "left out: 1" in done.stderr
    assert copying.unpack(tmp_path / "saved", tmp_path / "snapshot") == ADMIN_KEY
    assert not list(tmp_path.glob(".dragoman-*"))


def backed_up(home):
    """What a backup lacks, and its snapshot."""
    lacking = asyncio.run(copying.back_up(Site(home / "data"), home / "saved", LogConfig(), None, None))
    copying.unpack(home / "saved", home / "snapshot")
    return lacking, home / "snapshot"


def test_a_file_that_is_deleted_during_a_backup_leaves_no_record_behind(origin, tmp_path, monkeypatch):
    shutil.copytree(origin.folder, folder := tmp_path / "data")
    blob, take = next(folder.glob("blobs/*/1")).parent, snapshots.take

    async def take_and_delete(*arguments):
        snapshot = await take(*arguments)
        shutil.rmtree(blob, ignore_errors=True)
        with snapshots.opened(folder / "dragoman.db") as connection:
            connection.exec_driver_sql("DELETE FROM files WHERE blob = ?", (blob.name,))
        return snapshot

    monkeypatch.setattr(snapshots, "take", take_and_delete)
    lacking, snapshot = backed_up(tmp_path)
    with snapshots.opened(snapshot) as connection:
        kept = {segment.blob for segment in snapshots.segments(connection)}
    assert not lacking and kept and blob.name not in kept


def test_a_backup_knows_how_much_of_a_journal_it_holds(origin, tmp_path):
    shutil.copytree(origin.folder, tmp_path / "data")
    [journal] = tmp_path.glob("data/journal/*")
    journal.write_bytes((whole := journal.read_bytes()) + b'{"half a li')
    with snapshots.opened(backed_up(tmp_path)[1]) as connection:
        assert connection.exec_driver_sql("SELECT * FROM journals").all() == [(journal.name, len(whole))]


def test_a_folder_of_the_first_release_opens_whole(origin, provider, tmp_path):
    """That release had revision 0009, the same tape and journal, and no random part in journals' names."""
    shutil.copytree(origin.folder, folder := tmp_path / "data", ignore=shutil.ignore_patterns("*.db*"))
    with snapshots.opened(folder / "dragoman.db") as old:
        old.exec_driver_sql("ATTACH ? AS new", (str(origin.folder / "dragoman.db"),))
        upgrade(old, "0009")
        tables = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name != 'alembic_version'"
        for table in old.exec_driver_sql(tables).scalars().all():
            names = ",".join(
                f'"{row.name}"' for row in old.exec_driver_sql(f"PRAGMA main.table_info({table})")
            )
            old.exec_driver_sql(f"INSERT INTO main.{table} SELECT {names} FROM new.{table}")
        old.exec_driver_sql(
            "UPDATE main.journals SET name = substr(name, 1, 20) || '.jsonl' WHERE name < 'a'"
        )
    for path in list(folder.glob("journal/*")):
        path.rename(path.with_stem(path.name[:20]))
    with started(tmp_path, provider) as gateway:
        origin.owned.check(gateway, provider)
