"""The one path of a change to a package: draft, ask, lock, look again, build aside, switch, prune."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError, code_of, describe
from orkas_host.base.folders import Folders
from orkas_host.base.progress import ProgressDisplay
from orkas_host.packages.hooks import add_missing_hooks
from orkas_host.packages.links import SkillLinks
from orkas_host.packages.records import Record
from orkas_host.packages.registry import Package, Registry
from orkas_pkg import backup
from orkas_pkg.changes import prune
from orkas_pkg.changes.activate import switch
from orkas_pkg.changes.consent_policy import ConsentResult, seek_leave
from orkas_pkg.changes.differences import Differences
from orkas_pkg.changes.locks import changing_package, changing_shims
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.commands.shims import remove_dead_links
from orkas_pkg.local_edits import Holding

_WITHOUT = "\nWith --no-deps it is installed unbuilt. `orkas pkg deps` can then try with --python or --add."


@dataclass(frozen=True)
class ChangeContext:
    """One command, with what the user has said about consent."""

    folders: Folders
    action: str
    yes: bool = False
    no_deps: bool = False
    progress: ProgressDisplay = field(default_factory=ProgressDisplay)


@dataclass(frozen=True)
class ChangeResult:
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


def carry_out(job: ChangeContext, draft: Callable[[], PackageChange]) -> ChangeResult:
    """Nobody is asked under a lock. If another command gets there first, the change is drafted again."""
    while True:
        change = draft()
        leave = seek_leave(job.folders, job.action, change, yes=job.yes, no_deps=job.no_deps)
        if leave.refusal and not leave.may_go_on:
            assert change.before
            return ChangeResult(
                change.before, change.before, change.differences(), shortfall=leave.refusal, is_refused=True
            )
        with changing_package(job.folders, change.name, job.progress.step):
            if Registry(job.folders).holder_of(change.name) == change.before:
                return _apply_and_tidy(job, change, leave)


def tidy(folders: Folders, name: str) -> list[Path]:
    """The package's lock is held. Returns where files of the user's went. A failure here fails nothing."""
    kept = []
    with suppress(OSError, OrkasError):
        SkillLinks(folders).follow()
    with suppress(OSError, OrkasError):
        add_missing_hooks(folders)
    with suppress(OSError, OrkasError):
        with changing_shims(folders):
            remove_dead_links(folders)
        if (folders.packages / name).exists():
            kept += prune.prune(folders, Registry(folders).get(name))
        else:
            kept += prune.prune_environments(folders, name)
        kept += prune.prune_abandoned(folders)
    return kept


def _apply_and_tidy(job: ChangeContext, change: PackageChange, leave: ConsentResult) -> ChangeResult:
    try:
        outcome = _apply(job.folders, change, leave)
    except BaseException:
        for kept in tidy(job.folders, change.name):
            job.progress.step(backup.note_on(kept))
        raise
    return replace(outcome, kept=(*outcome.kept, *tidy(job.folders, change.name)))


def _apply(folders: Folders, change: PackageChange, leave: ConsentResult) -> ChangeResult:
    before = change.before
    if leave.backend:
        change = replace(change, record=_built(folders, change, leave))
    found = change.differences()
    kept = _keep(folders, _left_behind(before, change.record), change.name) if before else []
    with changing_shims(folders):
        record = change.with_shims(folders) if leave.may_add_shims else change.record
        if before and record == before.record and not change.rewrite:
            return ChangeResult(before, before, shortfall=_shortfall(before, leave))
        kept += _keep(folders, [backup.of_state(before.state)], change.name) if before else []
        package = switch(folders, change.name, record, change.new_version)
    return ChangeResult(package, before, found, tuple(kept), _shortfall(package, leave))


def _built(folders: Folders, change: PackageChange, leave: ConsentResult) -> Record:
    from orkas_pkg.ecosystems.build import build  # Slow to import, and most changes build nothing.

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
        yield backup.of_version(before.tree.parent)
    if old.environment and old.environment != new.environment:
        yield backup.of_environment(Path(old.environment.path))


def _keep(folders: Folders, holdings: Iterable[Holding], name: str) -> list[Path]:
    return [kept for holding in holdings if (kept := backup.keep_changes(folders, name, holding))]


def _shortfall(package: Package, leave: ConsentResult) -> OrkasError | None:
    finish = f"orkas pkg deps {package.name}"
    if leave.refusal:
        waiting = "dependencies" if package.record.needs_build else "shims"
        return ConsentNeededError(f"Its {waiting} are waiting for consent. To finish, run: {finish}")
    environment = package.record.release.environment
    if leave.backend and environment and environment.unmet:
        reasons = [f"Not installed, for {each.path}: {each.reason}" for each in environment.unmet]
        return OrkasError("build_failed", "\n".join([*reasons, f"The rest works. To try again: {finish}"]))
    return None
