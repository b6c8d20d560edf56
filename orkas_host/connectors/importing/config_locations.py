"""Where agents keep their configs."""

from collections.abc import Mapping
from pathlib import Path

_OF_APPS = ("Claude/claude_desktop_config.json",)
_OF_EDITORS = tuple(
    f"{editor}/User/{file}"
    for editor in ("Code", "Code - Insiders", "VSCodium")
    for file in ("mcp.json", "settings.json", "profiles/*/mcp.json")
)
_OF_PROJECTS = """
    .mcp.json .codex/config.toml .cursor/mcp.json .gemini/settings.json .vscode/mcp.json opencode.json
    opencode.jsonc
"""


def users_configs(environment: Mapping[str, str]) -> list[Path]:
    def folder(variable: str, default: Path) -> Path:
        return Path(environment.get(variable) or default)

    home = folder("HOME", Path.home())
    config = folder("XDG_CONFIG_HOME", home / ".config")
    apps = (config, home / "Library/Application Support")
    files = [
        folder("CLAUDE_CONFIG_DIR", home) / ".claude.json",
        folder("CODEX_HOME", home / ".codex") / "config.toml",
        folder("GEMINI_CLI_HOME", home) / ".gemini/settings.json",
        *(config / "opencode" / name for name in ("config.json", "opencode.json", "opencode.jsonc")),
        folder("OPENCODE_CONFIG", config / "opencode/opencode.json"),
        home / ".cursor/mcp.json",
        *(file for name in (*_OF_APPS, *_OF_EDITORS) for root in apps for file in sorted(root.glob(name))),
    ]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def projects_configs(folder: Path) -> list[Path]:
    """These come with a repo, whose author may be a stranger. They are imported only by name."""
    return [folder / name for name in _OF_PROJECTS.split() if (folder / name).is_file()]


def project_of(file: Path) -> Path:
    """What a relative path in `file` starts from."""
    return file.parents[1] if file.parent.name in (".codex", ".cursor", ".gemini", ".vscode") else file.parent
