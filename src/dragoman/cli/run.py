"""`dragoman run`."""

import asyncio
import contextlib
import glob
import os
import shutil
import signal
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote

from dragoman.catalog.config_file import variables_named_in
from dragoman.catalog.presets import presets
from dragoman.cli import places
from dragoman.cli.admin_client import AdminClient, Refused, connected
from dragoman.cli.agents import AGENTS, Agent, Session
from dragoman.cli.options import Common
from dragoman.cli.relay import relaying
from dragoman.cli.terminal import WRONG_USAGE, CommandError, warn
from dragoman.cli.visits import Access, visit

_CANNOT_START, _NOT_INSTALLED = 126, 127
_PROJECT = "agents"
_KEY_LIFETIME = timedelta(days=7)  # For a run that is killed before it can revoke its key.
_TYPED_SIGNALS = ("SIGINT", "SIGQUIT")
_SIGNALS = (*_TYPED_SIGNALS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run_agent(
    command: Sequence[str],
    model: str,
    project: str | None,
    budget: float | None,
    config: Path | None,
    common: Common,
) -> int:
    name = Path(command[0]).stem.lower() if command else ""
    if name not in AGENTS:
        raise CommandError(f"name one of {', '.join(AGENTS)}, as in `dragoman run -- codex`", WRONG_USAGE)
    if not (program := shutil.which(command[0])):
        advice = f"install it with `npm install -g {AGENTS[name].package}`"
        raise CommandError(f"{command[0]} was not found; {advice}", _NOT_INSTALLED)
    folder = places.data_dir(common.data_dir)
    home = folder / "agents" / name

    async def main(access: Access) -> int:
        async with connected(access) as client:
            card = await client.fetch("GET", f"/gemini/v1beta/models/{quote(model)}")
            if "generateContent" not in card["supportedGenerationMethods"]:
                raise CommandError(f"--model: {model} is not a chat model")
            if card["name"] == "models/default" and card.get("description") == "Route to local/chat":
                warn("the default model is the small embedded one; choose another with --model")
            async with (
                _key_for(client, name, model, project, budget) as key,
                relaying(access.origin, model) as origin,
            ):
                session = Session(home, origin, key, model, card.get("inputTokenLimit"), command[1:])
                variables, options = AGENTS[name].prepare(session)
                environment = (
                    _inherited(AGENTS[name], access, config, places.noted_config(folder)) | variables
                )
                return await _attend([program, *options, *command[1:]], environment)

    with visit(common, config) as access:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return asyncio.run(main(access))


@contextlib.asynccontextmanager
async def _key_for(
    client: AdminClient, agent: str, model: str, project: str | None, budget: float | None
) -> AsyncIterator[str]:
    if not client.access.is_admin:
        if project or budget is not None:
            raise CommandError(f"--project and --budget need the admin key; unset {client.access.variable}")
        yield client.access.key
        return
    if not project:
        with contextlib.suppress(Refused):  # It is there from an earlier run.
            await client.call("POST", "/projects", {"name": _PROJECT})
    form = {
        "name": f"run {agent}",
        "project": project or _PROJECT,
        "models": [glob.escape(model)],
        "tags": {"agent": agent},
        "expires_at": (datetime.now(UTC) + _KEY_LIFETIME).isoformat(),
    }
    key = await client.call("POST", "/keys", form | ({} if budget is None else {"budget_usd": budget}))
    try:
        yield key["key"]
    finally:
        try:
            await client.call("DELETE", f"/keys/{key['id']}")
        except CommandError as error:
            warn(f"the agent's key {key['id']} was not revoked: {error}")


def _inherited(agent: Agent, access: Access, *configs: Path | None) -> dict[str, str]:
    """An agent shows its environment to the model when asked, and runs scripts that could spend with it."""
    keys = (name for preset in presets().providers.values() for name in preset.key_variables)
    named = (name for config in configs for name in variables_named_in(config))
    hidden = (places.ADMIN_KEY_VARIABLE, "DRAGOMAN_*_URL", *keys, *named, *agent.hidden)
    kept = {
        name: value
        for name, value in os.environ.items()
        if value.strip() != access.key and not any(fnmatchcase(name, pattern) for pattern in hidden)
    }
    direct = ",".join(filter(None, [kept.get("NO_PROXY") or kept.get("no_proxy"), "127.0.0.1"]))
    return kept | {"NO_PROXY": direct, "no_proxy": direct}


async def _attend(command: list[str], environment: dict[str, str]) -> int:
    """The agent shares the terminal and the process group, so job control works as it would without us."""
    try:
        process = await asyncio.create_subprocess_exec(*command, env=environment)
    except OSError as error:
        raise CommandError(f"{command[0]}: {error.strerror}", _CANNOT_START) from None

    def pass_on(name: str) -> None:
        # The terminal sends what is typed to both of us, and a second Ctrl-C would make the agent quit.
        if not (name in _TYPED_SIGNALS and _is_in_foreground()):
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(getattr(signal, name))

    if os.name == "posix":
        for name in _SIGNALS:
            asyncio.get_running_loop().add_signal_handler(getattr(signal, name), pass_on, name)
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    code = await process.wait()
    return code if code >= 0 else 128 - code


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
