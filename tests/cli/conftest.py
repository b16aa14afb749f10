import subprocess
import sys

import pytest

from tests.support.gateway import environment


@pytest.fixture
def start(tmp_path):
    """Starts a command without waiting for it."""
    processes = []

    def start(*arguments, **variables):
        process = subprocess.Popen(
            [sys.executable, "-m", "dragoman", *map(str, arguments)],
            env=environment(tmp_path, **variables),
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def remote(gateway):
    return {"DRAGOMAN_URL": gateway.url, "DRAGOMAN_ADMIN_KEY": gateway.key}
