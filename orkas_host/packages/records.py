"""The registry's schema. Paths are relative to the package's tree, whose top is the empty one."""

import re
from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import Literal

FORMAT = 1

Ecosystem = Literal["python", "node"]


@dataclass(frozen=True)
class Origin:
    source: str
    """Without credentials."""
    subfolder: str = ""
    ref: str | None = None
    """What an update follows. None for the default branch."""
    plugin: str | None = None
    """`PLUGIN@MARKETPLACE`, if a marketplace decides the rest."""
    entry: str | None = None
    """A digest of the skills and servers that the marketplace listed for it."""


@dataclass(frozen=True)
class Selection:
    takes_all: bool = True
    """Of the skills that are meant for use, those that an update brings included."""
    places: tuple[str, ...] = ()
    """The skills that were picked one by one."""


@dataclass(frozen=True)
class HostedSkill:
    place: str
    name: str | None
    """None if its manifest did not load."""


@dataclass(frozen=True)
class Omission:
    path: str
    reason: str


@dataclass(frozen=True)
class Program:
    """One of a package's commands."""

    name: str
    file: str | None = None
    """None for one that a Python build makes."""
    interpreter: tuple[str, ...] = ()
    """For a file that cannot be started as it is."""


@dataclass(frozen=True)
class Declaration:
    """What one file asks to have installed and run."""

    ecosystem: Ecosystem
    file: str
    """Empty for what was added with `--add`."""
    scope: str
    """The folder or script that it is for."""
    requirements: tuple[str, ...]
    steps: tuple[str, ...] = ()
    """The package's own code that its build runs."""
    python: str = ""
    """The versions that it accepts."""
    is_essential: bool = False
    """Whether the package is not worth installing without it."""
    digest: str = ""
    """Of the files that decide the dependencies unseen: a lock file, or a `setup.py`."""
    extras: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def as_typed(self) -> list[str]:
        """Return it as `pkg deps --add` would take it, or nothing if it has a build or its own index."""
        if self.steps or any(line.startswith("-") for line in self.requirements):
            return []
        lines = [f"npm:{line}" if self.ecosystem == "node" else line for line in self.requirements]
        return [*lines, f"python{self.python}"] if self.python else lines

    def with_extras(self, names: Set[str]) -> "Declaration":
        lines = (line for name, some in self.extras.items() if _plain(name) in names for line in some)
        return replace(self, requirements=(*self.requirements, *dict.fromkeys(lines)), extras={})


@dataclass(frozen=True)
class Virtualenv:
    folder: str
    scope: str
    interpreter: str
    """Empty for one that was downloaded: it lies in the environment, where a build could replace it."""


@dataclass(frozen=True)
class Environment:
    """What a build has made."""

    path: str
    """Absolute, since an environment works only where it was made."""
    declarations: tuple[Declaration, ...]
    unmet: tuple[Omission, ...]
    """The declarations that could not be installed, by file."""
    virtualenvs: tuple[Virtualenv, ...]
    entry_points: tuple[str, ...]
    node: str | None
    """The version of Node, if npm has run."""

    @property
    def holds_own_code(self) -> bool:
        """If not, it serves any version of the package."""
        return any(each.steps or each.ecosystem == "node" for each in self.declarations)


@dataclass(frozen=True)
class Contents:
    """What is found in a tree."""

    skills: tuple[HostedSkill, ...]
    left_out: tuple[Omission, ...]
    description: str = ""
    programs: tuple[Program, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    unusable: tuple[Omission, ...] = ()
    """Commands and manifests."""
    inactive: tuple[Omission, ...] = ()
    """A plugin's hooks and servers."""


@dataclass(frozen=True)
class Release:
    """One version of a package: what an update replaces, and a rollback brings back."""

    origin: Origin
    commit: str | None
    """None for a plain folder."""
    version: str
    """The commit, or else a digest of the files."""
    folder: str
    not_fetched: tuple[Omission, ...]
    selection: Selection
    contents: Contents
    environment: Environment | None = None

    @property
    def was_usable(self) -> bool:
        return bool(self.environment or not self.contents.declarations)

    @property
    def programs(self) -> tuple[Program, ...]:
        """Only a build can tell which commands a Python project really has."""
        declared = self.contents.programs
        if not (self.environment and self.environment.entry_points):
            return declared
        made = self.environment.entry_points
        return (*map(Program, made), *(each for each in declared if each.file and each.name not in made))


@dataclass(frozen=True)
class Record:
    release: Release
    installed_at: float
    previous: Release | None = None
    enabled: bool = True
    shims: dict[str, str] = field(default_factory=dict)
    """By command. A command whose name was taken has none."""
    gets_shims: bool = False
    """False if an agent installed it, until the user has agreed to its commands."""
    added: tuple[Declaration, ...] = ()
    agreed: tuple[str, ...] = ()
    """A digest of each declaration that the user has agreed to, together with its source."""

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """A project's extras count once something that was added names them."""
        lists = re.findall(r"\[(.*?)\]", " ".join(line for each in self.added for line in each.requirements))
        extras = {_plain(name) for names in lists for name in names.split(",")}
        return (*(each.with_extras(extras) for each in self.release.contents.declarations), *self.added)

    @property
    def needs_build(self) -> bool:
        environment = self.release.environment
        return self.declarations != (environment.declarations if environment else ())

    @property
    def dependencies(self) -> Literal["none", "pending", "partial", "installed"]:
        if self.needs_build:
            return "pending"
        environment = self.release.environment
        return "none" if environment is None else "partial" if environment.unmet else "installed"


def _plain(extra: str) -> str:
    return re.sub(r"[-_.]+", "-", extra.strip().lower())
