"""The four real agents, each set up as its user would have, but for a scripted model and dummy keys."""

import json
import socket
from dataclasses import dataclass

import psutil
import pytest

from support import model as scripted
from support.machine import REPO
from support.repos import write_files

PROGRAMS = REPO / ".venv/agents/node_modules/.bin"

CODEX = """# The user's own comment.
model = "gpt-6.2-sol"  # One whose tools are in code mode.
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
"""
GEMINI = {
    "model": {"name": "gemini-2.5-flash"},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}
QUIET = """
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_AUTOUPDATER DISABLE_ERROR_REPORTING DISABLE_TELEMETRY
    OPENCODE_DISABLE_AUTOUPDATE OPENCODE_DISABLE_DEFAULT_PLUGINS OPENCODE_DISABLE_LSP_DOWNLOAD
    OPENCODE_DISABLE_MODELS_FETCH OPENCODE_DISABLE_SHARE
"""


@dataclass(frozen=True)
class Cli:
    name: str
    headless: tuple[str, ...]
    """Its own command line, with the task on stdin."""
    config: str
    shell: tuple[str, str]
    """Its shell tool, and that tool's argument."""

    @property
    def interactive(self):
        """What goes before a first message."""
        return self.name, *{"gemini": ["-i"], "opencode": ["--prompt"]}.get(self.name, ())


CLIS = [
    Cli("claude", ("claude", "-p"), ".claude/settings.json", ("Bash", "command")),
    Cli(
        "codex",
        ("codex", "exec", "--skip-git-repo-check", "-"),
        ".codex/config.toml",
        ("exec_command", "cmd"),
    ),
    Cli("gemini", ("gemini",), ".gemini/settings.json", ("run_shell_command", "command")),
    Cli("opencode", ("opencode", "run"), ".config/opencode/opencode.json", ("bash", "command")),
]


@pytest.fixture(autouse=True)
def model(machine):
    if [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(name)]:
        pytest.exit("Real agents must have no network. Run: make test-agents")
    with scripted.serving() as model:
        write_files(machine.home, _configs(model.url, machine.workspace))
        machine.env |= dict.fromkeys(QUIET.split(), "1")
        machine.env |= dict.fromkeys(("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "MOCK_API_KEY"), "dummy")
        machine.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), model.url)
        machine.env["npm_config_offline"] = "true"
        machine.env["PATH"] = f"{REPO}/.venv/node/bin:{PROGRAMS}:{machine.env['PATH']}"
        yield model


@pytest.fixture(params=CLIS, ids=lambda cli: cli.name)
def cli(request):
    return request.param


def _is_up(interface):
    """A new namespace also has the kernel's tunnels, which are down."""
    return psutil.net_if_stats()[interface].isup


def _configs(url, workspace):
    mock = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}
    opencode = {
        "$schema": "https://opencode.ai/config.json",
        "model": "mock/m",
        "enabled_providers": ["mock"],
        "provider": {"mock": mock | {"models": {"m": {"tool_call": True}}}},
    }
    return {
        ".claude/settings.json": '{"includeCoAuthoredBy": false}\n',
        ".codex/config.toml": CODEX.format(url=url),
        ".gemini/settings.json": f"// The user's own comment.\n{json.dumps(GEMINI, indent=2)}\n",
        ".gemini/trustedFolders.json": json.dumps({str(workspace): "TRUST_FOLDER"}),
        ".config/opencode/opencode.json": json.dumps(opencode, indent=2),
    }
