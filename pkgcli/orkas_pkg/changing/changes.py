"""The one path of a change to a package: draft, ask, lock, look again, build aside, switch, prune."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError, code_of, describe
from orkas_host.base.folders import Folders
from orkas_host.base.progress import Progress
from orkas_host.packages.hooks import add_missing_hooks
from orkas_host.packages.links import Links
from orkas_host.packages.records import Record
from orkas_host.packages.registry import Package, Registry
from orkas_pkg import keeping
from orkas_pkg.changing import pruning
from orkas_pkg.changing.differences import Differences
from orkas_pkg.changing.drafts import Change
from orkas_pkg.changing.leave import Leave, seek_leave
from orkas_pkg.changing.locking import changing_package, changing_shims
from orkas_pkg.changing.switching import switch
from orkas_pkg.commands.shims import remove_dead_links
from orkas_pkg.drift import Holding

_WITHOUT = "\nWith --no-deps it is installed unbuilt. `orkas pkg deps` can then try with --python or --add."


@dataclass(frozen=True)
class Job:
    """One command, with what the user has said about consent."""

    folders: Folders
    action: str
    yes: bool = False
    no_deps: bool = False
    progress: Progress = field(default_factory=Progress)


@dataclass(frozen=True)
class Outcome:
    package: Package
    before: Package | None
    differences: Differences | None = None
    """If another version was proposed, whether or not the package has moved to it."""
    kept: tuple[Path, ...] = ()
    shortfall: OrkasError | None = None
    """Why a part of the work, or all of it, is still to do."""
    is_refused: bool = False
    """Whether none of it was done, for want of consent."""

    @property
    def has_moved(self) -> bool:
        return bool(self.differences and self.package != self.before)


def carry_out(job: Job, draft: Callable[[], Change]) -> Outcome:
    """Nobody is asked under a lock. If another command gets there first, the change is drafted again."""
    while True:
        change = draft()
        leave = seek_leave(job.folders, job.action, change, yes=job.yes, no_deps=job.no_deps)
        if leave.refusal and not leave.may_go_on:
            assert change.before
            return Outcome(
                change.before, change.before, change.differences(), shortfall=leave.refusal, is_refused=True
            )
        with changing_package(job.folders, change.name, job.progress.step):
            if Registry(job.folders).holder_of(change.name) == change.before:
                return _apply_and_tidy(job, change, leave)


def tidy(folders: Folders, name: str) -> list[Path]:
    """The package's lock is held. Returns where files of the user's went. A failure here fails nothing."""
    kept = []
    with suppress(OSError, OrkasError):
        Links(folders).follow()
    with suppress(OSError, OrkasError):
        add_missing_hooks(folders)
    with suppress(OSError, OrkasError):
        with changing_shims(folders):
            remove_dead_links(folders)
        if (folders.packages / name).exists():
            kept += pruning.prune(folders, Registry(folders).get(name))
        else:
            kept += pruning.prune_environments(folders, name)
        kept += pruning.prune_abandoned(folders)
    return kept


def _apply_and_tidy(job: Job, change: Change, leave: Leave) -> Outcome:
    try:
        outcome = _apply(job.folders, change, leave)
    except BaseException:
        for kept in tidy(job.folders, change.name):
            job.progress.step(keeping.note_on(kept))
        raise
    return replace(outcome, kept=(*outcome.kept, *tidy(job.folders, change.name)))


def _apply(folders: Folders, change: Change, leave: Leave) -> Outcome:
    before = change.before
    if leave.backend:
        change = replace(change, record=_built(folders, change, leave))
    found = change.differences()
    kept = _keep(folders, _left_behind(before, change.record), change.name) if before else []
    with changing_shims(folders):
        record = change.with_shims(folders) if leave.may_add_shims else change.record
        if before and record == before.record and not change.rewrite:
            return Outcome(before, before, shortfall=_shortfall(before, leave))
        kept += _keep(folders, [keeping.of_state(before.state)], change.name) if before else []
        package = switch(folders, change.name, record, change.new_version)
    return Outcome(package, before, found, tuple(kept), _shortfall(package, leave))


def _built(folders: Folders, change: Change, leave: Leave) -> Record:
    from orkas_pkg.ecosystems.building import build  # Slow to import, and most changes build nothing.

    assert leave.backend
    try:
        environment = build(folders, change.name, change.record, change.tree, leave.backend)
        for omission in environment.unmet:
            if not change.tolerates(omission.path):
                raise OrkasError("build_failed", f"For {omission.path}: {omission.reason}")
    except (OrkasError, OSError) as error:
        left = "it stays as it was" if change.before else "it was not installed"
        advice = _WITHOUT if change.before is None else ""
        message = f"Cannot build the environment of {change.name}, so {left}. {describe(error)}{advice}"
        raise OrkasError(code_of(error), message) from error
    release = replace(change.record.release, environment=environment)
    return replace(change.record, release=release, agreed=leave.agreed)


def _left_behind(before: Package, record: Record) -> Iterator[Holding]:
    old, new = before.record.release, record.release
    if old.folder != new.folder:
        yield keeping.of_version(before.tree.parent)
    if old.environment and old.environment != new.environment:
        yield keeping.of_environment(Path(old.environment.path))


def _keep(folders: Folders, holdings: Iterable[Holding], name: str) -> list[Path]:
    return [kept for holding in holdings if (kept := keeping.keep_changes(folders, name, holding))]


def _shortfall(package: Package, leave: Leave) -> OrkasError | None:
    finish = f"orkas pkg deps {package.name}"
    if leave.refusal:
        waiting = "dependencies" if package.record.needs_build else "shims"
        return ConsentNeededError(f"Its {waiting} are waiting for consent. To finish, run: {finish}")
    environment = package.record.release.environment
    if leave.backend and environment and environment.unmet:
        reasons = [f"Not installed, for {each.path}: {each.reason}" for each in environment.unmet]
        return OrkasError("build_failed", "\n".join([*reasons, f"The rest works. To try again: {finish}"]))
    return None
