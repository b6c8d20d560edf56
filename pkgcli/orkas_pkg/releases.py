"""Fetching a version into staging, and working out what it offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orkas_host.base.atomic import staged
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.base.progress import ProgressDisplay
from orkas_host.base.text import count
from orkas_host.packages.records import Contents, HostedSkill, Omission, Origin, Release, Selection
from orkas_host.packages.registry import TREE
from orkas_pkg import plugins, scan
from orkas_pkg.backup import of_version
from orkas_pkg.ecosystems.discovery import layout_of, surveyed
from orkas_pkg.sources.opening import opened
from orkas_pkg.sources.source import Source
from orkas_pkg.write_tree import write_tree

Chooser = Callable[[Sequence[scan.SkillCandidate], str], Selection]
"""Takes the skills that a version has, and the package's name."""


@dataclass(frozen=True)
class InstallSpec:
    source: Source
    choose: Chooser
    ref: str | None = None
    subfolder: str = ""
    commit: str | None = None
    """To fetch in place of the ref, which updates still follow."""
    plugin: str | None = None
    entry: str | None = None
    carries: Mapping[str, Any] = field(default_factory=dict)
    """The hooks and servers in the plugin's entry."""

    @property
    def origin(self) -> Origin:
        return Origin(self.source.shown, self.subfolder, self.ref, self.plugin, self.entry)


@dataclass(frozen=True)
class FetchedRelease:
    folder: Path
    files: Sequence[str]
    release: Release
    """With nothing chosen or found yet."""
    wish: InstallSpec

    def offering(self, name: str, also: Selection | None = None) -> Release:
        tree, origin = self.folder / TREE, self.release.origin
        candidates = scan.scan(tree, self.files, name, origin.subfolder)
        selection = self.wish.choose(candidates, name)
        if also:
            places = tuple(sorted({*selection.places, *also.places}))
            selection = Selection(selection.takes_all or also.takes_all, places)
        contents = _skills(candidates, selection)
        layout = layout_of(tree, self.files, origin.subfolder, contents)
        contents = surveyed(layout, contents)
        if origin.plugin or layout.at_root(plugins.MANIFEST):
            contents = replace(contents, inactive=plugins.inactive_in(layout, self.wish.carries))
        _refuse_empty(origin, candidates, contents)
        return replace(self.release, selection=selection, contents=contents)


@contextmanager
def fetched(folders: Folders, wish: InstallSpec, progress: ProgressDisplay) -> Iterator[FetchedRelease]:
    with staged(folders) as work:
        folder = private(work / "version")
        with opened(wish.source, wish.commit or wish.ref, work / "git", progress) as snapshot:
            subfolder = wish.subfolder or snapshot.subfolder
            if subfolder and not any(e.path == subfolder and e.kind == "folder" for e in snapshot.entries):
                at = snapshot.ref or "its default branch"
                raise OrkasError("bad_source", f"The repo has no folder {subfolder} at {at}.")
            progress.step(
                f"Writing {count(sum(entry.kind != 'folder' for entry in snapshot.entries), 'file')}"
            )
            version = snapshot.version
            written = write_tree(snapshot.entries, folder / TREE, progress)
        of_version(folder).record(written.fingerprints)
        origin = replace(wish.origin, subfolder=subfolder, ref=wish.ref if wish.commit else snapshot.ref)
        not_fetched = (*snapshot.skipped, *written.not_fetched)
        release = Release(origin, snapshot.commit, version, "", not_fetched, Selection(), Contents((), ()))
        yield FetchedRelease(folder, list(written.fingerprints), release, wish)


def picking(wanted: Sequence[str], *, takes_all: bool = False) -> Chooser:
    """Skills as `--skill` names them."""

    def choose(candidates: Sequence[scan.SkillCandidate], name: str) -> Selection:
        places = {each.place for skill in wanted for each in scan.pick(candidates, skill, name)}
        return Selection(takes_all, tuple(sorted(places)))

    return choose


def following(old: Release) -> Chooser:
    """The same choice in another version, where a skill may have moved, or be gone for now."""
    names = {skill.place: skill.name for skill in old.contents.skills}

    def choose(candidates: Sequence[scan.SkillCandidate], _name: str) -> Selection:
        present = {each.place for each in candidates}
        by_name = {
            each.name: each.place for each in reversed(candidates) if each.name and not each.left_out_as
        }
        places = (p if p in present else by_name.get(names.get(p) or "", p) for p in old.selection.places)
        return replace(old.selection, places=tuple(sorted(set(places))))

    return choose


def _skills(candidates: Sequence[scan.SkillCandidate], selection: Selection) -> Contents:
    places = {
        *selection.places,
        *(each.place for each in candidates if selection.takes_all and not each.left_out_as),
    }
    others = [each for each in candidates if each.place not in places]
    return Contents(
        skills=tuple(HostedSkill(each.place, each.name) for each in candidates if each.place in places),
        left_out=tuple(Omission(each.place, each.left_out_as or "not picked") for each in others),
    )


def _refuse_empty(origin: Origin, candidates: Sequence[scan.SkillCandidate], contents: Contents) -> None:
    if contents.programs or any(each.is_essential for each in contents.declarations):
        return
    if any(skill.name for skill in contents.skills):
        return
    chosen = {skill.place for skill in contents.skills}
    if broken := [each for each in candidates if each.place in chosen][:10]:
        reasons = "; ".join(f"{Path(each.place, each.file.name)}: {each.problem}" for each in broken)
        raise OrkasError("no_skills", f"No skill loads, so nothing was installed. {reasons}.")
    if candidates:
        reasons = ", ".join(f"{each.path} ({each.reason})" for each in contents.left_out[:10])
        raise OrkasError("no_skills", f"Every skill was left out: {reasons}. Take one with --skill.")
    where = f"{origin.source} {origin.subfolder}".strip()
    notes = [f" {each.path}: {each.reason}." for each in contents.unusable[:10]]
    if carried := ", ".join(f"{each.path} ({each.reason})" for each in contents.inactive):
        notes.append(f" It has only what orkas does not activate: {carried}.")
    message = f"There is no SKILL.md and no command in {where}, so nothing was installed."
    raise OrkasError("no_skills", message + "".join(notes))
