"""Read installed packages. Each change makes a new state, and takes effect when `current` moves to it.

packages/NAME/current -> states/N
packages/NAME/states/N/package.json          the record, with a spare copy beside it
packages/NAME/states/N/bin/                  the launchers, which the shims link to
packages/NAME/states/N/companion/SKILL.md
packages/NAME/states/N/servers/ID.json       a plugin's server, which plugin-servers/ID links to
packages/NAME/states/N/environment           a link to its folder in environments/NAME
packages/NAME/states/N/files.json            what the state held when it was written
packages/NAME/versions/V/tree/               the repo, byte for byte
packages/NAME/versions/V/files.json          what the tree held when it was installed

A project's package is called NAME@DIGEST. It never changes, and the registry does not list it.
"""

import os
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import PLUGIN_DATA, SECRET_HOOKS, Folders
from orkas_host.base.names import is_name, plugin_connector_id, project_connector_id
from orkas_host.base.stored import read_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.packages.records import FORMAT, Plugin, PluginServer, Record
from orkas_skills.names import normalise
from orkas_skills.plugin import InstalledPlugin, SettingValue
from orkas_skills.runtime import Runtime
from orkas_skills.skill import PROJECT, HostedTier, ProjectScope, SkillProblem, SkillSource
from orkas_skills.tiers import Watch, watch_nothing

CURRENT, STATES, VERSIONS = "current", "states", "versions"
RECORD, SPARE, LAUNCHERS, COMPANION = "package.json", "spare.json", "bin", "companion"
TREE, FILES = "tree", "files.json"
ENVIRONMENT = "environment"
BUILT = "built"
"""A build may write only this part of an environment's folder."""

SECRETS_VARIABLE = "ORKAS_SECRETS_OF"
"""This variable names the package whose secrets a process has been given."""

_REPAIR = "To restore it, run: orkas doctor --repair"
BUILDS_FOR = "ORKAS_BUILDS_FOR"
"""This variable names the agent for whose call a build runs, once the user has agreed to it."""
ASK_BY_REQUEST = "ORKAS_ASK_BY_REQUEST"
"""This variable makes `orkas-pkg` ask by approval requests, and ask before any change of version."""


@dataclass(frozen=True)
class Package:
    folder: Path
    state_name: str
    record: Record
    project: ProjectScope | None = None
    """Projects share a package's files, and this says as whose it is seen."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def short_name(self) -> str:
        """Return the name without the digest that a project's package has."""
        return self.name.partition("@")[0]

    @property
    def owner(self) -> str:
        return self.project.owner if self.project else self.name

    @property
    def state(self) -> Path:
        return self.folder / STATES / self.state_name

    @property
    def tree(self) -> Path:
        return self.folder / VERSIONS / self.record.release.folder / TREE

    @property
    def has_companion(self) -> bool:
        """Return whether it needs a generated skill. Skills in hidden folders are for its developers."""
        release = self.record.release
        return bool(release.programs) and all(
            skill.place.startswith(".") and skill.name != normalise(self.short_name)
            for skill in release.contents.skills
        )

    @property
    def is_waiting(self) -> bool:
        """Return whether `pkg deps` has something to do."""
        return self.runtime.is_pending or bool(self.record.waiting_servers)

    def offers(self, name: str) -> bool:
        release = self.record.release
        return name in (*self.runtime.commands, *(skill.name for skill in release.contents.skills))

    @cached_property
    def runtime(self) -> Runtime:
        record, environment = self.record, self.record.release.environment
        built = Path(environment.path, BUILT) if environment else None
        virtualenvs = environment.virtualenvs if environment else ()
        by_scope = {virtualenv.scope: built / virtualenv.folder for virtualenv in virtualenvs if built}
        return Runtime(
            tree=self.tree,
            launchers=self.state / LAUNCHERS,
            commands={program.name: record.shims.get(program.name) for program in record.release.programs},
            is_pending=record.dependencies in ("pending", "partial"),
            environment=built,
            virtualenvs=by_scope,
            interpreters=tuple(each.interpreter for each in virtualenvs if each.interpreter),
            project_virtualenv=by_scope.get("") if environment and environment.entry_points else None,
            built_copy=built / TREE if built and environment and environment.node else None,
            declared=[(each.scope, line) for each in record.declarations for line in each.as_typed()],
        )

    @cached_property
    def connectors(self) -> dict[str, PluginServer]:
        """Return the plugins' servers that the user has agreed to, by their connectors' ids."""
        servers = self.record.release.contents.servers.keys() - self.record.waiting_servers
        id_for = partial(project_connector_id, self.project.id) if self.project else plugin_connector_id
        return dict(sorted((id_for(self.short_name, server.name), server) for server in servers))

    def installed(self, plugin: Plugin) -> InstalledPlugin:
        given = ((each, self.record.settings.get(each.key, each.default)) for each in plugin.settings)
        return InstalledPlugin(
            plugin.place,
            self.folder.parents[1] / PLUGIN_DATA / self.owner / plugin.name,
            plugin.files,
            tuple(SettingValue(each.name, each.variable, value) for each, value in given if value),
            tuple(id for id, server in self.connectors.items() if server in plugin.servers),
            plugin.inactive,
        )

    @property
    def skill_source(self) -> SkillSource[HostedTier]:
        places = tuple(skill.place for skill in self.record.release.contents.skills)
        plugins = tuple(map(self.installed, self.record.release.contents.plugins))
        return replace(self._skill_source(self.tree, places), plugins=plugins)

    @property
    def skill_sources(self) -> list[SkillSource[HostedTier]]:
        return [
            self.skill_source,
            *([self._skill_source(self.state / COMPANION, ("",))] if self.has_companion else ()),
        ]

    def _skill_source(self, root: Path, places: tuple[str, ...]) -> SkillSource[HostedTier]:
        origin = self.record.release.origin
        tier: HostedTier = "marketplace" if origin.plugin else "package"
        source = SkillSource(tier, self.name, root, places, self.record.enabled, origin.source, self.runtime)
        if self.project:
            return replace(source, tier=PROJECT, label=f"{PROJECT}:{self.short_name}", project=self.project)
        return source


class Registry:
    def __init__(self, folders: Folders) -> None:
        self.root = folders.packages

    def names(self) -> list[str]:
        if not self.root.exists():
            return []
        return sorted(entry.name for entry in os.scandir(self.root) if entry.is_dir() and is_name(entry.name))

    def folder_of(self, name: str) -> Path:
        if name in (names := self.names()):
            return self.root / name
        import difflib

        holders = [package.name for package in self.read_all()[0] if package.offers(name)]
        close = holders or difflib.get_close_matches(name, names, cutoff=0.5)
        hint = f"Did you mean {' or '.join(close)}?" if close else "See `orkas pkg list`."
        raise OrkasError("unknown_package", f"There is no package {name!r}. {hint}")

    def get(self, name: str) -> Package:
        return read_package(self.folder_of(name))

    def find(self, name: str) -> Package | None:
        """Return the package that has this name, or one that is the same once it is normalised."""
        held = (each for each in self.names() if normalise(each) == normalise(name))
        return next((read_package(self.root / each) for each in held), None)

    def read_all(self, watch: Watch = watch_nothing) -> tuple[list[Package], list[SkillProblem]]:
        """Return the packages oldest first, so that a newcomer never takes over a skill's name."""
        packages, problems = [], []
        watch(self.root)
        for name in self.names():
            watch(self.root / name)
            try:
                packages.append(read_package(self.root / name))
            except (OrkasError, OSError) as error:
                problems.append(SkillProblem(self.root / name / CURRENT / RECORD, describe_error(error)))
        return sorted(packages, key=lambda package: package.record.installed_at), problems


def secrets_hook(folder: Path) -> Path:
    """Return the script through which a package's commands start."""
    return folder.parents[1] / SECRET_HOOKS / folder.name


def read_record(file: Path) -> Record:
    return read_stored(file, FORMAT, partial(parse_as, Record), _REPAIR)


def read_package(folder: Path) -> Package:
    try:
        state = (folder / CURRENT).readlink().name
        return Package(folder, state, read_record(folder / STATES / state / RECORD))
    except OSError as error:
        message = f"The record of {folder.name} is damaged ({describe_error(error)}). {_REPAIR}"
        raise OrkasError("damaged_state", message) from error
