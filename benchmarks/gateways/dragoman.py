"""Dragoman with its default settings, and the mock as one provider for each dialect, behind a route."""

import signal
import sys
from dataclasses import replace
from pathlib import Path

import aiohttp

from benchmarks.dialects import PROVIDERS, Pair
from benchmarks.gateways.process import Contender, Gateway, Launch
from benchmarks.scripts import MODEL

NAME = "dragoman"

ADMIN_KEY = "dg_dummy_admin_key_for_benchmarks"
_MODELS = {dialect: f"route-{dialect}" for dialect in PROVIDERS}


def contender(pairs: list[Pair], wrapper: list[str], settings: str = "") -> Contender:
    """`settings` are added to its config file."""

    def prepare(home: Path, port: int, mock_origin: str) -> Launch:
        config = home / "dragoman.toml"
        config.write_text(
            "\n".join(_provider_config(dialect, mock_origin) for dialect in PROVIDERS) + settings
        )
        serve = ["serve", "--config", str(config), "--port", str(port), "--data-dir", str(home / "data")]
        # A profiler's output would be deleted with the scratch home.
        directory = Path.cwd() if wrapper else home
        return Launch(
            [*wrapper, sys.executable, "-m", "dragoman", *serve],
            {"DRAGOMAN_ADMIN_KEY": ADMIN_KEY},
            directory,
        )

    # Profilers write their results when interrupted, but not when terminated.
    stop_signal = signal.SIGINT if wrapper else signal.SIGTERM
    return Contender(NAME, pairs, _MODELS, "/health", prepare, client_key, stop_signal)


def without_routes(gateway: Gateway) -> Gateway:
    return replace(gateway, models={dialect: f"mock-{dialect}/{MODEL}" for dialect in PROVIDERS})


async def client_key(origin: str) -> str:
    """A key with a hard budget and every limit, all too high to be reached."""
    limits = {"requests_per_minute": 10**8, "tokens_per_minute": 10**12, "max_concurrent": 10**5}
    wanted = {"name": "benchmark", "budget_usd": 10**8, **limits}
    headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
    async with aiohttp.request("POST", f"{origin}/admin/keys", json=wanted, headers=headers) as response:
        return str((await response.json())["key"])


def _provider_config(dialect: str, mock_origin: str) -> str:
    return f"""\
[providers.mock-{dialect}]
dialect = "{dialect}"
base_url = "{mock_origin}{PROVIDERS[dialect].BASE_PATH}"
api_key = "dummy-provider-key"

[models."mock-{dialect}/{MODEL}"]
input_per_million = 1.0
output_per_million = 4.0

[routes.{_MODELS[dialect]}]
models = ["mock-{dialect}/{MODEL}", "mock-{dialect}/second", "mock-{dialect}/third"]
"""
