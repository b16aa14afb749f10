"""A PostgreSQL server of the test's own, on loopback."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.ports import free_ports

_DEBIAN = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
PG_CTL = shutil.which("pg_ctl") or shutil.which("pg_ctl", path=_DEBIAN)


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        [self._port] = free_ports(1)
        if self._user:
            shutil.chown(folder, self._user)
        self._control("initdb", "-o", "-U test -A trust -E UTF8 --no-sync")

    def _control(self, *arguments):
        command = [PG_CTL, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, env={}, check=True, stdout=subprocess.DEVNULL
        )

    @property
    def pid(self):
        return int(Path(self._folder, "data/postmaster.pid").read_text().split()[0])

    def start(self):
        self._control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self._port} -k {self._folder} -F")

    def stop(self):
        self._control("stop", "-m", "immediate")

    @contextlib.contextmanager
    def frozen(self):
        """It keeps its connections, and answers nothing."""
        (parent := psutil.Process(self.pid)).suspend()
        processes = [parent, *parent.children()]
        try:
            for each in processes:
                each.suspend()
            yield
        finally:
            for each in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.resume()

    def new_database(self):
        """Returns its URL."""
        name, server = f"d{uuid.uuid4().hex}", f"postgresql://test@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextlib.contextmanager
def postgres():
    if PG_CTL is None:
        pytest.skip("needs PostgreSQL")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
