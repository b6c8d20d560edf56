"""These functions find the agents' config files that exist."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from orkas_host.base.agent_paths import AGENT_PATHS, expand

_PROJECT_CONFIGS = {file: agent for agent, paths in AGENT_PATHS.items() for file in paths.project_configs}


def find_user_configs(environment: Mapping[str, str]) -> dict[Path, str]:
    """Return each config, with the agent whose it is."""
    return {
        file: agent
        for agent, paths in AGENT_PATHS.items()
        for file in existing_files(paths.mcp_configs, environment)
    }


def existing_files(patterns: Iterable[str], environment: Mapping[str, str]) -> list[Path]:
    files: list[Path] = []
    for pattern in patterns:
        start, star, rest = pattern.partition("*")
        path = Path(start) if start.startswith("/") else expand(start, environment)
        files += sorted(path.glob(star + rest)) if star else [path]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def find_project_configs(folder: Path) -> list[Path]:
    """Return a repo's own configs. Its author may be a stranger, so they are imported only by name."""
    return [folder / name for name in _PROJECT_CONFIGS if (folder / name).is_file()]


def agent_of(file: Path, environment: Mapping[str, str]) -> str:
    """Return the agent that reads `file`, or an empty text."""
    return _user_config_agent(file, environment) or _project_config_agent(file)


def is_project_config(file: Path, environment: Mapping[str, str]) -> bool:
    return bool(_project_config_agent(file)) and not _user_config_agent(file, environment)


def project_of(file: Path) -> Path:
    """Return the folder that a relative path in `file` starts from."""
    is_in_agent_folder = any(name.startswith(f"{file.parent.name}/") for name in _PROJECT_CONFIGS)
    return file.parents[1] if is_in_agent_folder else file.parent


def _user_config_agent(file: Path, environment: Mapping[str, str]) -> str:
    configs = find_user_configs(environment).items()
    return next((agent for each, agent in configs if each.resolve() == file.resolve()), "")


def _project_config_agent(file: Path) -> str:
    return next((agent for name, agent in _PROJECT_CONFIGS.items() if file.match(name)), "")
