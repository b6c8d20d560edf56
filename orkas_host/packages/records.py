"""These classes are the registry's schema. Paths are relative to the package's tree, whose top is ""."""

import hashlib
import re
from collections.abc import Set
from dataclasses import astuple, dataclass, field, replace
from typing import Literal

from orkas_skills.plugin import PluginFile

FORMAT = 1

FROM_REGISTRY = "from the registry"
"""This is the `file` of the declaration that is a registry package itself."""

Ecosystem = Literal["python", "node"]


@dataclass(frozen=True)
class Origin:
    source: str
    """This never holds credentials."""
    subfolder: str = ""
    ref: str | None = None
    """An update follows this ref. None means the default branch."""
    plugin: str | None = None
    """This is `PLUGIN@MARKETPLACE`, if a marketplace decides the other fields."""
    entry: str | None = None
    """This is a digest of the skills and servers that the marketplace listed for it."""

    @property
    def is_registry(self) -> bool:
        return self.source.startswith(("npm:", "pypi:"))


@dataclass(frozen=True)
class Selection:
    takes_all: bool = True
    """If true, every skill that is meant for use is taken, including those that an update brings."""
    places: tuple[str, ...] = ()
    """These skills were picked one by one."""


@dataclass(frozen=True)
class HostedSkill:
    place: str
    name: str | None
    """This is None if its manifest did not load."""


@dataclass(frozen=True)
class Omission:
    path: str
    reason: str


@dataclass(frozen=True)
class Program:
    """A program is one of a package's commands."""

    name: str
    file: str | None = None
    """This is None for a command that a Python build makes."""
    interpreter: tuple[str, ...] = ()
    """This starts a file that cannot be executed as it is."""


@dataclass(frozen=True)
class Declaration:
    """A declaration is what one file asks to have installed and run."""

    ecosystem: Ecosystem
    file: str
    """This is empty for what was added with `--add`."""
    scope: str
    """It applies to this folder or script."""
    requirements: tuple[str, ...]
    steps: tuple[str, ...] = ()
    """These describe the package's own code that its build runs."""
    python: str = ""
    """It accepts these Python versions."""
    is_essential: bool = False
    """If true, the package is not worth installing without it."""
    digest: str = ""
    """This hashes the files that decide dependencies without being shown: a lock file, or a `setup.py`."""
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
    """This is empty for a downloaded Python, which lies in the environment where a build could replace it."""


@dataclass(frozen=True)
class Environment:
    path: str
    """The path is absolute, since an environment works only where it was made."""
    declarations: tuple[Declaration, ...]
    unmet: tuple[Omission, ...]
    """These declarations could not be installed, and are named by their files."""
    virtualenvs: tuple[Virtualenv, ...]
    entry_points: tuple[str, ...]
    node: str | None
    """This is the version of Node, if npm has run."""

    @property
    def holds_own_code(self) -> bool:
        """Return whether it holds the package's code. If not, it serves any version of the package."""
        return any(
            each.steps or each.ecosystem == "node" or each.file == FROM_REGISTRY for each in self.declarations
        )


@dataclass(frozen=True)
class PluginServer:
    name: str
    """No other server of the package has this name, unless it is the same server."""
    config: str
    """This is its connector's config as JSON, with placeholders for the plugin's folders."""
    scripts: tuple[str, ...] = ()
    """Its command names these files of the tree, which a build may have to make."""


@dataclass(frozen=True)
class PluginSetting:
    key: str
    """No other setting of the package has this key."""
    name: str
    """The plugin's own files call it this."""
    variable: str
    description: str
    default: str = ""
    is_sensitive: bool = False
    is_required: bool = False


@dataclass(frozen=True)
class Plugin:
    """Each format of plugin is read into this. Its skills are listed with the package's others."""

    name: str
    place: str
    files: tuple[PluginFile, ...] = ()
    servers: tuple[PluginServer, ...] = ()
    settings: tuple[PluginSetting, ...] = ()
    inactive: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contents:
    skills: tuple[HostedSkill, ...]
    left_out: tuple[Omission, ...]
    description: str = ""
    programs: tuple[Program, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    unusable: tuple[Omission, ...] = ()
    """These commands and manifests cannot be used."""
    inactive: tuple[Omission, ...] = ()
    """These are the plugins' hooks, language servers and other parts that are never activated."""
    plugins: tuple[Plugin, ...] = ()

    @property
    def servers(self) -> dict[PluginServer, Plugin]:
        """Return each server, with the first plugin that has it."""
        return {server: plugin for plugin in reversed(self.plugins) for server in plugin.servers}

    @property
    def settings(self) -> dict[str, PluginSetting]:
        return {setting.key: setting for plugin in self.plugins for setting in plugin.settings}

    def files_of(self, kind: str) -> list[PluginFile]:
        return [file for plugin in self.plugins for file in plugin.files if file.kind == kind]


@dataclass(frozen=True)
class Release:
    """A release is one version of a package: what an update replaces, and a rollback brings back."""

    origin: Origin
    commit: str | None
    """This is None for a plain folder."""
    version: str
    """This is the commit, a digest of the files, or the version in a registry once that is known."""
    folder: str
    not_fetched: tuple[Omission, ...]
    selection: Selection
    contents: Contents
    environment: Environment | None = None

    @property
    def pinned(self) -> str | None:
        """Return what fetches this very version again, if anything does."""
        return (self.version or None) if self.origin.is_registry else self.commit

    def shown(self, version: str | None = None) -> str:
        """Shorten its version, or another of the same source."""
        version = self.version if version is None else version
        return (version or "no version yet") if self.origin.is_registry else version[:8]

    @property
    def was_usable(self) -> bool:
        return bool(self.environment or not self.contents.declarations)

    @property
    def programs(self) -> tuple[Program, ...]:
        """Return the commands. For a Python project, those that its build made replace the declared ones."""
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
    """This maps each command to its shim. A command whose name was taken has none."""
    gets_shims: bool = False
    """This is false if an agent installed the package, until the user has agreed to its commands."""
    added: tuple[Declaration, ...] = ()
    agreed: tuple[str, ...] = ()
    """This has a digest of each declaration and server that the user has agreed to, with its source."""
    settings: dict[str, str] = field(default_factory=dict)
    """The user has given these values to the plugins' settings that are no secret."""
    search_path: str = ""
    """The user agreed to the servers under this PATH. An agent that a desktop starts has next to none."""
    is_rolled_back: bool = False
    """If this is true, `previous` is the version that a rollback has left."""

    def digest_of(self, item: Declaration | PluginServer) -> str:
        """Return what consent to a declaration or a server covers."""
        origin = self.release.origin
        return hashlib.sha256(ascii((origin.source, origin.subfolder, astuple(item))).encode()).hexdigest()

    @property
    def waiting_servers(self) -> list[PluginServer]:
        servers = sorted(self.release.contents.servers, key=lambda server: server.name)
        return [server for server in servers if self.digest_of(server) not in self.agreed]

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """Return the declared and added dependencies. An extra counts once an added one names it."""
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
