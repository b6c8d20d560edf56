"""Say where the host keeps each of its files."""

import os
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

SECRET_HOOKS, PLUGIN_DATA = "secret-hooks", "plugin-data"


class _RootFolders(NamedTuple):
    config: Path
    data: Path
    state: Path
    cache: Path


def _subpath(root: str, path: str) -> "cached_property[Path]":
    """Return a property that is cached, since joining a path takes longer than reading a small file."""
    return cached_property(lambda folders: getattr(folders, root) / path)


class Folders(_RootFolders):
    settings = _subpath("config", "settings.toml")
    profile = _subpath("config", "profile.toml")

    conversations = _subpath("data", "conversations")
    checkpoints = _subpath("data", "checkpoints")
    undone = _subpath("data", "checkpoints/undone")
    packages = _subpath("data", "packages")
    environments = _subpath("data", "environments")
    skill_environments = _subpath("data", "skill-environments")
    markets = _subpath("data", "markets")
    custom_skills = _subpath("data", "skills")
    disabled_skills = _subpath("data", "disabled-skills.json")
    staging = _subpath("data", "staging")
    kept = _subpath("data", "kept")
    bin = _subpath("data", "bin")
    grants = _subpath("data", "grants.json")
    vault = _subpath("data", "vault.json")
    secret_hooks = _subpath("data", SECRET_HOOKS)
    allow_lists = _subpath("data", "allow-lists.json")
    embeddings = _subpath("data", "embeddings.json")
    models = _subpath("data", "models")
    knowledge = _subpath("data", "knowledge.json")
    memory = _subpath("data", "memory")
    reflections = _subpath("data", "reflections.json")
    members = _subpath("data", "members.json")
    connections = _subpath("data", "connections.json")
    links = _subpath("data", "links.json")
    plugin_servers = _subpath("data", "plugin-servers")
    plugin_data = _subpath("data", PLUGIN_DATA)
    projects = _subpath("data", "projects")
    sync_states = _subpath("data", "sync")
    server_homes = _subpath("data", "server-homes")

    command_proxy_file = _subpath("state", "door.json")
    """This file exists only for an agent from which the rest is hidden."""
    audit = _subpath("state", "audit")
    approvals = _subpath("state", "approvals")
    operations = _subpath("state", "operations")
    runs = _subpath("state", "runs")
    locks = _subpath("state", "locks")
    service = _subpath("state", "service")
    logs = _subpath("state", "logs")

    search = _subpath("cache", "search")
    skill_needs = _subpath("cache", "needs")
    installed_packages = _subpath("cache", "installed-packages")
    tool_lists = _subpath("cache", "tool-lists")
    server_failures = _subpath("cache", "server-failures")
    server_caches = _subpath("cache", "servers")
    sync_repos = _subpath("cache", "sync")
    outputs = _subpath("cache", "outputs")
    script_caches = _subpath("cache", "scripts")
    script_temps = _subpath("cache", "temp")

    @classmethod
    def under(cls, home: Path) -> "Folders":
        home = home.expanduser().resolve()
        return cls(home / "config", home / "data", home / "state", home / "cache")

    @classmethod
    def for_user(cls) -> "Folders":
        if home := os.environ.get("ORKAS_HOME"):
            return cls.under(Path(home))
        from platformdirs import PlatformDirs

        dirs = PlatformDirs("orkas-host")
        return cls(dirs.user_config_path, dirs.user_data_path, dirs.user_state_path, dirs.user_cache_path)

    @property
    def keys(self) -> Path:
        """Return a folder outside the data folder, which on macOS is the config folder too."""
        is_shared = self.config == self.data
        return self.data.with_name(f"{self.data.name}-keys") if is_shared else self.config / "keys"


def ensure_private_folder(folder: Path) -> Path:
    """Create `folder` for its owner alone, if it is missing."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def current_umask() -> int:
    os.umask(umask := os.umask(0o077))  # There is no other way to read it.
    return umask
