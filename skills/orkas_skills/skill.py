"""These types describe a skill, and where it comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Generic, Literal, TypeVar, get_args

from orkas_skills.manifest import Manifest
from orkas_skills.plugin import InstalledPlugin, Kind
from orkas_skills.runtime import Runtime

PROJECT: Final = "project"
HostedTier = Literal["project", "custom", "marketplace", "package", "private"]
"""A private skill is one agent's own. It comes last, so that it can never take another's name."""
Tier = Literal[HostedTier, "global"]
PRECEDENCE: tuple[Tier, ...] = get_args(Tier)

State = Literal["active", "shadowed", "disabled"]
FolderIdentity = tuple[int, int]

T = TypeVar("T", bound=Tier, covariant=True)


@dataclass(frozen=True)
class ProjectScope:
    """This is what a source has by being a part of one project."""

    id: str
    owner: str
    environments: str
    """Its skills' environments are stored under this name."""
    hosts: tuple[str, ...]
    """Its code reaches these unasked."""
    pins: Mapping[str, str]
    """This maps a skill's place to a digest of its dependencies' pinned versions."""
    waiting: tuple[str, ...] = ()
    """The user has not agreed to the skills at these places."""
    loads: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """These skills have rights and run other code of the project. Each looks for packages at its paths."""


@dataclass(frozen=True)
class SkillSource(Generic[T]):
    """A source is a folder of skills: the custom ones, the bundled ones, a package's or another agent's."""

    tier: T
    label: str
    root: Path
    places: tuple[str, ...] | None = None
    """These are the skills' folders, relative to `root`. None means whichever are there."""
    enabled: bool = True
    origin: str = ""
    """This is where a package was installed from."""
    runtime: Runtime | None = None
    plugins: tuple[InstalledPlugin, ...] = ()
    project: ProjectScope | None = None

    @property
    def owner(self) -> str:
        """Return whose secrets and grants its code has. A project's copy has none of the user's."""
        return self.project.owner if self.project else self.label

    @property
    def name(self) -> str:
        """Return the label without the mark of a project."""
        return self.label.removeprefix(f"{PROJECT}:")


@dataclass(frozen=True)
class SkillLocation(Generic[T]):
    """This is a skill that has loaded, and has no id yet."""

    source: SkillSource[T]
    place: str
    """This is its folder in the source, or its file if it is a plugin's single file."""
    file_name: str
    identity: FolderIdentity
    manifest: Manifest
    private_files: tuple[str, ...] = field(default=(), kw_only=True)
    """These names in its folder, such as `.env`, may hold secrets."""
    may_be_linked: bool = field(default=True, kw_only=True)
    """This is false if its folder and its manifest are known to lie where their paths say."""

    @property
    def key(self) -> str:
        """Return what stored state calls this skill. Unlike an id, it does not depend on other skills."""
        project = self.source.project
        return f"{self.source.label}{f'@{project.id}' if project else ''}/{self.place}"

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def description(self) -> str:
        return self.manifest.description

    @property
    def kind(self) -> Kind:
        return self.manifest.kind

    @property
    def plugin(self) -> InstalledPlugin | None:
        around = (each for each in self.source.plugins if f"/{self.place}/".startswith(_prefix(each.place)))
        return max(around, key=lambda plugin: len(plugin.place), default=None)

    @property
    def tier(self) -> T:
        return self.source.tier

    @property
    def is_picked(self) -> bool:
        return self.source.places is None or self.kind != "skill" or self.place in self.source.places

    @property
    def path(self) -> Path:
        """Return the folder or the single file that is this skill's alone."""
        return self.source.root / self.place

    @property
    def folder(self) -> Path:
        return self.path if self.kind == "skill" else self.path.parent

    @property
    def file(self) -> Path:
        return self.folder / self.file_name


@dataclass(frozen=True)
class Skill(SkillLocation[T]):
    id: str
    """The id is the bare name for the skill that owns it, and otherwise `qualified_id`."""
    qualified_id: str
    state: State


@dataclass(frozen=True)
class SkillProblem:
    path: Path
    reason: str


def _prefix(place: str) -> str:
    return f"/{place}/" if place else "/"
