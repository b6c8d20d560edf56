"""Installing a package: list, inspect, write aside, find the skills, and only then record."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from orkas_host.base.atomic import staged
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.base.names import is_name
from orkas_host.base.stored import write_stored
from orkas_host.base.text import count
from orkas_host.packages.registry import (
    FILES,
    FORMAT,
    TREE,
    HostedSkill,
    Omission,
    Package,
    Record,
    Registry,
)
from orkas_pkg import plain_folder, scan
from orkas_pkg.hosting import Written, write_tree
from orkas_pkg.inspection import refuse_unsafe
from orkas_pkg.lifecycle import changing_packages, save
from orkas_pkg.progress import Progress
from orkas_pkg.snapshot import Snapshot
from orkas_pkg.source import Source, parse
from orkas_skills.names import normalise
from orkas_skills.skill import PRECEDENCE


@dataclass(frozen=True)
class Request:
    source: str
    name: str | None = None
    ref: str | None = None
    skills: Sequence[str] = ()


@dataclass(frozen=True)
class Installed:
    package: Package
    before: Package | None


def install(folders: Folders, request: Request, progress: Progress) -> Installed:
    source = parse(request.source)
    if request.name is not None and not _is_allowed(request.name):
        raise OrkasError(
            "bad_name",
            f"{request.name!r} cannot name a package. Use up to 64 letters, digits, '.', '_' and '-', "
            "and not the name of a tier.",
        )
    with staged(folders) as work:
        snapshot, written = _unpack(source, request.ref, work, progress)
        with changing_packages(folders):
            registry = Registry(folders)
            name, present = _claim_name(registry, source, snapshot.subfolder, request.name)
            candidates = scan.scan(work / TREE, written.fingerprints, name, snapshot.subfolder)
            record = _new_record(source, snapshot, written)
            package = Package(registry.root / name, _select(record, candidates, request.skills, name))
            if present:
                package = _widen(present, package.record, candidates)
            else:
                _move_in(work, package, written)
    return Installed(package, before=present)


def _unpack(source: Source, ref: str | None, work: Path, progress: Progress) -> tuple[Snapshot, Written]:
    with ExitStack() as stack:
        stack.callback(progress.clear)
        snapshot = _open(source, ref, work / "git", progress, stack)
        refuse_unsafe(snapshot.entries)
        if snapshot.subfolder and all(entry.path != snapshot.subfolder for entry in snapshot.entries):
            raise OrkasError("bad_source", f"The repo has no folder {snapshot.subfolder} at {snapshot.ref}.")
        progress.step(f"Writing {count(sum(entry.kind != 'folder' for entry in snapshot.entries), 'file')}")
        return snapshot, write_tree(snapshot.entries, work / TREE, progress)


def _open(source: Source, ref: str | None, scratch: Path, progress: Progress, stack: ExitStack) -> Snapshot:
    """dulwich and urllib3 are slow to import, so each is loaded only for the sources that need it."""
    path = Path(source.address)
    if source.kind != "local":
        from orkas_pkg.fetch import remote_snapshot

        progress.step(f"Fetching {source.shown}")
        return remote_snapshot(source, ref, scratch, progress, stack)
    if (path / ".git").exists() or all((path / name).exists() for name in ("HEAD", "objects", "refs")):
        from orkas_pkg.git_tree import local_snapshot

        progress.step(f"Reading the committed files of {source.shown}")
        return local_snapshot(path, ref, stack)
    if ref:
        raise OrkasError("bad_source", f"{path} is not the top of a git repo, so --ref does not apply.")
    progress.step(f"Reading {source.shown}")
    return plain_folder.snapshot_of(path)


def _is_allowed(name: str) -> bool:
    """A package's name qualifies its skills' ids, as a tier's does."""
    return is_name(name) and normalise(name) not in PRECEDENCE


def _claim_name(
    registry: Registry, source: Source, subfolder: str, wish: str | None
) -> tuple[str, Package | None]:
    """A name that is free, or that this very source already has."""
    taken = {normalise(name): name for name in registry.names()}
    names = [wish] if wish else [name for name in source.package_names(subfolder) if _is_allowed(name)]
    holders = {name: registry.get(taken[normalise(name)]) for name in names if normalise(name) in taken}
    for holder in holders.values():
        if source.is_same_as(holder.record.source) and holder.record.subfolder == subfolder:
            return holder.name, holder
    if free := [name for name in names if name not in holders]:
        return free[0], None
    owners = "".join(
        f"{holder.name} is installed from {holder.record.source}. " for holder in holders.values()
    )
    raise OrkasError("name_taken", f"{owners}Give this package another name with --name.")


def _new_record(source: Source, snapshot: Snapshot, written: Written) -> Record:
    content = (
        snapshot.commit or hashlib.sha256(ascii(sorted(written.fingerprints.items())).encode()).hexdigest()
    )
    return Record(
        source=source.shown,
        ref=snapshot.ref,
        subfolder=snapshot.subfolder,
        commit=snapshot.commit,
        version=content[:12],
        installed_at=time.time(),
        enabled=True,
        skills=(),
        left_out=(),
        not_fetched=(*snapshot.skipped, *written.not_fetched),
    )


def _select(record: Record, candidates: Sequence[scan.Candidate], wanted: Sequence[str], name: str) -> Record:
    if not candidates:
        where = f"{record.source} {record.subfolder}".strip()
        raise OrkasError("no_skills", f"There is no SKILL.md in {where}, so nothing was installed.")
    picked = [each for skill in wanted for each in scan.pick(candidates, skill, name)]
    chosen = picked or [each for each in candidates if not each.left_out_as]
    if not chosen:
        reasons = ", ".join(f"{each.place} ({each.left_out_as})" for each in candidates[:10])
        raise OrkasError("no_skills", f"Every skill was left out: {reasons}. Take one with --skill.")
    if all(each.problem for each in chosen):
        reasons = "; ".join(f"{Path(each.place, each.file.name)}: {each.problem}" for each in chosen[:10])
        raise OrkasError("no_skills", f"No skill loads, so nothing was installed. {reasons}.")
    return _with_places(record, candidates, {each.place for each in chosen})


def _with_places(record: Record, candidates: Sequence[scan.Candidate], places: set[str]) -> Record:
    others = [each for each in candidates if each.place not in places]
    return replace(
        record,
        skills=tuple(HostedSkill(each.place, each.name) for each in candidates if each.place in places),
        left_out=tuple(Omission(each.place, each.left_out_as or "not picked") for each in others),
    )


def _widen(present: Package, record: Record, candidates: Sequence[scan.Candidate]) -> Package:
    """Installing the same version again adds the skills that are picked now."""
    if present.record.version != record.version:
        raise OrkasError(
            "already_installed",
            f"{present.name} is installed at version {present.record.version}, and the source is at "
            f"{record.version}. To replace it, first run: orkas pkg remove {present.name}",
        )
    places = {skill.place for skill in (*present.record.skills, *record.skills)}
    package = replace(present, record=_with_places(present.record, candidates, places))
    save(package)
    return package


def _move_in(work: Path, package: Package, written: Written) -> None:
    """The tree and its record appear together, in one rename."""
    draft = replace(package, folder=work / "package")
    write_stored(draft.tree.with_name(FILES), FORMAT, {"files": written.fingerprints})
    (work / TREE).rename(draft.tree)
    save(draft)
    private(package.folder.parent)
    draft.folder.rename(package.folder)
