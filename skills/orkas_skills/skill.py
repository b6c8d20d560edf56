"""These types describe a skill, and where it comes from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, TypeVar, get_args

from orkas_skills.manifest import Manifest
from orkas_skills.plugin import InstalledPlugin, Kind
from orkas_skills.runtime import Runtime

HostedTier = Literal["custom", "marketplace", "package", "private"]
"""A private skill is one agent's own. It comes last, so that it can never take another's name."""
Tier = Literal[HostedTier, "global"]
PRECEDENCE: tuple[Tier, ...] = get_args(Tier)

State = Literal["active", "shadowed", "disabled"]
FolderIdentity = tuple[int, int]

T = TypeVar("T", bound=Tier, covariant=True)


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


@dataclass(frozen=True)
class SkillLocation(Generic[T]):
    """This is a skill that has loaded, and has no id yet."""

    source: SkillSource[T]
    place: str
    """This is its folder in the source, or its file if it is a plugin's single file."""
    file_name: str
    identity: FolderIdentity
    manifest: Manifest

    @property
    def key(self) -> str:
        """Return what stored state calls this skill. Unlike an id, it does not depend on other skills."""
        return f"{self.source.label}/{self.place}"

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
