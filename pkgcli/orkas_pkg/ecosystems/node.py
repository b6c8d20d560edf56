"""Find the commands and dependencies that a `package.json` declares."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from orkas_host.base.shebang import read_head
from orkas_host.base.untyped_json import as_strings, dict_at
from orkas_host.packages.records import Declaration, Omission, Program
from orkas_pkg.ecosystems import executables
from orkas_pkg.ecosystems.layout import Findings, Layout

NAME = "package.json"
PREPARING = ("prepublish", "preprepare", "prepare", "postprepare")
"""npm runs these in a checkout, and never in a published package."""

_INSTALLING = ("preinstall", "install", "postinstall", "predependencies", "dependencies", "postdependencies")
_BUILDING = ("build", "prepack", "prepublishOnly")
_HASHED_FILES = ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", ".npmrc")
_RUN = re.compile(r"\b(?:npm run(?:-script)?|(?:pnpm|yarn|bun)(?: run)?)(?: -\S+)* ([\w:.-]+)")
_LOCAL = re.compile(r"@(file:|link:|\.)")
_RELATIVE_IMPORT = re.compile(rb"""(?:require\(|import\(?|from)\s*["'](\.\.?/[\w./-]+)["']""")


def find(layout: Layout, findings: Findings) -> None:
    for file, scope in layout.manifests(NAME):
        if (project := findings.attempt(file, partial(NodeProject, layout, file))) is None:
            continue
        if project.is_root:
            findings.description = findings.description or str(project.fields.get("description") or "")
            _add_programs(layout, project, findings)
        if project.has_dependencies or (project.entry_points and (project.requirements or project.steps)):
            findings.declarations.append(project.declaration(scope))


def _add_programs(layout: Layout, project: "NodeProject", findings: Findings) -> None:
    for name, file in project.commands.items():
        if file.startswith(("../", "/")):
            findings.unusable.append(Omission(name, "a command outside the repo"))
        elif (layout.tree / file).is_file():
            findings.programs.append(executables.program(layout, name, file))
        elif project.build is not None or project.steps:
            is_script = file.endswith(executables.FOR_NODE)
            findings.programs.append(Program(name, file, ("node",) if is_script else ()))
        else:
            findings.unusable.append(Omission(name, f"its file {file} is missing, and no script builds it"))


class NodeProject:
    def __init__(self, layout: Layout, file: str) -> None:
        self._layout = layout
        self._file = file
        self._folder = posixpath.dirname(file)
        self.fields = layout.json(file)
        self.is_root = file == layout.at_root(NAME)
        self._scripts = dict_at(self.fields, "scripts")

    @cached_property
    def commands(self) -> dict[str, str]:
        if not self.is_root:
            return {}
        declared = self.fields.get("bin")
        if isinstance(declared, str):
            declared = {str(self.fields.get("name", "")): declared}
        elif isinstance(declared, list):
            declared = {file: file for file in as_strings(declared)}
        if isinstance(declared, dict) and declared:
            return {posixpath.basename(name): self._path(str(file)) for name, file in declared.items()}
        folders = map(self._path, as_strings(dict_at(self.fields, "directories").get("bin")))
        inside = (folder for folder in folders if not folder.startswith(("..", "/")))
        files = (file for folder in inside for file in executables.files_of(self._layout, folder))
        return {posixpath.basename(file): posixpath.normpath(file) for file in files}

    @cached_property
    def entry_points(self) -> list[str]:
        """Return the files of its commands, and the servers' scripts to which it is the nearest project."""
        scripts = (each for each in self._layout.server_scripts if each.endswith(executables.FOR_NODE))
        own = (each for each in sorted(scripts) if self._layout.nearest(NAME, each) == self._file)
        return [*self.commands.values(), *own]

    @cached_property
    def build(self) -> tuple[str, ...] | None:
        """Return the scripts to run after `npm install`, or None if the checkout works as it is."""
        if not (self.entry_points and any(not self._exists(path) for path in self._published_files())):
            return None
        script = next((name for name in _BUILDING if name in self._scripts), None)
        if script and script not in self._with_called_scripts(["prepare"]):
            return (script,)
        return () if "prepare" in self._scripts else None

    @property
    def needs_dev_dependencies(self) -> bool:
        """Return whether a script that will run needs the `devDependencies`."""
        scripts = (str(self._scripts[name]) for name in self._with_called_scripts(_INSTALLING))
        words = {word for script in scripts for word in script.split()}
        return self.build is not None or not words.isdisjoint(dict_at(self.fields, "devDependencies"))

    @property
    def has_dependencies(self) -> bool:
        """Peer dependencies alone do not count, since they mark a plugin for some other program."""
        return any(dict_at(self.fields, kind) for kind in ("dependencies", "optionalDependencies"))

    @property
    def requirements(self) -> tuple[str, ...]:
        kinds = ["dependencies", "optionalDependencies", "peerDependencies"]
        kinds += ["devDependencies"] if self.needs_dev_dependencies else []
        return tuple(f"{name}@{spec}" for kind in kinds for name, spec in dict_at(self.fields, kind).items())

    @property
    def steps(self) -> tuple[str, ...]:
        building = () if self.build is None else (*PREPARING, *self.build)
        names = self._with_called_scripts([*_INSTALLING, *building])
        native = ["node-gyp rebuild"] if self._exists(self._path("binding.gyp")) else []
        return (*native, *(f"{self._scripts[name]} ({name})" for name in names))

    def declaration(self, scope: str) -> Declaration:
        hashed = [*map(self._path, _HASHED_FILES)]
        requirements = self.requirements
        if "workspaces" in self.fields:
            requirements += ("the dependencies of its workspaces",)
        if "workspaces" in self.fields or any(_LOCAL.search(line) for line in requirements):
            hashed += self._layout.all_named(r"package\.json|[^/]*\.tgz")
        if overrides := dict_at(self.fields, "overrides"):
            requirements += tuple(f"{name} overridden as {spec}" for name, spec in overrides.items())
        digest, is_essential = self._layout.digest(hashed), bool(self.commands)
        return Declaration("node", self._file, scope, requirements, self.steps, "", is_essential, digest)

    def _with_called_scripts(self, first: Sequence[str]) -> list[str]:
        names = [name for name in first if name in self._scripts]
        for name in names:
            called = (f"pre{name}", f"post{name}", *_RUN.findall(str(self._scripts[name])))
            names += [each for each in dict.fromkeys(called) if each in self._scripts and each not in names]
        return names

    def _published_files(self) -> Iterator[str]:
        """Yield the files that a published package would hold, including those that its commands load."""
        for file in self.entry_points:
            yield file
            if not file.startswith(("..", "/")) and (stub := self._layout.tree / file).is_file():
                for module in _RELATIVE_IMPORT.findall(read_head(stub)):
                    yield posixpath.normpath(posixpath.join(posixpath.dirname(file), module.decode()))
        listed = (name.strip("/") for name in as_strings(self.fields.get("files")))
        yield from (self._path(name) for name in listed if name in ("build", "dist", "lib", "out"))

    def _exists(self, path: str) -> bool:
        return any((self._layout.tree / f"{path}{end}").exists() for end in ("", ".js", ".json", ".ts"))

    def _path(self, relative: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, relative))
