"""Where the host keeps its files."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

SECRET_HOOKS = "secret-hooks"

_remembered = lru_cache(maxsize=16)
"""For the paths that every call needs: joining one takes longer than reading its file."""


class Folders(NamedTuple):
    config: Path
    data: Path
    state: Path
    cache: Path

    @classmethod
    def under(cls, home: Path) -> "Folders":
        home = home.expanduser().resolve()
        return cls(home / "config", home / "data", home / "state", home / "cache")

    @classmethod
    def of_user(cls) -> "Folders":
        if home := os.environ.get("ORKAS_HOME"):
            return cls.under(Path(home))
        from platformdirs import PlatformDirs

        dirs = PlatformDirs("orkas-host")
        return cls(dirs.user_config_path, dirs.user_data_path, dirs.user_state_path, dirs.user_cache_path)

    @property
    @_remembered
    def settings(self) -> Path:
        return self.config / "settings.toml"

    @property
    def profile(self) -> Path:
        return self.config / "profile.toml"

    @property
    def conversations(self) -> Path:
        return self.data / "conversations"

    @property
    def checkpoints(self) -> Path:
        return self.data / "checkpoints"

    @property
    def undone(self) -> Path:
        return self.checkpoints / "undone"

    @property
    def packages(self) -> Path:
        return self.data / "packages"

    @property
    def environments(self) -> Path:
        return self.data / "environments"

    @property
    def skill_environments(self) -> Path:
        return self.data / "skill-environments"

    @property
    def markets(self) -> Path:
        return self.data / "markets"

    @property
    def custom_skills(self) -> Path:
        return self.data / "skills"

    @property
    def disabled_skills(self) -> Path:
        return self.data / "disabled-skills.json"

    @property
    def staging(self) -> Path:
        return self.data / "staging"

    @property
    def kept(self) -> Path:
        return self.data / "kept"

    @property
    def bin(self) -> Path:
        return self.data / "bin"

    @property
    @_remembered
    def grants(self) -> Path:
        return self.data / "grants.json"

    @property
    @_remembered
    def vault(self) -> Path:
        return self.data / "vault.json"

    @property
    def secret_hooks(self) -> Path:
        return self.data / SECRET_HOOKS

    @property
    @_remembered
    def allow_lists(self) -> Path:
        return self.data / "allow-lists.json"

    @property
    @_remembered
    def embeddings(self) -> Path:
        return self.data / "embeddings.json"

    @property
    def models(self) -> Path:
        return self.data / "models"

    @property
    def knowledge(self) -> Path:
        return self.data / "knowledge.json"

    @property
    def memory(self) -> Path:
        return self.data / "memory"

    @property
    def reflections(self) -> Path:
        return self.data / "reflections.json"

    @property
    def members(self) -> Path:
        return self.data / "members.json"

    @property
    def connections(self) -> Path:
        return self.data / "connections.json"

    @property
    def links(self) -> Path:
        return self.data / "links.json"

    @property
    def door(self) -> Path:
        """It is there only for an agent from which the rest is hidden."""
        return self.state / "door.json"

    @property
    def keys(self) -> Path:
        """Outside the data folder, which on macOS is the config folder too."""
        is_shared = self.config == self.data
        return self.data.with_name(f"{self.data.name}-keys") if is_shared else self.config / "keys"

    @property
    @_remembered
    def audit(self) -> Path:
        return self.state / "audit"

    @property
    def approvals(self) -> Path:
        return self.state / "approvals"

    @property
    def runs(self) -> Path:
        return self.state / "runs"

    @property
    def locks(self) -> Path:
        return self.state / "locks"

    @property
    def service(self) -> Path:
        return self.state / "service"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def search(self) -> Path:
        return self.cache / "search"

    @property
    def skill_needs(self) -> Path:
        return self.cache / "needs"

    @property
    def tool_lists(self) -> Path:
        return self.cache / "tool-lists"

    @property
    def server_homes(self) -> Path:
        return self.data / "server-homes"

    @property
    def server_caches(self) -> Path:
        return self.cache / "servers"

    @property
    def outputs(self) -> Path:
        return self.cache / "outputs"

    @property
    def script_caches(self) -> Path:
        return self.cache / "scripts"

    @property
    def script_temps(self) -> Path:
        return self.cache / "temp"


def private(folder: Path) -> Path:
    """Create `folder` for its owner alone, if it is missing."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
