"""This table says where other makers' agents keep their files.

A path starts with `~` or, as in a shell, with `${VARIABLE:-~/default}`.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple


class AgentPaths(NamedTuple):
    mcp_configs: tuple[str, ...] = ()
    """`orkas mcp import` reads servers from these. A `*` stands for any folder's name."""
    project_configs: tuple[str, ...] = ()
    """These list servers too, and are relative to a project."""
    bridge_configs: tuple[str, ...] = ()
    """`orkas connect` edits the first of these that exists, or else creates the last."""
    permissions: str = ""
    """This file pre-approves tools, for an agent that keeps that apart from its servers."""
    rule_files: tuple[str, ...] = ()
    """These may deny a server's tools. A managed one has an absolute path."""
    project_rule_files: tuple[str, ...] = ()
    marketplaces: str = ""
    """This file lists the marketplaces that the user has added to the agent."""
    skills: str = ""
    """`orkas skill link` writes here."""
    global_skills: Mapping[str, str] = {}
    """These folders make up the global tier, under these labels and in this order."""
    private: tuple[str, ...] = ()
    """These hold logins or settings, so every sandbox hides them."""
    worktrees: str = ""
    """This folder lies in a private one, but holds the user's own checkouts."""


_CLAUDE = "${CLAUDE_CONFIG_DIR:-~/.claude}"
_CLAUDE_JSON = "${CLAUDE_CONFIG_DIR:-~}/.claude.json"
_CODEX = "${CODEX_HOME:-~/.codex}"
_GEMINI = "${GEMINI_CLI_HOME:-~}/.gemini"
_CONFIG = "${XDG_CONFIG_HOME:-~/.config}"
_OPENCODE = f"{_CONFIG}/opencode"
_MAC_APPS = "~/Library/Application Support"
_OPENCODE_CONFIGS = (
    *(f"{_OPENCODE}/{name}" for name in ("config.json", "opencode.json", "opencode.jsonc")),
    "${OPENCODE_CONFIG:-~}",  # The default is no file, and so is skipped.
)
_CLINE_IN_EDITOR = "User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"
_COPILOT_CONFIG = "${COPILOT_HOME:-~/.copilot}/mcp-config.json"
_ZED_SETTINGS = f"{_CONFIG}/zed/settings.json"
_VS_CODES = ("Code", "Code - Insiders", "VSCodium")


def _of_apps(*names: str) -> tuple[str, ...]:
    """Return where desktop apps keep these, on Linux and on macOS."""
    return tuple(f"{apps}/{name}" for name in names for apps in (_CONFIG, _MAC_APPS))


AGENT_PATHS = {
    "shared": AgentPaths(global_skills={"agents": "~/.agents/skills"}),
    "claude": AgentPaths(
        mcp_configs=(_CLAUDE_JSON,),
        project_configs=(".mcp.json",),
        bridge_configs=(_CLAUDE_JSON,),
        permissions=f"{_CLAUDE}/settings.json",
        rule_files=(
            f"{_CLAUDE}/settings.json",
            "/etc/claude-code/managed-settings.json",
            "/Library/Application Support/ClaudeCode/managed-settings.json",
        ),
        project_rule_files=(".claude/settings.json", ".claude/settings.local.json"),
        marketplaces=f"{_CLAUDE}/plugins/known_marketplaces.json",
        skills=f"{_CLAUDE}/skills",
        global_skills={"claude": f"{_CLAUDE}/skills"},
        private=(_CLAUDE, "~/.claude.json"),
        worktrees="~/.claude/worktrees",
    ),
    "codex": AgentPaths(
        mcp_configs=(f"{_CODEX}/config.toml",),
        project_configs=(".codex/config.toml",),
        bridge_configs=(f"{_CODEX}/config.toml",),
        skills=f"{_CODEX}/skills",
        global_skills={"codex": f"{_CODEX}/skills"},
        private=(_CODEX,),
        worktrees="~/.codex/worktrees",
    ),
    "gemini": AgentPaths(
        mcp_configs=(f"{_GEMINI}/settings.json",),
        project_configs=(".gemini/settings.json",),
        bridge_configs=(f"{_GEMINI}/settings.json",),
        rule_files=(f"{_GEMINI}/policies/*.toml", f"{_GEMINI}/settings.json"),
        project_rule_files=(".gemini/policies/*.toml", ".gemini/settings.json"),
        skills=f"{_GEMINI}/skills",
        global_skills={"gemini": f"{_GEMINI}/skills"},
        private=(_GEMINI,),
    ),
    "opencode": AgentPaths(
        mcp_configs=_OPENCODE_CONFIGS,
        rule_files=_OPENCODE_CONFIGS,
        project_rule_files=("opencode.json", "opencode.jsonc"),
        project_configs=("opencode.json", "opencode.jsonc"),
        bridge_configs=(f"{_OPENCODE}/opencode.jsonc", f"{_OPENCODE}/opencode.json"),
        skills=f"{_OPENCODE}/skills",
        global_skills={
            "opencode": f"{_OPENCODE}/skills",
            "opencode-home": "~/.opencode/skills",
            "opencode-config": "${OPENCODE_CONFIG_DIR:-~/.opencode}/skills",
        },
        private=(_OPENCODE, "${XDG_DATA_HOME:-~/.local/share}/opencode"),
        worktrees="~/.local/share/opencode/worktree",
    ),
    "cursor": AgentPaths(
        mcp_configs=("~/.cursor/mcp.json",),
        project_configs=(".cursor/mcp.json",),
        bridge_configs=("~/.cursor/mcp.json",),
        rule_files=("~/.cursor/cli-config.json",),
        project_rule_files=(".cursor/cli.json",),
        skills="~/.cursor/skills",
        private=("~/.cursor", *_of_apps("Cursor")),
        worktrees="~/.cursor/worktrees",
    ),
    "claude-desktop": AgentPaths(
        mcp_configs=_of_apps("Claude/claude_desktop_config.json"),
        private=_of_apps("Claude"),
    ),
    "vscode": AgentPaths(
        mcp_configs=_of_apps(
            *(
                f"{editor}/User/{file}"
                for editor in _VS_CODES
                for file in ("mcp.json", "settings.json", "profiles/*/mcp.json")
            )
        ),
        project_configs=(".vscode/mcp.json",),
        bridge_configs=(f"{_MAC_APPS if sys.platform == 'darwin' else _CONFIG}/Code/User/mcp.json",),
        skills="~/.copilot/skills",
        private=(*_of_apps(*_VS_CODES), f"{_CONFIG}/github-copilot"),
    ),
    "cline": AgentPaths(
        mcp_configs=(
            "~/.cline/data/settings/cline_mcp_settings.json",
            *_of_apps(f"Code/{_CLINE_IN_EDITOR}"),
        ),
        private=("~/.cline/data",),
    ),
    "copilot": AgentPaths(mcp_configs=(_COPILOT_CONFIG,), private=(_COPILOT_CONFIG,)),
    "windsurf": AgentPaths(
        mcp_configs=("~/.codeium/windsurf/mcp_config.json",), private=("~/.codeium", *_of_apps("Windsurf"))
    ),
    "zed": AgentPaths(
        mcp_configs=(_ZED_SETTINGS,),
        project_configs=(".zed/settings.json",),
        rule_files=(_ZED_SETTINGS,),
        private=(f"{_CONFIG}/zed", f"{_MAC_APPS}/Zed"),
    ),
}


def expand(path: str, environment: Mapping[str, str]) -> Path:
    """Return where an agent that runs with `environment` finds one of the table's paths."""
    variable, default, rest = _split(path)
    start = environment.get(variable) or f"{environment.get('HOME') or Path.home()}/{default}"
    return Path(start, rest).absolute()


def all_expansions(path: str, homes: Iterable[str], environment: Mapping[str, str]) -> Iterator[str]:
    """Yield every place where a path may be: by its default in each home, and where its variable points."""
    variable, default, rest = _split(path)
    value = environment.get(variable, "")
    starts = {*(f"{home}/{default}" for home in homes), value, *value.split(os.pathsep)}
    return (os.path.join(start, rest).rstrip("/") or "/" for start in starts if os.path.isabs(start))


def bridge_config(agent: str, environment: Mapping[str, str]) -> Path:
    files = [expand(path, environment) for path in AGENT_PATHS[agent].bridge_configs]
    return next(filter(os.path.exists, files), files[-1])


def skill_folder(agent: str, environment: Mapping[str, str]) -> Path:
    return expand(AGENT_PATHS[agent].skills, environment)


def global_skill_folders(environment: Mapping[str, str]) -> dict[str, Path]:
    environment = {name: os.path.expanduser(value) for name, value in environment.items()}
    return {
        label: expand(folder, environment)
        for paths in AGENT_PATHS.values()
        for label, folder in paths.global_skills.items()
    }


def _split(path: str) -> tuple[str, str, str]:
    """Return the variable, which may be empty, its default within the home folder, and the rest."""
    if not path.startswith("$"):
        return "", "", path.removeprefix("~/")
    start, _, rest = path.removeprefix("${").partition("}")
    variable, _, default = start.partition(":-~")
    return variable, default.lstrip("/"), rest.lstrip("/")
