"""An S3 server of the test's own, on loopback: SeaweedFS."""

import contextlib
import json
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from dragoman.store.buckets import open_bucket
from tests.support.gateway import ROOT
from tests.support.ports import free_ports, wait_for

WEED = shutil.which("weed") or shutil.which("weed", path=ROOT / ".tools_cache/seaweedfs/bin")
SECRET = "dummy/secret+key"
_IDENTITY = {
    "name": "test",
    "credentials": [{"accessKey": "dummy", "secretKey": SECRET}],
    "actions": ["Admin"],
}


@contextlib.contextmanager
def s3():
    """Yields a function that gives the URL of an empty place in a bucket."""
    if WEED is None:
        pytest.skip("needs SeaweedFS")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))

    def new_url():
        return f"s3://dummy:{SECRET}@test/{uuid.uuid4().hex}?endpoint=http://127.0.0.1:{ports['s3.port']}"

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [_IDENTITY]}))
        options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        options += [
            f"-dir={folder}",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=200",
            "-volume.minFreeSpace=0",
        ]
        options += ["-master.peers=none", "-master.telemetry=false"]
        options += [f"-{name}={port}" for name, port in ports.items()]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            [WEED, "server", *options], cwd=folder, env={"HOME": folder}, stdout=quiet, stderr=quiet
        )
        try:
            wait_for(ports["s3.port"], process)
            _until_writable(new_url())
            yield new_url
        finally:
            process.kill()
            process.wait()


def _until_writable(url):
    """The first write makes the bucket."""
    from obstore.exceptions import BaseError

    for tries_left in reversed(range(100)):
        try:
            return open_bucket(url).put("first", b"x" * 10_000)
        except (BaseError, OSError):
            if not tries_left:
                raise
            time.sleep(0.2)
    return None
