"""Map a module to its package. A wrong name installs a stranger's code, so a guess is marked."""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from orkas_host.dependencies.dependency import Dependency, canonical
from orkas_host.dependencies.imports import Import

_SPELLINGS = ("{}", "py{}", "py-{}", "python-{}", "{}-python", "{}-py", "{}py", "{}-tools", "{}-sdk")


class _KnownPackages(NamedTuple):
    python: dict[str, str]
    large: frozenset[str]
    node: frozenset[str]


class PackageNames:
    def __init__(self, named: Iterable[Dependency]) -> None:
        """`named` are the packages in the skill's own text. Its first spelling of each counts."""
        self._named: dict[tuple[str, str], Dependency] = {}
        for package in named:
            self._named.setdefault(package.key, package)

    def knows(self, package: Dependency) -> bool:
        names = _known().node if package.kind == "node" else map(canonical, _known().python.values())
        return package.key in self._named or package.key[1] in names

    def package_for(self, imported: Import) -> Dependency:
        kind, top = imported.kind, imported.top
        if kind == "node":
            known, spellings = top if top in _known().node else "", [top]
        else:
            parts = imported.module.split(".")
            prefixes = [".".join(parts[:end]) for end in range(len(parts), 0, -1)]
            known = next(filter(None, map(_known().python.get, prefixes)), "")
            likely = [each.format(prefix) for prefix in prefixes[-2:] for each in _SPELLINGS]
            spellings = [*map(canonical, [known] if known else likely)]
        named = next(filter(None, (self._named.get((kind, spelling)) for spelling in spellings)), None)
        found = named or Dependency(kind, known or top, is_guess=not known)
        return found._replace(module=top)


def is_large(module: str) -> bool:
    return module in _known().large


@cache
def _known() -> _KnownPackages:
    table = tomllib.loads(Path(__file__).with_name("distributions.toml").read_text(encoding="utf-8"))
    large = table["large"].split()
    alike = {module: module.replace("_", "-") for module in (*table["python"].split(), *large)}
    return _KnownPackages(alike | table["renamed"], frozenset(large), frozenset(table["node"].split()))
