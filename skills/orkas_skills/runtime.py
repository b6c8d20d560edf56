"""What a package's scripts and commands run with. It is data: the host does the running."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath


@dataclass(frozen=True)
class Runtime:
    tree: Path
    launchers: Path
    """Holds a launcher for each command that is ready."""
    commands: Mapping[str, str | None]
    """Each with the name of its shim, if it has one."""
    is_pending: bool
    """Whether some of the declared dependencies are not installed."""
    environment: Path | None = None
    virtualenvs: Mapping[str, Path] = field(default_factory=dict)
    """By the folder or file of the tree that each is for."""
    interpreters: tuple[str, ...] = ()
    has_built_project: bool = False
    """Whether the package's own Python code is in its virtualenv."""
    built_copy: Path | None = None
    """The copy of the tree in which npm has run."""

    def virtualenv_for(self, place: str) -> Path | None:
        scopes = (place, *map(str, PurePath(place).parents), "")
        return next((self.virtualenvs[scope] for scope in scopes if scope in self.virtualenvs), None)
