"""`pkg deps`: installing what a package declares, and what the user adds to that."""

import re
from collections.abc import Sequence
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.packages.records import Declaration
from orkas_host.packages.registry import Registry
from orkas_pkg.changes import plan
from orkas_pkg.changes.apply import ChangeContext, ChangeResult, carry_out
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.health import environment_fault

NPM = "npm:"
PYTHON = "python"
"""A wish for this chooses the interpreter."""

_NPM_PACKAGE = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(@[\w.^~<>=*| -]+)?")


def install_dependencies(
    job: ChangeContext, name: str, add: Sequence[str], drop: Sequence[str], *, rebuild: bool
) -> ChangeResult:
    def draft() -> PackageChange:
        package = Registry(job.folders).get(name)
        added = {_key(each): each for each in (*as_typed(package.record.added), *add)}
        for each in drop:
            if added.pop(_key(each), None) is None:
                others = ", ".join(added.values()) or "none"
                raise OrkasError(
                    "bad_dependency", f"You have not added {each} to {name}. You added: {others}."
                )
        change = plan.in_place(package, replace(package.record, added=declared(list(added.values()))))
        is_wanting = package.record.dependencies == "partial" or environment_fault(job.folders, package)
        return replace(
            change, retries_shims=True, rebuild=bool(change.record.declarations and (rebuild or is_wanting))
        )

    return carry_out(job, draft)


def declared(typed: Sequence[str]) -> tuple[Declaration, ...]:
    lines = sorted(map(str.strip, typed), key=_key)
    versions = "".join(line[len(PYTHON) :] for line in lines if _key(line) == PYTHON)
    for_python = tuple(line for line in lines if not line.startswith(NPM) and _key(line) != PYTHON)
    for_node = tuple(line.removeprefix(NPM) for line in lines if line.startswith(NPM))
    both = (
        Declaration("python", "", "", for_python, python=versions, is_essential=True),
        Declaration("node", "", "", for_node, is_essential=True),
    )
    return tuple(each for each in both if each.requirements or each.python)


def as_typed(added: Sequence[Declaration]) -> list[str]:
    lines = [NPM * (each.ecosystem == "node") + line for each in added for line in each.requirements]
    return [*lines, *(PYTHON + each.python for each in added if each.python)]


def _key(typed: str) -> str:
    """Adding a package again replaces the earlier wish."""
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
        raise OrkasError(
            "bad_dependency",
            f"{typed!r} is not a dependency. Give one for each --add, as in pypdf, 'pillow>=10' or npm:docx.",
        ) from error
