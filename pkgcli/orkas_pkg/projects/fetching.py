"""Fetch a project's packages at their pinned versions, so that the user can be shown what they hold."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.base.project_root import LOCK, MANIFEST
from orkas_host.dependencies import dependency
from orkas_host.packages.records import Contents, Declaration, Record, Selection
from orkas_host.packages.registry import TREE
from orkas_host.projects.git_files import local_only_paths
from orkas_host.projects.loading import stored_package
from orkas_host.projects.lock import PackagePin
from orkas_host.projects.manifest import PackageEntry
from orkas_host.projects.project import Project, ProjectPart
from orkas_pkg import scan
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.plan import with_release
from orkas_pkg.dependencies import declared
from orkas_pkg.releases import InstallSpec, fetch_release, spec_from
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.source import Source, bad_source


@dataclass(frozen=True)
class FetchedPackage:
    record: Record
    tree: Path
    pin: PackagePin
    """This has the dependencies' versions only as far as the lock file had them."""
    is_pinned: bool
    """This is true if the lock file was written for these very files."""
    is_stored: bool = False
    missing_skills: tuple[str, ...] = ()

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """Return what the install builds. Where there are only skills, each gets its own at its first use."""
        contents, declared = self.record.release.contents, self.record.declarations
        can_wait = all(_is_from_an_index(each) and not each.is_essential for each in declared)
        return () if can_wait and not (contents.programs or contents.servers) else declared


def fetch_package(
    context: ChangeContext, project: Project, part: ProjectPart, stack: ExitStack
) -> FetchedPackage:
    entry, pin = project.manifest.packages[part.name], project.lock.packages.get(part.name)
    if pin and not entry.is_local and (package := stored_package(context.folders, project, part)):
        return FetchedPackage(package.record, package.tree, pin, is_pinned=True, is_stored=True)
    is_pinned = bool(pin and pin.matches(entry) and not entry.is_local)
    pin = pin if pin and pin.has_source_of(entry) else PackagePin.asked_by(entry)
    missing: list[str] = []
    spec, market_commit = _spec_for(context, project.root, entry, pin, missing)
    if spec.source.address.startswith("/") and spec.source.kind == "local":
        top = os.path.realpath(spec.source.address)
        spec = replace(spec, without=frozenset(os.path.relpath(each, top) for each in local_only_paths(top)))
    found = stack.enter_context(fetch_release(context.folders, spec, context.progress))
    release = found.release_for(part.name)
    if entry.skills_only:
        release = replace(release, contents=_skills_of(release.contents))
    if pin.digest and pin.digest != release.version:
        advice = f"To take them as they are now: orkas project update {part.name}"
        raise bad_source(f"The files in {entry.source} are not those that {LOCK} pins. {advice}")
    is_in_project = spec.source.address.startswith("/")
    if is_in_project:
        release = replace(release, origin=replace(release.origin, source=entry.source))
    is_archive = spec.source.kind == "archive" and not is_in_project
    pin = replace(
        PackagePin.asked_by(entry),
        commit=None if is_in_project else release.commit,
        market_commit=None if entry.is_local else market_commit,
        digest=release.version if is_archive else None,
        version=pin.version,
        dependencies=pin.dependencies,
        skill_dependencies=pin.skill_dependencies,
    )
    record = replace(
        with_release(part.name, None, release, found.folder).record, added=declared(entry.dependencies)
    )
    is_pinned = is_pinned and pin == project.lock.packages[part.name]
    return FetchedPackage(record, found.folder / TREE, pin, is_pinned, missing_skills=tuple(missing))


def _is_from_an_index(declaration: Declaration) -> bool:
    return bool(lines := declaration.as_typed()) and all(map(dependency.parse, lines))


def _skills_of(contents: Contents) -> Contents:
    own = (each for each in contents.declarations if each.scope and each.as_typed() and not each.is_essential)
    return Contents(contents.skills, contents.left_out, declarations=tuple(own))


def source_of(root: Path, entry: PackageEntry) -> Source:
    """Parse a source. `owner/repo` means GitHub's, whichever folders the project has."""
    if entry.is_local:
        return parse(str(root / entry.source))
    source = parse(f"github:{entry.source}" if re.match(r"[\w-]+/", entry.source) else entry.source)
    if has_login(source):
        raise bad_source(
            f"The source has a login or a token, and {MANIFEST} holds no secret. Use git's credentials."
        )
    return source


def has_login(source: Source) -> bool:
    return "://" in source.address and source.address != source.shown


def _spec_for(
    context: ChangeContext, root: Path, entry: PackageEntry, pin: PackagePin, missing: list[str]
) -> tuple[InstallSpec, str | None]:
    """Return what to fetch, and the commit of the marketplace that says so."""
    source, market_commit = source_of(root, entry), None
    _refuse_outside(root, entry, source)
    if entry.plugin:
        from orkas_pkg.markets.store import Markets, plugin_in

        market = Markets(context).fetch(source, pin.market_commit or source.chosen_ref(entry.ref))
        spec, market_commit = market.spec_for(plugin_in(market, entry.plugin)), market.commit
        _refuse_outside(root, entry, spec.source)
    else:
        spec = spec_from(
            replace(source, subfolder=entry.subfolder or source.subfolder), entry.ref, entry.skills
        )
    if entry.skills:
        spec = replace(spec, choose=lambda found, name: _selection(found, name, entry.skills, missing))
    return replace(spec, commit=pin.commit or pin.version), market_commit


def _refuse_outside(root: Path, entry: PackageEntry, source: Source) -> None:
    """Otherwise a stranger's project could have the user's own folders copied to where agents read them."""
    if source.address.startswith("/") and not (entry.is_local and is_within(source.address, str(root))):
        raise bad_source(
            f"{source.shown} is a folder of this machine. One in the project is written as ./FOLDER."
        )


def _selection(
    candidates: Sequence[scan.SkillCandidate], package: str, wanted: Sequence[str], missing: list[str]
) -> Selection:
    """A skill that its author has since removed is added to `missing`, and costs the others nothing."""
    places: set[str] = set()
    for name in wanted:
        try:
            places |= {each.place for each in scan.pick(candidates, name, package)}
        except OrkasError:
            if len(missing) + 1 == len(wanted):
                raise
            missing.append(name)
    return Selection(False, tuple(sorted(places)))
