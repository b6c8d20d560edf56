"""Fetch a version into staging, and work out what it offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orkas_host.base.atomic import staging_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.progress import ProgressDisplay
from orkas_host.base.text import pluralize
from orkas_host.packages.records import Contents, HostedSkill, Omission, Origin, Release, Selection
from orkas_host.packages.registry import TREE
from orkas_pkg import scan
from orkas_pkg.backup import tracked_version
from orkas_pkg.ecosystems.discovery import discover, layout_of
from orkas_pkg.plugins import formats
from orkas_pkg.sources.opening import open_snapshot
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.source import Source
from orkas_pkg.write_tree import write_tree

if TYPE_CHECKING:
    from orkas_pkg.plugins.discovery import PackagePlugins

Chooser = Callable[[Sequence[scan.SkillCandidate], str], Selection]
"""A chooser takes a version's skills and the package's name, and selects which to install."""


@dataclass(frozen=True)
class InstallSpec:
    source: Source
    choose: Chooser
    ref: str | None = None
    subfolder: str = ""
    commit: str | None = None
    """This commit, or version in a registry, is fetched in place of the ref, which updates still follow."""
    plugin: str | None = None
    entry: str | None = None
    carries: Mapping[str, Any] = field(default_factory=dict)
    """These are the parts of the plugin that its entry declares."""
    without: frozenset[str] = frozenset()
    """These files and folders of the source are left out."""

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
        if origin.is_registry:
            return replace(self.release, selection=self.spec.choose([], name))
        plugins = self._plugins()
        candidates = scan.scan(tree, self.files, name, origin.subfolder)
        candidates = [*map(plugins.checked, candidates)] if plugins else candidates
        selection = self.spec.choose(candidates, name)
        if also:
            places = tuple(sorted({*selection.places, *also.places}))
            selection = Selection(selection.takes_all or also.takes_all, places)
        contents = _skills(candidates, selection)
        if plugins:
            contents = plugins.added_to(contents, name, is_whole=selection.takes_all or bool(origin.plugin))
        contents = discover(layout_of(tree, self.files, origin.subfolder, contents), contents)
        _refuse_empty(self.release, candidates, contents)
        return replace(self.release, selection=selection, contents=contents)

    def _plugins(self) -> "PackagePlugins | None":
        origin, manifests = self.release.origin, (*formats.MANIFESTS, *formats.MARKETPLACES)
        if not (origin.plugin or any(file.endswith(manifests) for file in self.files)):
            return None
        from orkas_pkg.plugins.discovery import PackagePlugins  # Slow to import.

        layout = layout_of(self.folder / TREE, self.files, origin.subfolder, self.release.contents)
        return PackagePlugins(layout, self.spec.carries if origin.plugin else None)


@contextmanager
def fetch_release(folders: Folders, spec: InstallSpec, progress: ProgressDisplay) -> Iterator[FetchedRelease]:
    with staging_folder(folders) as work:
        folder = ensure_private_folder(work / "version")
        if spec.source.is_registry:
            yield _from_registry(folder, spec)
            return
        with open_snapshot(spec.source, spec.commit or spec.ref, work, progress, spec.subfolder) as whole:
            snapshot = whole.without(spec.without) if spec.without else whole
            subfolder = spec.subfolder or snapshot.subfolder
            if subfolder and not any(e.path == subfolder and e.kind == "folder" for e in snapshot.entries):
                problem = f"The repo has no folder {subfolder} at {snapshot.ref or 'its default branch'}."
                if spec.source.kind == "archive":
                    problem = (
                        f"The archive has no folder {subfolder}, below any one that is around everything."
                    )
                raise OrkasError("bad_source", problem)
            files = sum(entry.kind != "folder" for entry in snapshot.entries)
            progress.step(f"Writing {pluralize(files, 'file')}")
            version = snapshot.version
            written = write_tree(snapshot.entries, folder / TREE, progress)
        tracked_version(folder).record(written.fingerprints)
        origin = replace(spec.origin, subfolder=subfolder, ref=spec.ref if spec.commit else snapshot.ref)
        not_fetched = (*snapshot.skipped, *written.not_fetched)
        release = Release(origin, snapshot.commit, version, "", not_fetched, Selection(), Contents((), ()))
        yield FetchedRelease(folder, list(written.fingerprints), release, spec)


def _from_registry(folder: Path, spec: InstallSpec) -> FetchedRelease:
    from orkas_pkg.ecosystems.registries import declaration_for  # Slow to import.

    (folder / TREE).mkdir()
    tracked_version(folder).record({})
    contents = Contents((), (), declarations=(declaration_for(spec.origin),))
    return FetchedRelease(
        folder, [], Release(spec.origin, None, spec.commit or "", "", (), Selection(), contents), spec
    )


def typed_spec(text: str, ref: str | None, skills: Sequence[str]) -> InstallSpec:
    """Return what the arguments of `pkg install` mean."""
    return spec_from(parse(text), ref, skills)


def spec_from(source: Source, ref: str | None, skills: Sequence[str]) -> InstallSpec:
    wanted = [*skills, *filter(None, [source.skill])]

    if wanted and source.is_registry:
        raise OrkasError("bad_source", f"{source.shown} is a command-line tool, so --skill does not apply.")

    def choose(candidates: Sequence[scan.SkillCandidate], name: str) -> Selection:
        try:
            return named_skills(wanted, takes_all=not wanted)(candidates, name)
        except OrkasError as error:
            hint = f" For a branch or a tag, write #{source.skill}." if source.skill else ""
            raise OrkasError(error.code, f"{error}{hint}") from error

    return InstallSpec(source, choose, source.chosen_ref(ref), source.subfolder)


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


def _refuse_empty(release: Release, candidates: Sequence[scan.SkillCandidate], contents: Contents) -> None:
    if contents.programs or any(declaration.is_essential for declaration in contents.declarations):
        return
    if any(skill.name for skill in contents.skills) or any(
        each.files or each.servers for each in contents.plugins
    ):
        return
    chosen = {skill.place for skill in contents.skills}
    if broken := [candidate for candidate in candidates if candidate.place in chosen][:10]:
        reasons = "; ".join(f"{Path(each.place, each.file.name)}: {each.problem}" for each in broken)
        raise OrkasError("no_skills", f"No skill loads, so nothing was installed. {reasons}.")
    notes = [f" {each.path}: {each.reason}." for each in (*contents.unusable, *release.not_fetched)[:10]]
    if candidates:
        reasons = ", ".join(f"{omission.path} ({omission.reason})" for omission in contents.left_out[:10])
        message = f"Every skill was left out: {reasons}. Take one with --skill."
        raise OrkasError("no_skills", message + "".join(notes))
    where = f"{release.origin.source} {release.origin.subfolder}".strip()
    notes += [f" {omission.path}: {omission.reason}." for omission in contents.left_out[:10]]
    if carried := ", ".join(f"{omission.path} ({omission.reason})" for omission in contents.inactive):
        notes.append(f" It has only what orkas does not activate: {carried}.")
    message = f"There is no SKILL.md and no command in {where}, so nothing was installed."
    raise OrkasError("no_skills", message + "".join(notes))
