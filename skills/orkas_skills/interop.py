"""The global tier: other agents' own skill folders, read in place."""

from collections.abc import Mapping
from pathlib import Path

from orkas_skills.skill import SkillSource, Tier


def global_shelves(environment: Mapping[str, str]) -> list[SkillSource[Tier]]:
    def folder(variable: str, default: Path) -> Path:
        value = environment.get(variable)
        return Path(value).expanduser().absolute() if value else default

    home = folder("HOME", Path.home())
    homes = {
        "agents": home / ".agents",
        "claude": folder("CLAUDE_CONFIG_DIR", home / ".claude"),
        "codex": folder("CODEX_HOME", home / ".codex"),
        "gemini": folder("GEMINI_CLI_HOME", home) / ".gemini",
        "opencode": folder("XDG_CONFIG_HOME", home / ".config") / "opencode",
        "opencode-home": home / ".opencode",
        "opencode-config": folder("OPENCODE_CONFIG_DIR", home / ".opencode"),
    }
    return [SkillSource("global", f"global:{agent}", path / "skills") for agent, path in homes.items()]
