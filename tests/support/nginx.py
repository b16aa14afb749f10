"""nginx in front of some nodes, set up as the docs say."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest

from tests.support.gateway import ADMIN_KEY, ROOT, Client
from tests.support.ports import free_ports, wait_for

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@contextlib.contextmanager
def nginx(folder, ports):
    """Yields a client of it."""
    if NGINX is None:
        pytest.skip("needs nginx")
    [port] = free_ports(1)
    site = (ROOT / "deploy/nginx.conf").read_text()
    servers = iter(ports)
    site = re.sub(r"server node\d:8400", lambda _: f"server 127.0.0.1:{next(servers)}", site)
    site = re.sub(r"listen \d+", f"listen 127.0.0.1:{port}", site)
    scratch = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    user = "user root;" if os.geteuid() == 0 else ""
    main = f"{user} daemon off; pid nginx.pid; events {{ worker_connections 4096; }}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch}\n{site} }}")
    process = subprocess.Popen([NGINX, "-p", folder, "-e", "nginx.log", "-c", "nginx.conf"], env={})
    try:
        wait_for(port, process)
        yield Client(port, ADMIN_KEY)
    finally:
        process.terminate()
        process.wait(30)
