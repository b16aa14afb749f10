"""Running a coding agent headless, set up as docs/coding-agents.md says, in a home of its own."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.gateway import ROOT

PROGRAMS = ROOT / ".agents_cache/node_modules/.bin"
needs_agents = pytest.mark.skipif(not PROGRAMS.is_dir(), reason="needs the agents: run tests/agents/install")

_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
_CODEX_CONFIG = """
model_provider = "dragoman"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
[model_providers.dragoman]
name = "Dragoman"
base_url = "{url}/v1"
env_key = "DRAGOMAN_KEY"
wire_api = "responses"
"""


@dataclass
class Launcher:
    """Each agent's method returns what it printed. With no model, the agent asks for its default."""

    home: Path
    project: Path
    url: str
    key: str
    closed_port: int

    def gemini(self, model, task):
        self._write(".gemini/settings.json", json.dumps(_GEMINI_SETTINGS))
        return self._run(
            ["gemini", "--approval-mode", "auto_edit", "-p", task],
            model,
            GOOGLE_GEMINI_BASE_URL=self.url,
            GEMINI_API_KEY=self.key,
            GEMINI_CLI_TRUST_WORKSPACE="true",
        )

    def codex(self, model, task):
        self._write(".codex/config.toml", _CODEX_CONFIG.format(url=self.url))
        command = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", task]
        return self._run(command, model, DRAGOMAN_KEY=self.key)

    def claude(self, model, task):
        return self._run(
            ["claude", "-p", task, "--allowedTools", "Read,Edit"],
            model,
            ANTHROPIC_BASE_URL=self.url,
            ANTHROPIC_AUTH_TOKEN=self.key,
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            DISABLE_TELEMETRY="1",
            DISABLE_ERROR_REPORTING="1",
            DISABLE_AUTOUPDATER="1",
        )

    def _write(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)

    def _run(self, command, model, **variables):
        (self.home / "tmp").mkdir(exist_ok=True)
        # A proxy that refuses every connection keeps the agent offline.
        nowhere = f"http://127.0.0.1:{self.closed_port}"
        variables |= {"HTTPS_PROXY": nowhere, "NO_PROXY": "127.0.0.1", "LANG": "C.UTF-8"}
        variables |= {"HOME": str(self.home), "TMPDIR": str(self.home / "tmp")}
        result = subprocess.run(
            [PROGRAMS / command[0], *command[1:], *(["--model", model] if model else [])],
            env={"PATH": f"{PROGRAMS}{os.pathsep}{os.defpath}", **variables},
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout
