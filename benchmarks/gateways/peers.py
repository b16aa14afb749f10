"""The gateways that Dragoman is compared with, OpenAI to OpenAI, each in its own virtual environment."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.dialects import Pair
from benchmarks.errors import BenchmarkError
from benchmarks.gateways.process import Contender, Launch, free_port
from benchmarks.scripts import MODEL

BASELINE = "smg"

_PAIR = Pair("openai-chat", "openai-chat")
_KEY = "sk-dummy-key-for-benchmarks"


@dataclass(frozen=True)
class Peer:
    package: str
    version: str
    ready_path: str
    prepare: Callable[[Path, Path, int, str], Launch]


def _prepare_smg(venv: Path, home: Path, port: int, mock_origin: str) -> Launch:
    command = [
        *(str(venv / "bin/python"), "-m", "smg.launch_router"),
        *("--host", "127.0.0.1", "--port", str(port)),
        *("--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port())),
        *("--backend", "openai", "--worker-urls", mock_origin),
        *("--history-backend", "none", "--policy", "round_robin", "--log-level", "error"),
    ]
    return Launch(command, {"TOKIO_WORKER_THREADS": "1", "HF_HUB_OFFLINE": "1"}, home)


def _prepare_litellm(venv: Path, home: Path, port: int, mock_origin: str) -> Launch:
    upstream = {"model": f"openai/{MODEL}", "api_base": f"{mock_origin}/v1", "api_key": "dummy-provider-key"}
    settings = {
        "model_list": [{"model_name": MODEL, "litellm_params": upstream}],
        "general_settings": {"master_key": _KEY},
    }
    config = home / "litellm.yaml"
    config.write_text(json.dumps(settings))  # JSON is YAML.
    command = [
        *(str(venv / "bin/litellm"), "--config", str(config)),
        *("--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"),
    ]
    return Launch(command, {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}, home)


PEERS = {
    # SMG's /health answers before it has found its provider, and LiteLLM's calls every model.
    "smg": Peer("smg", "1.13.0", "/readiness", _prepare_smg),
    "litellm": Peer("litellm[proxy]", "1.108.22", "/health/liveliness", _prepare_litellm),
}


def contender(name: str, peers_dir: Path) -> Contender:
    peer = PEERS[name]
    prepare = partial(peer.prepare, peers_dir / name)
    return Contender(name, [_PAIR], {_PAIR.provider: MODEL}, peer.ready_path, prepare, _client_key)


async def _client_key(origin: str) -> str:
    return _KEY


def install_if_missing(name: str, peers_dir: Path) -> None:
    peer, venv = PEERS[name], peers_dir / name
    python = venv / "bin/python"
    if python.exists() and any(venv.glob(f"lib/*/site-packages/{name}-{peer.version}.dist-info")):
        return
    uv = shutil.which("uv")
    if uv is None:
        raise BenchmarkError(f"uv is needed to install {name}; use --peers none to run without it")
    try:
        if not python.exists():
            subprocess.run([uv, "venv", "--python", sys.executable, venv], check=True)
        requirement = f"{peer.package}=={peer.version}"
        subprocess.run(
            [uv, "pip", "install", "--python", python, "--compile-bytecode", requirement], check=True
        )
    except subprocess.CalledProcessError as error:
        raise BenchmarkError(f"could not install {name} {peer.version} in {venv}") from error
