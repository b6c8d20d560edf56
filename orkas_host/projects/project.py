"""A project as it stands: its parts, and which of them the user has agreed to as they are now."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from orkas_host.base.folders import Folders
from orkas_host.base.names import name_from, project_connector_id
from orkas_host.base.text import pluralize
from orkas_host.dependencies.dependency import Dependency
from orkas_host.dependencies.environments import EnvironmentOwner
from orkas_host.dependencies.locked import LockedDependencies
from orkas_host.packages.library import ProjectSkills
from orkas_host.packages.registry import Package
from orkas_host.projects.lock import ProjectLock
from orkas_host.projects.manifest import ConnectorEntry, ProjectManifest, RequestedRights
from orkas_host.projects.own_skills import OwnSkill
from orkas_host.projects.server_packages import package_to_pin
from orkas_host.safety.permissions.project_trust import Trust
from orkas_skills.skill import PROJECT, HostedTier, ProjectScope, SkillSource

Kind = Literal["package", "skill", "connector", "rules"]
State = Literal["ready", "new", "changed", "not installed", "unusable"]

MAX_NAMED = 8


@dataclass(frozen=True)
class ProjectPart:
    kind: Kind
    name: str
    content: str = ""
    """This is a digest of the project's own files that it consists of."""
    state: State = "new"
    problem: str = ""
    imports: tuple[tuple[str, str], ...] = ()
    """These are the project's other files that its code runs, with their digests."""
    loads: tuple[str, ...] = ()
    """Its code looks for packages that the user has installed in the project at these paths."""

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}".strip()

    @property
    def is_waiting(self) -> bool:
        return self.state not in ("ready", "unusable")


@dataclass(frozen=True)
class Project:
    root: Path
    trust: Trust
    """This is empty and not stored, until the user agrees to something."""
    manifest: ProjectManifest = field(default_factory=ProjectManifest)
    lock: ProjectLock = field(default_factory=ProjectLock)
    parts: tuple[ProjectPart, ...] = ()
    own_skills: tuple[OwnSkill, ...] = ()
    nested: tuple[str, ...] = ()
    """These subfolders' skills are among its own, for an agent that works there."""
    packages: dict[str, Package] = field(default_factory=dict)
    """These are the ones that are ready."""
    problem: str = ""

    @property
    def id(self) -> str:
        return self.trust.id

    def ready(self, kind: Kind) -> list[str]:
        return [part.name for part in self.parts if (part.kind, part.state) == (kind, "ready")]

    def owner_of(self, package: str) -> str:
        """Return what grants and secrets call a package, or with `PROJECT` the project's own skills."""
        return f"{package}@{self.id}"

    def owners(self) -> dict[str, str]:
        """Map each name under which a ready part may have secrets or grants to the part's title."""
        found = {self.owner_of(PROJECT): "skills"}
        for name, package in self.packages.items():
            found |= dict.fromkeys([package.owner, *package.connectors], f"package {name}")
        return found | {
            project_connector_id(self.id, name): f"connector {name}" for name in self.ready("connector")
        }

    def rights_of(self, owner: str) -> RequestedRights:
        kind, _, name = self.owners().get(owner, "").partition(" ")
        if kind == "skills":
            return self.manifest.skills
        return (self.manifest.packages if kind == "package" else self.manifest.connectors).get(
            name
        ) or RequestedRights()

    @cached_property
    def withdrawn(self) -> frozenset[tuple[str, str]]:
        """Return the kind and name of each skill, command and connector that agents have lost."""
        lost = self.trust.names if self.problem else (p.title for p in self.parts if p.state != "ready")
        names = (name.partition(" ") for title in lost for name in self.trust.names.get(title, ()))
        return frozenset((kind, name) for kind, _, name in names)

    def connector_entry(self, name: str) -> ConnectorEntry:
        """Return a connector's entry, whose command has the version that the lock file pins."""
        entry, pin = self.manifest.connectors[name], self.lock.connectors.get(name)
        package = package_to_pin(entry.command)
        if package and pin and pin.version and pin.requires == package.dependency.requirement:
            return replace(entry, command=package.command_with(entry.command, pin.version))
        return entry

    def unpinned_package(self, connector: str) -> Dependency | None:
        """Return the package that a connector's command fetches, if the lock file does not have it."""
        package, pin = (
            package_to_pin(self.manifest.connectors[connector].command),
            self.lock.connectors.get(connector),
        )
        return (
            package.dependency
            if package and not (pin and pin.requires == package.dependency.requirement)
            else None
        )

    def describe(self, part: ProjectPart) -> str:
        """Say in a few words where a part comes from."""
        if part.kind == "connector":
            entry = self.connector_entry(part.name)
            return entry.url or " ".join([entry.catalogue, *entry.command]).strip()
        if part.kind != "package":
            return pluralize(len(self.manifest.rules), "rule") if part.kind == "rules" else ""
        source, pin = self.manifest.packages[part.name], self.lock.packages.get(part.name)
        version = pin and pin.has_source_of(source) and (pin.version or (pin.commit or pin.digest or "")[:8])
        return f"{source.source} at {version}" if version else source.source

    @cached_property
    def skill_sources(self) -> list[SkillSource[HostedTier]]:
        own = self.own_sources(set(self.ready("skill")))
        hosted = (source for package in self.packages.values() for source in package.skill_sources)
        return [*own, *hosted]

    @cached_property
    def skills(self) -> ProjectSkills:
        return ProjectSkills(self.skill_sources, self.withdrawn)

    def own_sources(self, paths: set[str]) -> list[SkillSource[HostedTier]]:
        """Return the project's own skills at `paths`, in a source for each of their folders."""
        folders = dict.fromkeys(skill.folder for skill in self.own_skills if skill.path in paths)
        return [self._own_source(folder, paths) for folder in folders]

    def _own_source(self, folder: str, paths: set[str]) -> SkillSource[HostedTier]:
        skills = [skill for skill in self.own_skills if skill.folder == folder]
        name = name_from(folder.removesuffix("/skills").replace("/.", "-")[-60:])
        locked, owner = self.lock.skill_dependencies, self.owner_of(PROJECT)
        loads = {part.name: part.loads for part in self.parts if part.imports or part.loads}
        scope = ProjectScope(
            self.id,
            owner,
            environments=f"{name}@{self.id}",
            hosts=self.manifest.skills.hosts,
            pins={skill.place: locked[skill.path].digest for skill in skills if skill.path in locked},
            loads={each.place: loads[each.path] for each in skills if each.path in loads},
            waiting=tuple(skill.place for skill in skills if skill.path not in paths),
        )
        places = tuple(skill.place for skill in skills if skill.path in paths)
        return SkillSource(PROJECT, f"{PROJECT}:{name}", self.root / folder, places, project=scope)

    def environments(self) -> Iterator[tuple[EnvironmentOwner, LockedDependencies | None]]:
        """Yield the environment that each ready skill gets at its first use, with its pinned versions."""
        pinned = [*self.lock.skill_dependencies.values()]
        pinned += [each for pin in self.lock.packages.values() for each in pin.skill_dependencies.values()]
        by_digest = {each.digest: each for each in pinned}
        for source in self.skill_sources:
            owners = (EnvironmentOwner.at(source, place) for place in source.places or ())
            yield from ((owner, by_digest.get(owner.origin)) for owner in owners)

    def stored_paths(self, folders: Folders) -> tuple[str, ...]:
        paths = [package.folder for package in self.packages.values()]
        paths += [owner.folder(folders) for owner, _ in self.environments()]
        return tuple(str(path.relative_to(folders.data)) for path in paths)

    @property
    def notice(self) -> str:
        """Tell an agent what waits. The author may be a stranger, so it has none of their words but names."""
        if self.problem:
            return "This project gives nothing until a fault is repaired, which `orkas project status` shows."
        if not (waiting := [part for part in self.parts if part.is_waiting]):
            return ""
        named = (replace(part, name=name_from(part.name.rpartition("/")[2])) for part in waiting[:MAX_NAMED])
        more = f" and {len(waiting) - MAX_NAMED:,} more" if waiting[MAX_NAMED:] else ""
        titles = ", ".join(part.title for part in named) + more
        return f"These parts of this project wait for the user to run `orkas project install`: {titles}."
