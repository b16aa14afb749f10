"""A PostgreSQL server of the test's own, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

_DEBIAN = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
PG_CTL = shutil.which("pg_ctl") or shutil.which("pg_ctl", path=_DEBIAN)


@contextlib.contextmanager
def postgres():
    """Yields its URL."""
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:

        def control(*arguments):
            command = [PG_CTL, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, env={}, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        control("initdb", "-o", "-U test -A trust -E UTF8 --no-sync")
        control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            yield f"postgresql+psycopg://test@127.0.0.1:{port}/postgres"
        finally:
            control("stop", "-m", "immediate")
