"""Fetch a version into staging, and work out what it offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orkas_host.base.atomic import staging_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.progress import ProgressDisplay
from orkas_host.base.text import pluralize
from orkas_host.packages.records import Contents, HostedSkill, Omission, Origin, Release, Selection
from orkas_host.packages.registry import TREE
from orkas_pkg import plugins, scan
from orkas_pkg.backup import tracked_version
from orkas_pkg.ecosystems.discovery import discover, layout_of
from orkas_pkg.sources.opening import open_snapshot
from orkas_pkg.sources.source import Source
from orkas_pkg.write_tree import write_tree

Chooser = Callable[[Sequence[scan.SkillCandidate], str], Selection]
"""A chooser takes a version's skills and the package's name, and selects which to install."""


@dataclass(frozen=True)
class InstallSpec:
    source: Source
    choose: Chooser
    ref: str | None = None
    subfolder: str = ""
    commit: str | None = None
    """This is fetched in place of the ref, which updates still follow."""
    plugin: str | None = None
    entry: str | None = None
    carries: Mapping[str, Any] = field(default_factory=dict)
    """These are the hooks and servers in the plugin's entry."""

    @property
    def origin(self) -> Origin:
        return Origin(self.source.shown, self.subfolder, self.ref, self.plugin, self.entry)


@dataclass(frozen=True)
class FetchedRelease:
    folder: Path
    files: Sequence[str]
    release: Release
    """Its selection and contents are still empty."""
    spec: InstallSpec

    def release_for(self, name: str, also: Selection | None = None) -> Release:
        tree, origin = self.folder / TREE, self.release.origin
        candidates = scan.scan(tree, self.files, name, origin.subfolder)
        selection = self.spec.choose(candidates, name)
        if also:
            places = tuple(sorted({*selection.places, *also.places}))
            selection = Selection(selection.takes_all or also.takes_all, places)
        contents = _skills(candidates, selection)
        layout = layout_of(tree, self.files, origin.subfolder, contents)
        contents = discover(layout, contents)
        if origin.plugin or layout.at_root(plugins.MANIFEST):
            contents = replace(contents, inactive=plugins.inactive_in(layout, self.spec.carries))
        _refuse_empty(origin, candidates, contents)
        return replace(self.release, selection=selection, contents=contents)


@contextmanager
def fetch_release(folders: Folders, spec: InstallSpec, progress: ProgressDisplay) -> Iterator[FetchedRelease]:
    with staging_folder(folders) as work:
        folder = ensure_private_folder(work / "version")
        with open_snapshot(spec.source, spec.commit or spec.ref, work / "git", progress) as snapshot:
            subfolder = spec.subfolder or snapshot.subfolder
            if subfolder and not any(e.path == subfolder and e.kind == "folder" for e in snapshot.entries):
                at = snapshot.ref or "its default branch"
                raise OrkasError("bad_source", f"The repo has no folder {subfolder} at {at}.")
            files = sum(entry.kind != "folder" for entry in snapshot.entries)
            progress.step(f"Writing {pluralize(files, 'file')}")
            version = snapshot.version
            written = write_tree(snapshot.entries, folder / TREE, progress)
        tracked_version(folder).record(written.fingerprints)
        origin = replace(spec.origin, subfolder=subfolder, ref=spec.ref if spec.commit else snapshot.ref)
        not_fetched = (*snapshot.skipped, *written.not_fetched)
        release = Release(origin, snapshot.commit, version, "", not_fetched, Selection(), Contents((), ()))
        yield FetchedRelease(folder, list(written.fingerprints), release, spec)


def named_skills(wanted: Sequence[str], *, takes_all: bool = False) -> Chooser:
    """Choose skills as `--skill` names them."""

    def choose(candidates: Sequence[scan.SkillCandidate], name: str) -> Selection:
        places = {each.place for skill in wanted for each in scan.pick(candidates, skill, name)}
        return Selection(takes_all, tuple(sorted(places)))

    return choose


def same_skills_as(old: Release) -> Chooser:
    """Choose the same skills in another version, where one may have moved, or be gone for now."""
    names = {skill.place: skill.name for skill in old.contents.skills}

    def choose(candidates: Sequence[scan.SkillCandidate], _name: str) -> Selection:
        present = {candidate.place for candidate in candidates}
        usable = (each for each in reversed(candidates) if each.name and not each.left_out_as)
        by_name = {candidate.name: candidate.place for candidate in usable}
        places = (p if p in present else by_name.get(names.get(p) or "", p) for p in old.selection.places)
        return replace(old.selection, places=tuple(sorted(set(places))))

    return choose


def _skills(candidates: Sequence[scan.SkillCandidate], selection: Selection) -> Contents:
    usable = (candidate.place for candidate in candidates if not candidate.left_out_as)
    places = {*selection.places, *(usable if selection.takes_all else ())}
    others = [candidate for candidate in candidates if candidate.place not in places]
    return Contents(
        skills=tuple(HostedSkill(each.place, each.name) for each in candidates if each.place in places),
        left_out=tuple(Omission(other.place, other.left_out_as or "not picked") for other in others),
    )


def _refuse_empty(origin: Origin, candidates: Sequence[scan.SkillCandidate], contents: Contents) -> None:
    if contents.programs or any(declaration.is_essential for declaration in contents.declarations):
        return
    if any(skill.name for skill in contents.skills):
        return
    chosen = {skill.place for skill in contents.skills}
    if broken := [candidate for candidate in candidates if candidate.place in chosen][:10]:
        reasons = "; ".join(f"{Path(each.place, each.file.name)}: {each.problem}" for each in broken)
        raise OrkasError("no_skills", f"No skill loads, so nothing was installed. {reasons}.")
    if candidates:
        reasons = ", ".join(f"{omission.path} ({omission.reason})" for omission in contents.left_out[:10])
        raise OrkasError("no_skills", f"Every skill was left out: {reasons}. Take one with --skill.")
    where = f"{origin.source} {origin.subfolder}".strip()
    notes = [f" {omission.path}: {omission.reason}." for omission in contents.unusable[:10]]
    if carried := ", ".join(f"{omission.path} ({omission.reason})" for omission in contents.inactive):
        notes.append(f" It has only what orkas does not activate: {carried}.")
    message = f"There is no SKILL.md and no command in {where}, so nothing was installed."
    raise OrkasError("no_skills", message + "".join(notes))
