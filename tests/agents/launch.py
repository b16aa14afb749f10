"""Running a coding agent headless through `dragoman run`, for a user who has settings of their own."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.gateway import ROOT, Gateway

PROGRAMS = ROOT / ".agents_cache/node_modules/.bin"
needs_agents = pytest.mark.skipif(not PROGRAMS.is_dir(), reason="needs the agents: run tests/agents/install")

_HEADLESS = {
    "gemini": ["--approval-mode", "auto_edit", "-p"],
    "codex": ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write"],
    "claude": ["--allowedTools", "Read,Edit", "-p"],
}
# An agent that read one of these would stop.
_OWN_SETTINGS = (".gemini/settings.json", ".codex/config.toml", ".claude/settings.json", ".claude.json")
_UNREADABLE = "{ the user's own"


@dataclass
class Launcher:
    home: Path
    project: Path
    gateway: Gateway
    closed_port: int

    def run(self, agent, model, insisted, task):
        """Returns what the agent printed. `insisted` is the name that the agent itself is given."""
        for name in _OWN_SETTINGS:
            (self.home / name).parent.mkdir(exist_ok=True)
            (self.home / name).write_text(_UNREADABLE)
        (self.home / "tmp").mkdir(exist_ok=True)
        variables = {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.defpath}",
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "LANG": "C.UTF-8",
            "HTTPS_PROXY": f"http://127.0.0.1:{self.closed_port}",  # It refuses all, so the agent is offline.
            "DRAGOMAN_URL": self.gateway.url,
            "DRAGOMAN_ADMIN_KEY": self.gateway.key,
        }
        own = [PROGRAMS / agent, *_HEADLESS[agent], task, *(["--model", insisted] if insisted else [])]
        result = subprocess.run(
            [sys.executable, "-m", "dragoman", "run", "--model", model, "--budget", "1000", "--", *own],
            env=variables,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert {(self.home / name).read_text() for name in _OWN_SETTINGS} == {_UNREADABLE}
        return result.stdout
