"""These functions find the agents' config files that exist."""

from collections.abc import Mapping
from pathlib import Path

from orkas_host.base.agent_paths import AGENT_PATHS, expand

_PROJECT_CONFIGS = [file for paths in AGENT_PATHS.values() for file in paths.project_configs]


def find_user_configs(environment: Mapping[str, str]) -> list[Path]:
    files: list[Path] = []
    for pattern in (pattern for paths in AGENT_PATHS.values() for pattern in paths.mcp_configs):
        start, star, rest = pattern.partition("*")
        path = expand(start, environment)
        files += sorted(path.glob(star + rest)) if star else [path]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def find_project_configs(folder: Path) -> list[Path]:
    """Return a repo's own configs. Its author may be a stranger, so they are imported only by name."""
    return [folder / name for name in _PROJECT_CONFIGS if (folder / name).is_file()]


def project_of(file: Path) -> Path:
    """Return the folder that a relative path in `file` starts from."""
    is_in_agent_folder = any(name.startswith(f"{file.parent.name}/") for name in _PROJECT_CONFIGS)
    return file.parents[1] if is_in_agent_folder else file.parent
