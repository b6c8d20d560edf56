"""Create a package's virtualenv, and fill it with uv. A skill that conflicts with the rest gets its own."""

import glob
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from uv import find_uv_bin

from orkas_host.base.errors import OrkasError
from orkas_host.dependencies.locked import NOT_LOCKED, LockedDependencies, python_pins
from orkas_host.packages.records import Declaration, Omission, Virtualenv
from orkas_pkg.ecosystems import pip_settings, requirements
from orkas_pkg.ecosystems.build_sandbox import BuildSandbox, StepError
from orkas_pkg.ecosystems.layout import Layout, rewrite

SHARED = "python"

_OLDEST_PYTHONS = ("3.11", "3.12")
"""Pins hold from the first of these that resolves, whichever Python this machine has."""

# The tree has no .git, from which these builders would take the version.
_VERSION_VARIABLES = {
    "dynamic-versioning": ("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
    "pbr": ("PBR_VERSION",),
    "pdm": ("PDM_BUILD_SCM_VERSION",),
    "scm": ("SETUPTOOLS_SCM_PRETEND_VERSION",),
    "vcs": ("SETUPTOOLS_SCM_PRETEND_VERSION",),
}
_PRINT_COMMANDS = """
import importlib.metadata, json, os, sys, urllib.parse
for each in importlib.metadata.distributions():
    url = json.loads(each.read_text("direct_url.json") or "{}").get("url", "")
    if os.path.realpath(urllib.parse.unquote(url[len("file://"):]) or "/") == os.path.realpath(sys.argv[1]):
        for file in each.files or ():
            if file.parts[0] == ".." and file.parent.name == "bin":
                print("command", file.name)
"""


class _Python(NamedTuple):
    path: str
    version: str
    is_downloaded: bool = False


class PythonBuild:
    def __init__(
        self, sandbox: BuildSandbox, layout: Layout, version: str, locked: LockedDependencies = NOT_LOCKED
    ) -> None:
        """`version` is given to a project that would take its version from git."""
        self.virtualenvs: list[Virtualenv] = []
        self.unmet: list[Omission] = []
        self._sandbox = sandbox
        self._copy = layout.copy_to(sandbox.scratch / "source")
        self._root = self._copy / layout.root
        self._version = version
        self._locked = locked
        self._uv = find_uv_bin()
        self._options = pip_settings.for_uv(os.environ)
        self._pythons = [_Python(host_python(), ".".join(map(str, sys.version_info[:3])))]
        """These are the interpreters found so far, the package's own first."""
        self._is_decoded = False

    def resolve(self, declarations: Sequence[Declaration]) -> tuple[str, ...]:
        """Return the exact versions for every platform, and for every Python from the oldest that fits."""
        self._decode(declarations)
        python, versions = self._python_for(declarations), _versions(declarations)
        lines = [
            line
            for each in declarations
            if not (each.steps or _is_requirements_file(each))
            for line in each.requirements
        ]
        lines += ["."] if any(each.steps and not _is_requirements_file(each) for each in declarations) else []
        files = [self._copy / each.file for each in declarations if _is_requirements_file(each)]
        output = self._new_file([])
        argv = [
            self._uv,
            "pip",
            "compile",
            "--universal",
            "--no-header",
            "--no-annotate",
            "--python",
            python.path,
        ]
        argv += [*self._options.options, "-o", output, self._new_file(lines), *map(str, files)]
        folder = (
            (self._copy / declarations[0].file).parent
            if len(declarations) == 1 and declarations[0].scope
            else self._root
        )
        *older, newest = [*filter(versions.contains, _OLDEST_PYTHONS), python.version]
        for version in older:
            with suppress(StepError):
                self._run([*argv, "--python-version", version], folder, self._version_variables(declarations))
                break
        else:
            self._run([*argv, "--python-version", newest], folder, self._version_variables(declarations))
        return python_pins(tuple(self._sandbox.read(Path(output)).splitlines()))

    def install(self, declarations: Sequence[Declaration]) -> None:
        self._decode(declarations)
        python = self._python_for([declaration for declaration in declarations if not declaration.scope])
        self._pythons.insert(0, python)
        self.virtualenvs.append(Virtualenv(SHARED, "", self._create(SHARED, python)))
        may_share = [each for each in declarations if not each.scope or _can_share(each, python)]
        shared = self._fill_shared(may_share)
        added = [declaration for declaration in declarations if not declaration.file]
        for declaration in declarations:
            if declaration.scope and declaration not in shared:
                self._install_separately(declaration, added)

    def entry_points(self) -> list[str]:
        python = self._sandbox.folder / SHARED / "bin" / "python"
        output = self._run([python, "-I", "-c", _PRINT_COMMANDS, self._root], self._sandbox.scratch)
        return sorted(line.removeprefix("command ") for line in output.splitlines() if line[:8] == "command ")

    def _fill_shared(self, declarations: Sequence[Declaration]) -> list[Declaration]:
        """Install all at once, or else one by one. Return those that were installed."""
        taken = [each for each in declarations if each.is_essential and not each.scope]
        try:
            self._fill(SHARED, declarations, self._root)
            return list(declarations)
        except StepError:
            if len(taken) == len(declarations):
                raise
        self._sandbox.progress.step("They do not all go into one virtualenv, so each is tried in turn")
        self._fill(SHARED, taken, self._root)
        for each in [declaration for declaration in declarations if declaration not in taken]:
            try:
                self._fill(SHARED, [*taken, each], self._root)
                taken.append(each)
            except StepError as error:
                if not each.scope:
                    self.unmet.append(Omission(each.file, str(error)))
        return taken

    def _install_separately(self, declaration: Declaration, added: Sequence[Declaration]) -> None:
        name = f"{SHARED}-{len(self.virtualenvs) + len(self.unmet) + 1}"
        try:
            interpreter = self._create(name, self._python_for([declaration]))
            self._fill(name, [declaration, *added], (self._copy / declaration.file).parent)
        except StepError as error:
            if declaration.is_essential:
                raise
            self.unmet.append(Omission(declaration.file, str(error)))
        else:
            self.virtualenvs.append(Virtualenv(name, declaration.scope, interpreter))

    def _create(self, name: str, python: _Python) -> str:
        """Create an empty virtualenv, and return the interpreter to record.

        virtualenv starts the interpreter to query it, so it runs as a confined step, not in this process.
        """
        scratch, target = self._sandbox.scratch, ["--python", python.path, str(self._sandbox.folder / name)]
        virtualenv = [sys.executable, "-I", "-m", "virtualenv", "--no-seed", "--app-data", f"{scratch}/data"]
        try:
            self._run([*virtualenv, *target], scratch)
        except StepError:  # virtualenv refuses some Pythons that uv supports, such as those before 3.10.
            self._sandbox.progress.step(f"virtualenv failed for Python {python.version}, so uv is used")
            self._run([self._uv, "venv", "--no-project", *target], scratch)
        return "" if python.is_downloaded else python.path

    def _python_for(self, declarations: Sequence[Declaration]) -> _Python:
        versions = _versions(declarations)
        for python in self._pythons:
            if versions.contains(python.version, prereleases=True):
                return python
        path = (found := self._find(versions)) or self._download(versions)
        version = self._run([path, "-I", "--version"], Path("/")).rpartition(" ")[2].rstrip("+")
        self._pythons.append(_Python(path, version, is_downloaded=not found))
        return self._pythons[-1]

    def _find(self, versions: SpecifierSet) -> str | None:
        """Find an installed Python. Add pyenv's versions to the PATH, since uv finds only the active ones."""
        pyenv = glob.escape(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
        folders = [*os.get_exec_path(), *sorted(glob.glob(f"{pyenv}/versions/*/bin"))]
        argv = [self._uv, "python", "find", "--system", "--no-project", "--no-cache", str(versions)]
        try:
            output = self._run(argv, Path("/"), {"PATH": os.pathsep.join(folders)})
        except StepError:
            return None
        return os.path.realpath(output.rpartition("\n")[2])

    def _download(self, versions: SpecifierSet) -> str:
        self._sandbox.progress.step(f"Downloading a Python {versions}")
        pythons = {"UV_PYTHON_INSTALL_DIR": str(self._sandbox.folder / "pythons")}
        try:
            self._run([self._uv, "python", "install", "--no-bin", str(versions)], Path("/"), pythons)
            find = [self._uv, "python", "find", "--managed-python", "--no-project", str(versions)]
            return self._run(find, Path("/"), pythons).rpartition("\n")[2]
        except OrkasError as error:
            cause = str(error).splitlines()[-1].strip()
            message = f"It needs Python {versions}. Install one, since a download failed: {cause}"
            raise StepError(message) from error

    def _fill(self, name: str, declarations: Sequence[Declaration], folder: Path) -> None:
        if not any(declaration.requirements or declaration.steps for declaration in declarations):
            return
        lists = [declaration for declaration in declarations if _is_requirements_file(declaration)]
        projects = [each for each in declarations if each.steps and each not in lists]
        others = [declaration for declaration in declarations if declaration not in (*lists, *projects)]
        plain = [line for other in others for line in other.requirements]
        # Files that were linked to the cache could be changed by the next build.
        argv = [self._uv, "pip", "install", "--link-mode=copy", "--compile-bytecode", "--no-editable"]
        argv += ["--python", str(self._sandbox.folder / name / "bin" / "python"), *self._options.options]
        argv += [word for each in lists for word in ("-r", os.path.relpath(self._copy / each.file, folder))]
        argv += self._pin_options(declarations)
        argv += ["--", *plain, *(["."] if projects else ())]
        self._run(argv, folder, self._version_variables(projects))

    def _pin_options(self, declarations: Sequence[Declaration]) -> Iterator[str]:
        """A commit must override its branch, which uv would take for another URL."""
        locked = self._locked
        versions = {line for each in declarations for line in locked.constraints_for(each.file)}
        commits = {
            line for each in declarations for line in locked.overrides_for(each.file, each.requirements)
        }
        for option, lines in (("--constraints", versions), ("--overrides", commits)):
            yield from (option, self._new_file(sorted(lines))) if lines else ()

    def _decode(self, declarations: Sequence[Declaration]) -> None:
        """Rewrite the requirements as UTF-8, since uv is stricter than pip. No package's code has run yet."""
        for each in () if self._is_decoded else filter(_is_requirements_file, declarations):
            rewrite(file := self._copy / each.file, requirements.decode_requirements(file.read_bytes()))
        self._is_decoded = True

    def _version_variables(self, declarations: Sequence[Declaration]) -> dict[str, str]:
        builders = " ".join(step for declaration in declarations for step in declaration.steps)
        return {
            name: self._version
            for marker, names in _VERSION_VARIABLES.items()
            if marker in builders
            for name in names
        }

    def _new_file(self, lines: Sequence[str]) -> str:
        """An earlier step may have planted a link under any name that it could guess."""
        with open(
            path := f"{self._sandbox.scratch}/{os.urandom(8).hex()}.txt", "x", encoding="utf-8"
        ) as file:
            file.writelines(f"{line}\n" for line in lines)
        return path

    def _run(self, argv: Sequence[str | Path], folder: Path, variables: Mapping[str, str] = {}) -> str:
        given = self._options
        readable = [*given.readable, self._uv]
        options = replace(given, variables={**given.variables, **variables}, readable=readable)
        return self._sandbox.run(argv, folder, options)


def _is_requirements_file(declaration: Declaration) -> bool:
    return declaration.file.endswith(requirements.NAME)


def _can_share(declaration: Declaration, python: _Python) -> bool:
    """An index or a relative path must not come to apply to other skills."""
    if declaration.steps or any(line.startswith("-") for line in declaration.requirements):
        return False
    return _versions([declaration]).contains(python.version, prereleases=True)


def _versions(declarations: Sequence[Declaration]) -> SpecifierSet:
    versions = SpecifierSet()
    for declaration in declarations:
        try:
            versions &= SpecifierSet(declaration.python)
        except InvalidSpecifier:
            continue  # The build will say if it matters.
    return versions


def host_python() -> str:
    """Return our `python3.N` path, which survives a patch release and never means another version."""
    base = Path(getattr(sys, "_base_executable", sys.executable))
    versioned = base.with_name(f"python{sys.version_info.major}.{sys.version_info.minor}")
    return str(versioned if versioned.exists() else base.resolve())
