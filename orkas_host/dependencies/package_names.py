"""Map a module to its package. A wrong name installs a stranger's code, so a guess is marked."""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from orkas_host.dependencies.dependency import Dependency, canonical, parse
from orkas_host.dependencies.imports import Import

_SPELLINGS = ("{}", "py{}", "py-{}", "python-{}", "{}-python", "{}-py", "{}py", "{}-tools", "{}-sdk")


class _KnownPackages(NamedTuple):
    python: dict[str, Dependency]
    large: frozenset[str]
    node: frozenset[str]


class PackageNames:
    def __init__(self, named: Iterable[Dependency]) -> None:
        """`named` are the packages in the skill's own text. Its first spelling of each counts."""
        self._named: dict[tuple[str, str], Dependency] = {}
        for package in named:
            self._named.setdefault(package.key, package)

    def knows(self, package: Dependency) -> bool:
        known = _known()
        names = known.node if package.kind == "node" else (each.key[1] for each in known.python.values())
        return package.key in self._named or package.key[1] in names

    def package_for(self, imported: Import) -> Dependency:
        kind, top = imported.kind, imported.top
        if kind == "node":
            known, spellings = Dependency(kind, top) if top in _known().node else None, [top]
        else:
            parts = imported.module.split(".")
            prefixes = [".".join(parts[:end]) for end in range(len(parts), 0, -1)]
            known = next(filter(None, map(_known().python.get, prefixes)), None)
            likely = [each.format(prefix) for prefix in prefixes[-2:] for each in _SPELLINGS]
            spellings = [*map(canonical, [known.name] if known else likely)]
        named = next(filter(None, (self._named.get((kind, spelling)) for spelling in spellings)), None)
        found = named or known or Dependency(kind, top, is_guess=True)
        return found._replace(module=top)


def is_large(module: str) -> bool:
    return module in _known().large


@cache
def _known() -> _KnownPackages:
    table = tomllib.loads(Path(__file__).with_name("distributions.toml").read_text(encoding="utf-8"))
    large = table["large"].split()
    alike = {module: module.replace("_", "-") for module in (*table["python"].split(), *large)}
    python = {module: each for module, typed in (alike | table["renamed"]).items() if (each := parse(typed))}
    return _KnownPackages(python, frozenset(large), frozenset(table["node"].split()))
