"""Install what a package declares and what the user adds to that, for `pkg deps`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.dependencies.dependency import INTERPRETER, NPM
from orkas_host.packages.records import Declaration
from orkas_host.packages.registry import Registry
from orkas_pkg.changes import plan
from orkas_pkg.changes.apply import ChangeResult, apply_change
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.health import environment_fault

_NPM_PACKAGE = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(@[\w.^~<>=*| -]+)?")


def install_dependencies(
    context: ChangeContext, name: str, add: Sequence[str], drop: Sequence[str], *, rebuild: bool
) -> ChangeResult:
    def make_plan() -> PackageChange:
        package = Registry(context.folders).get(name)
        added = {_key(each): each for each in (*as_typed(package.record.added), *add)}
        for typed in drop:
            if added.pop(_key(typed), None) is None:
                others = ", ".join(added.values()) or "none"
                message = f"You have not added {typed} to {name}. You added: {others}."
                raise OrkasError("bad_dependency", message)
        change = plan.in_place(package, replace(package.record, added=declared(list(added.values()))))
        is_partial = package.record.dependencies == "partial"
        is_incomplete = is_partial or environment_fault(context.folders, package)
        must_rebuild = bool(change.record.declarations and (rebuild or is_incomplete))
        return replace(change, retries_shims=True, rebuild=must_rebuild)

    return apply_change(context, make_plan)


def declared(typed: Sequence[str]) -> tuple[Declaration, ...]:
    lines = sorted(map(str.strip, typed), key=_key)
    versions = "".join(line[len(INTERPRETER) :] for line in lines if _key(line) == INTERPRETER)
    for_python = tuple(line for line in lines if not line.startswith(NPM) and _key(line) != INTERPRETER)
    for_node = tuple(line.removeprefix(NPM) for line in lines if line.startswith(NPM))
    both = (
        Declaration("python", "", "", for_python, python=versions, is_essential=True),
        Declaration("node", "", "", for_node, is_essential=True),
    )
    return tuple(each for each in both if each.requirements or each.python)


def typed_requirements(declarations: Sequence[Declaration]) -> list[str]:
    prefixes = {"python": "", "node": NPM}
    return [prefixes[each.ecosystem] + line for each in declarations for line in each.requirements]


def as_typed(added: Sequence[Declaration]) -> list[str]:
    return [*typed_requirements(added), *(INTERPRETER + each.python for each in added if each.python)]


def _key(typed: str) -> str:
    """Validate a requirement and return its package's name, so that adding it again replaces it."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    if re.search(r"//(?!git@)[^/\s]+@", typed):
        raise OrkasError("bad_dependency", "A dependency's URL is stored, so it cannot hold a login.")
    if "file:" in typed:
        raise OrkasError("bad_dependency", "A build cannot read your folders. Give a name, or an https URL.")
    if typed.startswith(NPM) and (match := _NPM_PACKAGE.fullmatch(typed.removeprefix(NPM))):
        return NPM + match[1]
    try:
        return canonicalize_name(Requirement(typed).name)
    except InvalidRequirement as error:
        advice = "Give one for each --add, as in pypdf, 'pillow>=10' or npm:docx."
        raise OrkasError("bad_dependency", f"{typed!r} is not a dependency. {advice}") from error
