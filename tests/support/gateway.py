"""The real gateway, as a process of its own with a cleared environment."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
ADMIN_KEY = "dg_admin_key_for_tests"
# Cloud libraries would otherwise ask the machine's metadata service for credentials.
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
_KEPT = re.compile(r"PATH|SYSTEMROOT|HF_HUB_.*|SSL_CERT_.*|.*_CA_BUNDLE")


def environment(home, **extra):
    kept = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)}
    models = os.environ.get("DRAGOMAN_MODELS_DIR") or str(ROOT / ".models_cache")
    return {
        **kept,
        **NO_METADATA,
        "HOME": str(home),
        "PYTHONUTF8": "1",
        "DRAGOMAN_MODELS_DIR": models,
        **extra,
    }


def command(home, *arguments, stdin=None, **variables):
    return subprocess.run(
        [sys.executable, "-m", "dragoman", *map(str, arguments)],
        env=environment(home, **variables),
        cwd=home,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
    )


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def dropped(self):
        return self.headers.get("x-dragoman-dropped", "").replace(",", "").split()

    @property
    def emulated(self):
        return self.headers.get("x-dragoman-emulated", "").replace(",", "").split()


class Client:
    def __init__(self, port, key):
        self.port, self.key, self.url = port, key, f"http://127.0.0.1:{port}"

    def open(self, method, path, body=None, headers=None, key=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        key = self.key if key is None else key
        headers = ({"authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        data = body if body is None or isinstance(body, str | bytes) else json.dumps(body)
        connection.request(method, path, data.encode() if isinstance(data, str) else data, headers)
        return connection

    def request(self, method, path, body=None, headers=None, key=None):
        connection = self.open(method, path, body, headers, key)
        try:
            response = connection.getresponse()
            return Response(
                response.status, response.headers, response.read().decode(errors="surrogateescape")
            )
        finally:
            connection.close()

    def post(self, path, body, headers=None, key=None):
        return self.request("POST", path, body, headers, key)

    def get(self, path, headers=None, key=None):
        return self.request("GET", path, None, headers, key)


class Gateway(Client):
    # Set by `pytest --store`, which runs the suite as on a cluster: a function of the home, giving variables.
    store = None
    default_workers = 1

    def __init__(self, home, config="", admin_key=ADMIN_KEY, workers=None, port=0, wait=True, **variables):
        self.home = Path(home)
        self.data_dir = self.home / "data"
        self.key = admin_key
        (self.home / "config.toml").write_text(config)
        if admin_key:
            variables["DRAGOMAN_ADMIN_KEY"] = admin_key
        if Gateway.store:
            variables = Gateway.store(self.home) | variables
        self._output = self.home / "output.txt"
        arguments = ["serve", "--port", str(port), "--config", "config.toml", "--data-dir", "data"]
        arguments += ["--workers", str(workers or self.default_workers)]
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "dragoman", *arguments],
                env=environment(self.home, **variables),
                cwd=self.home,
                stdout=output,
                stderr=output,
            )
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        deadline = time.monotonic() + 60
        while not (found := re.search(r"(?s)listening on http://127.0.0.1:(\d+).*curl", self.output)):
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.02)
        super().__init__(int(found[1]), self.key)

    @property
    def output(self):
        return self._output.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.output and "Internal error" not in self.output, self.output
