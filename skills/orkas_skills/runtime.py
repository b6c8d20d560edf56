"""A runtime describes what a package's scripts and commands run with. The host does the running."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath


@dataclass(frozen=True)
class Runtime:
    tree: Path
    launchers: Path
    """This folder holds a launcher for each command that is ready."""
    commands: Mapping[str, str | None]
    """This maps each command to the name of its shim, if it has one."""
    is_pending: bool
    """This is set if some of the declared dependencies are not installed."""
    environment: Path | None = None
    virtualenvs: Mapping[str, Path] = field(default_factory=dict)
    """The keys are the folders or files of the tree that the virtualenvs are for."""
    interpreters: tuple[str, ...] = ()
    project_virtualenv: Path | None = None
    """This virtualenv holds the package's own Python code, if that was built."""
    built_copy: Path | None = None
    """This is the copy of the tree in which npm has run."""
    declared: Sequence[tuple[str, str]] = ()
    """These are the scopes and requirements that an index can meet, spelled as for `pkg deps --add`."""
    skill_environment: Path | None = None
    """This was built for one skill alone, if this is that skill's runtime."""

    @property
    def node_modules(self) -> list[Path]:
        folders = (self.skill_environment, self.built_copy, self.built_copy and self.built_copy.parent)
        return [folder / "node_modules" for folder in folders if folder]

    @property
    def built_project(self) -> list[Path]:
        """Return where to import the project from before its source, which lacks what its build generates."""
        return site_packages(self.project_virtualenv) if self.project_virtualenv else []

    def declared_for(self, skill: str) -> list[str]:
        """Return what is declared above, at or inside a skill's place."""
        return [
            requirement
            for scope, requirement in self.declared
            if not (scope and skill) or f"{skill}/".startswith(f"{scope}/") or scope.startswith(f"{skill}/")
        ]

    def virtualenv_for(self, place: str) -> Path | None:
        scopes = (place, *map(str, PurePath(place).parents), "")
        return next((self.virtualenvs[scope] for scope in scopes if scope in self.virtualenvs), None)


def site_packages(virtualenv: Path) -> list[Path]:
    return list(virtualenv.glob("lib/python*/site-packages"))
