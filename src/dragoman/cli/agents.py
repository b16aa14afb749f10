"""What each coding agent must be told, so that it uses the gateway and a home of its own."""

import json
import os
import sys
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from dragoman.cli.terminal import CommandError
from dragoman.cli.visits import KEY_VARIABLE

Settings = dict[str, Any]


@dataclass(frozen=True)
class Session:
    home: Path
    origin: str
    key: str = field(repr=False)
    model: str
    window: int | None
    arguments: Sequence[str]


@dataclass(frozen=True)
class Agent:
    package: str
    # The user's variables that would give it another login, address or model.
    hidden: tuple[str, ...]
    # Writes its settings. Returns its variables, and the arguments that go before the user's.
    prepare: Callable[[Session], tuple[dict[str, str], list[str]]]


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {name: _merged(base.get(name), value) for name, value in changes.items()}


def _settle(path: Path, required: Settings, defaults: Settings) -> None:
    """What the user has chosen inside the agent is kept from run to run."""
    is_toml = path.suffix == ".toml"
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        saved = tomllib.loads(text) if is_toml else json.loads(text or "{}")
    except ValueError:
        raise CommandError(f"{path} is damaged; mend or delete it") from None
    if (settings := _merged(_merged(defaults, saved), required)) != saved:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(tomli_w.dumps(settings) if is_toml else json.dumps(settings, indent=2), "utf-8")
        draft.replace(path)


def _gemini(session: Session) -> tuple[dict[str, str], list[str]]:
    quiet = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _settle(
        session.home / ".gemini/settings.json",
        {"security": {"auth": {"selectedType": "gemini-api-key"}}},
        quiet,
    )
    variables = {
        "GEMINI_CLI_HOME": str(session.home),
        "GOOGLE_GEMINI_BASE_URL": session.origin,
        "GEMINI_API_KEY": session.key,
        "GEMINI_MODEL": session.model,
    }
    # Headless, it cannot ask whether to trust the folder, and would refuse to start.
    if not sys.stdin.isatty() or any(
        each.partition("=")[0] in ("-p", "--prompt") for each in session.arguments
    ):
        variables["GEMINI_CLI_TRUST_WORKSPACE"] = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE", "true")
    return variables, []


def _codex(session: Session) -> tuple[dict[str, str], list[str]]:
    address = f"{session.origin}/v1"
    provider = {"name": "Dragoman", "base_url": address, "env_key": KEY_VARIABLE, "wire_api": "responses"}
    required = {
        "model_provider": "dragoman",
        "model": session.model,
        "model_providers": {"dragoman": provider},
    }
    quiet = {
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "features": {"plugins": False},
    }
    _settle(session.home / "config.toml", required, quiet)
    # Runs at the same time share that file, so what is this run's own is said again.
    own = {
        "model": session.model,
        "model_providers.dragoman.base_url": address,
        "model_context_window": session.window,
    }
    options = [
        f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in own.items() if value
    ]
    return {"CODEX_HOME": str(session.home), KEY_VARIABLE: session.key}, options


def _claude(session: Session) -> tuple[dict[str, str], list[str]]:
    _settle(session.home / ".claude.json", {"hasCompletedOnboarding": True}, {})
    variables = {
        "CLAUDE_CONFIG_DIR": str(session.home),
        "ANTHROPIC_BASE_URL": session.origin,
        "ANTHROPIC_AUTH_TOKEN": session.key,
        "ANTHROPIC_MODEL": session.model,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    if session.window:  # It would assume a million tokens, and compact too late.
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = os.environ.get(
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS", str(session.window)
        )
    return variables, []


AGENTS = {
    "gemini": Agent(
        "@google/gemini-cli", ("GOOGLE_API_KEY", "GOOGLE_GENAI_*", "GOOGLE_VERTEX_BASE_URL"), _gemini
    ),
    "codex": Agent("@openai/codex", ("OPENAI_BASE_URL", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"), _codex),
    "claude": Agent(
        "@anthropic-ai/claude-code", ("ANTHROPIC_*", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_OAUTH_*"), _claude
    ),
}
