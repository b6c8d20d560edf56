"""Infer what a skill needs from its scripts, its code blocks and its install lines."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain

from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.dependencies.declared import LISTS, declared_in
from orkas_host.dependencies.dependency import Dependency, parse
from orkas_host.dependencies.imports import Import, imports_in, without_long_strings
from orkas_host.dependencies.install_lines import InstallLine, install_lines
from orkas_host.dependencies.package_names import PackageNames, is_large
from orkas_host.dependencies.programs import PROGRAM_BY_PACKAGE, programs_called
from orkas_host.safety.guard.repos import list_entries, subfolders
from orkas_host.safety.sandbox.paths import exists
from orkas_skills.skill import Skill, Tier

MAX_FILES = 2000
MAX_BYTES = 1 << 20

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".bash")
_SHELLS = ("sh", "bash", "shell", "zsh", "console")
_NOT_RUN = re.compile(
    r"\..*|__pycache__|assets|evals?|examples?|fixtures?|node_modules|references?|resources|templates?|tests?"
    r"|test_.*\.py|.*[._]test\.\w+|conftest\.py|setup\.py"
)
_NOT_IMPORTED = re.compile(r"\..*|assets|evals?|examples?|fixtures?|node_modules|templates?|tests?")
_BLOCK = re.compile(r"^([ \t]*+)```+ *+(\w*+)[^\n]*+\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_SECRET = re.compile(
    r"""(?:environ(?:\.get\(|\[)['"]|getenv\(['"]|process\.env\.)([A-Z][A-Z\d_]*_(?:KEY|TOKEN|SECRET|PASSWORD))\b"""
    r"""(?!['"], *['"][^'"]| *(?:\|\||\?\?) *['"][^'"])"""  # With a default, it is a setting.
)


class DependencyInference:
    def __init__(self, skill: Skill[Tier]) -> None:
        self._skill = skill
        self._folder = str(skill.folder)

    @cached_property
    def declared(self) -> list[Dependency]:
        if runtime := self._skill.source.runtime:
            return [*filter(None, map(parse, runtime.declared_for(self._skill.place)))]
        lists = (path for path in _files_in(self._folder, _NOT_RUN) if os.path.basename(path) in LISTS)
        texts = {**{path: read_source(path) for path in lists}, **self._scripts}
        return [
            *filter(None, (parse(line) for path, text in texts.items() for line in declared_in(path, text)))
        ]

    def all(self) -> list[Dependency]:
        return [*self]

    def __iter__(self) -> Iterator[Dependency]:
        """Yield each dependency once it is found. The declared ones come first, with their versions."""
        found: dict[object, Dependency] = {}
        packages = chain(self.declared, self._from_scripts(), self._from_instructions())
        for each in chain(packages, self._programs(found.values()), self._secrets()):
            if each.key not in found:
                yield found.setdefault(each.key, each)

    def packages_for(self, imports: Iterable[Import], *folders: str) -> Iterator[Dependency]:
        """Yield the package of each import, except for the skill's own modules and those in `folders`."""
        for imported in imports:
            if not (imported.kind == "python" and self.is_own(imported.top, *folders)):
                if (package := self._names.package_for(imported)).is_guess:
                    package = self._names_in_all_files.package_for(imported)
                if not (package.is_guess and imported.top in self._modules_nearby):
                    yield package

    def needed_by(self, imports: Sequence[Import], *folders: str) -> list[Dependency]:
        """Return what code with these imports must have at its start.

        A later or optional import counts if the skill needs that package anyway, since many scripts
        would skip a part of their job without it.
        """
        eager = [*self.packages_for((imported for imported in imports if imported.is_eager), *folders)]
        if others := [*self.packages_for((each for each in imports if not each.is_eager), *folders)]:
            listed = {each.key for each in self.all() if not (each.is_guess or is_large(each.module))}
            eager += [other for other in others if other.key in listed]
        return eager

    def mark_if_guess(self, package: Dependency) -> Dependency:
        """Mark a name that a script has printed as a guess, unless the skill's text or the mapping has it."""
        is_known = self._names.knows(package) or self._names_in_all_files.knows(package)
        return package._replace(is_guess=not is_known)

    def is_own(self, module: str, *folders: str) -> bool:
        paths = (f"{each}/{module}" for each in (*folders, *self._import_roots))
        return any(exists(f"{path}.py") or (exists(path) and _holds_modules(path)) for path in paths)

    @cached_property
    def _import_roots(self) -> list[str]:
        return [self._folder, *module_folders(self._folder)]

    @cached_property
    def _names(self) -> PackageNames:
        named = (package for line in self._install_lines for package in line.packages)
        return PackageNames([*self.declared, *named])

    @cached_property
    def _names_in_all_files(self) -> PackageNames:
        documents = map(read_source, (each for each in _files_in(self._folder) if each.endswith(".md")))
        return PackageNames(_named_in([*self._scripts.values(), *documents]))

    @cached_property
    def _modules_nearby(self) -> frozenset[str]:
        """Scripts reach shared code by changing `sys.path`, and that must not be taken for a package."""
        source = self._skill.source
        return _module_names(str(source.root)) if source.origin else _module_names.__wrapped__(self._folder)

    @cached_property
    def _instructions(self) -> str:
        return read_source(str(self._skill.file))

    @cached_property
    def _install_lines(self) -> list[InstallLine]:
        return [*install_lines(self._instructions)]

    @cached_property
    def _blocks(self) -> list[tuple[str, str]]:
        """Return each code block's language and text."""
        found = _BLOCK.findall(self._instructions)
        return [(name.lower(), re.sub(f"(?m)^{indent}", "", text)) for indent, name, text in found]

    @cached_property
    def _scripts(self) -> dict[str, str]:
        return {path: read_source(path) for path in scripts_in(str(self._skill.path))}

    def _from_scripts(self) -> Iterator[Dependency]:
        for path, text in self._scripts.items():
            above = [
                each for each in path_and_parents(os.path.dirname(path)) if is_within(each, self._folder)
            ]
            required = (each for each in imports_in(path, text) if not each.is_optional)
            yield from self.packages_for(required, *above)

    def _from_instructions(self) -> Iterator[Dependency]:
        """Examples also import made-up modules and the reader's own, so nothing is guessed from them."""
        lines = [line for line in self._install_lines if not line.is_for_a_project]
        named = {package.key for line in self._install_lines for package in line.packages}
        imports = (each for name, text in self._blocks if name for each in imports_in(f".{name}", text))
        for package in self.packages_for(imported for imported in imports if not imported.is_optional):
            is_usual = package.kind == "python" and not package.is_guess and not is_large(package.module)
            if is_usual or (package.key in named and not is_large(package.module)):
                yield package
        for kind in ("python", "node"):  # The later lines are mostly for optional features.
            yield from next((line.packages for line in lines if line.packages[0].kind == kind), ())
        shell_blocks = (text for language, text in self._blocks if language in _SHELLS)
        called = {word for text in shell_blocks for word in re.findall(r"(?m)^\S+", text)}
        yield from (package for line in lines for package in line.packages if package.name in called)

    def _programs(self, packages: Collection[Dependency]) -> Iterator[Dependency]:
        names = [PROGRAM_BY_PACKAGE.get(package.key[1]) for package in packages]
        names += ["node" for package in packages if package.kind == "node"]
        for path, text in self._scripts.items():
            names += programs_called(text, is_shell=path.endswith("sh"))
        for language, text in self._blocks:
            names += programs_called(text, is_shell=True) if language in _SHELLS else ()
        yield from (Dependency("program", name) for name in names if name)

    def _secrets(self) -> Iterator[Dependency]:
        """Yield the secrets that the scripts read, if the skill is a package's: no other can be given one."""
        texts = self._scripts.values() if self._skill.source.origin else ()
        yield from (Dependency("secret", name) for text in texts for name in _secrets_read_in(text))


def distinct(dependencies: Iterable[Dependency]) -> list[Dependency]:
    first: dict[object, Dependency] = {}
    for dependency in dependencies:
        first.setdefault(dependency.key, dependency)
    return [*first.values()]


def scripts_in(folder: str) -> list[str]:
    """Return the files that are meant to be run, unlike tests and templates."""
    return [each for each in _files_in(folder, _NOT_RUN) if each.endswith(_SCRIPTS)]


def module_folders(skill: str) -> list[str]:
    """Return the subfolders whose modules a skill's examples import by their bare names."""
    folders = [each for each in subfolders(skill) if not _NOT_IMPORTED.fullmatch(os.path.basename(each))]
    packages = {path for path in folders if os.path.exists(f"{path}/__init__.py")}
    plain = (path for path in folders if path.endswith("/scripts") or path not in packages)
    return sorted(filter(_holds_modules, plain), key=lambda each: (not each.endswith("/scripts"), each))


def read_source(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path):  # A FIFO would block.
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES)
            return (
                data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n").replace("\r", "\n")
            )
    return ""


def _named_in(texts: Iterable[str]) -> Iterator[Dependency]:
    return (package for text in texts for line in install_lines(text) for package in line.packages)


def _secrets_read_in(text: str) -> list[str]:
    return _SECRET.findall(without_long_strings(text)) if "env" in text else []


def _files_in(top: str, left_out: re.Pattern[str] = re.compile(r"\..*|node_modules")) -> list[str]:
    """List a skill's files, without following links or entering a nested skill."""
    files: list[str] = []
    for folder in (folders := [top]):
        with suppress(OSError):
            entries = sorted(os.scandir(folder), key=lambda each: each.name)
            if len(files) < MAX_FILES and (folder == top or all(each.name != "SKILL.md" for each in entries)):
                kept = [each for each in entries if not (each.is_symlink() or left_out.fullmatch(each.name))]
                files += [entry.path for entry in kept if entry.is_file()]
                folders += [entry.path for entry in kept if entry.is_dir()]
    return files


def _holds_modules(folder: str) -> bool:
    return any(each.name.endswith(".py") for each in list_entries(folder))


@lru_cache(maxsize=8)
def _module_names(top: str) -> frozenset[str]:
    """Return all module names beneath `top`. They are cached, since a package's tree never changes."""
    names: set[str] = set()
    for folder, _, files in os.walk(top):
        if modules := [file.removesuffix(".py") for file in files if file.endswith(".py")]:
            names.update(modules, () if "SKILL.md" in files else [os.path.basename(folder)])
    return frozenset(names)
