"""Apply any change to a package: plan, ask, lock, check again, build aside, activate, prune."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError, code_of, describe_error
from orkas_host.base.folders import Folders
from orkas_host.packages.hooks import add_missing_hook
from orkas_host.packages.links import SkillLinks
from orkas_host.packages.records import Record
from orkas_host.packages.registry import Package, Registry, read_package
from orkas_pkg import backup
from orkas_pkg.changes import prune
from orkas_pkg.changes.activate import activate
from orkas_pkg.changes.consent_policy import ConsentResult, obtain_consent
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.differences import Differences
from orkas_pkg.changes.locks import package_lock, shims_lock
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.commands.shims import remove_dead_links
from orkas_pkg.local_edits import TrackedFolder

_BUILD_ADVICE = "\nInstall it with --no-deps, and then try `orkas pkg deps` with --python or --add."


@dataclass(frozen=True)
class ChangeResult:
    package: Package
    before: Package | None
    differences: Differences | None = None
    """These are set if another version was proposed, whether or not the package has moved to it."""
    kept: tuple[Path, ...] = ()
    error: OrkasError | None = None
    """This says why some or all of the work is still to do."""
    is_refused: bool = False
    """This is true if nothing was done, because consent is missing."""

    @property
    def has_moved(self) -> bool:
        return bool(self.differences and self.package != self.before)


def apply_change(context: ChangeContext, make_plan: Callable[[], PackageChange]) -> ChangeResult:
    """Get consent, then lock and apply. If another command has changed the package meanwhile, plan again."""
    while True:
        change = make_plan()
        consent = obtain_consent(context, change)
        if consent.refusal and not consent.may_continue:
            assert change.before
            unchanged = ChangeResult(change.before, change.before, change.differences())
            return replace(unchanged, error=consent.refusal, is_refused=True)
        with package_lock(context.folders, change.name, context.progress.step):
            if Registry(context.folders).find(change.name) == change.before:
                return _apply_and_clean_up(context, change, consent)


def reapply(
    context: ChangeContext, name: str, *, rebuild: bool = False, rewrite: bool = False
) -> ChangeResult:
    """Apply a package's present record again, which also prunes what earlier commands have left."""

    def make_plan() -> PackageChange:
        package = Registry(context.folders).get(name)
        return PackageChange(name, package, package.record, rebuild=rebuild, rewrite=rewrite)

    return apply_change(context, make_plan)


def clean_up(folders: Folders, name: str) -> list[Path]:
    """Prune under the package's lock, ignoring failures. Return where the user's files were saved."""
    kept = []
    with suppress(OSError, OrkasError):
        SkillLinks(folders).refresh()
    with suppress(OSError, OrkasError):
        add_missing_hook(folders, read_package(folders.packages / name))
    with suppress(OSError, OrkasError):
        with shims_lock(folders):
            remove_dead_links(folders)
        if (folders.packages / name).exists():
            kept += prune.prune(folders, Registry(folders).get(name))
        else:
            kept += prune.prune_environments(folders, name)
        kept += prune.prune_abandoned(folders)
    return kept


def _apply_and_clean_up(
    context: ChangeContext, change: PackageChange, consent: ConsentResult
) -> ChangeResult:
    try:
        result = _apply(context.folders, change, consent)
    except BaseException:
        for kept in clean_up(context.folders, change.name):
            context.progress.step(backup.backup_message(kept))
        raise
    return replace(result, kept=(*result.kept, *clean_up(context.folders, change.name)))


def _apply(folders: Folders, change: PackageChange, consent: ConsentResult) -> ChangeResult:
    before = change.before
    if not consent.refusal:
        change = replace(
            change, record=replace(change.record, agreed=consent.agreed, search_path=consent.search_path)
        )
    if consent.backend:
        change = replace(change, record=_build_environment(folders, change, consent))
    differences = change.differences()
    kept = _back_up(folders, _replaced_folders(before, change.record), change.name) if before else []
    with shims_lock(folders):
        record = change.with_shims(folders) if consent.may_add_shims else change.record
        if before and record == before.record and not change.rewrite:
            return ChangeResult(before, before, error=_incomplete_error(before, consent))
        kept += _back_up(folders, [backup.tracked_state(before.state)], change.name) if before else []
        package = activate(folders, change.name, record, change.new_version)
    return ChangeResult(package, before, differences, tuple(kept), _incomplete_error(package, consent))


def _build_environment(folders: Folders, change: PackageChange, consent: ConsentResult) -> Record:
    from orkas_pkg.ecosystems.build import build  # Slow to import, and most changes build nothing.

    assert consent.backend
    try:
        release = build(folders, change.name, change.record, change.tree, consent.backend)
        for omission in release.environment.unmet if release.environment else ():
            if not change.tolerates_failure(omission.path):
                raise OrkasError("build_failed", f"For {omission.path}: {omission.reason}")
    except (OrkasError, OSError) as error:
        consequence = "it stays as it was" if change.before else "it was not installed"
        advice = "" if change.before or change.record.release.origin.is_registry else _BUILD_ADVICE
        problem = f"Cannot build the environment of {change.name}, so {consequence}."
        raise OrkasError(code_of(error), f"{problem} {describe_error(error)}{advice}") from error
    return replace(change.record, release=release)


def _replaced_folders(before: Package, record: Record) -> Iterator[TrackedFolder]:
    old, new = before.record.release, record.release
    if old.folder != new.folder:
        yield backup.tracked_version(before.tree.parent)
    if old.environment and old.environment != new.environment:
        yield backup.tracked_environment(Path(old.environment.path))


def _back_up(folders: Folders, tracked_folders: Iterable[TrackedFolder], name: str) -> list[Path]:
    return [kept for tracked in tracked_folders if (kept := backup.back_up_edits(folders, name, tracked))]


def _incomplete_error(package: Package, consent: ConsentResult) -> OrkasError | None:
    finish = f"orkas pkg deps {package.name}"
    if consent.refusal:
        parts = {"dependencies": package.record.needs_build, "servers": package.record.waiting_servers}
        pending = " and ".join(name for name, waits in parts.items() if waits) or "shims"
        return ConsentNeededError(f"Its {pending} are waiting for consent. To finish, run: {finish}")
    environment = package.record.release.environment
    if consent.backend and environment and environment.unmet:
        reasons = [f"Not installed, for {omission.path}: {omission.reason}" for omission in environment.unmet]
        return OrkasError("build_failed", "\n".join([*reasons, f"The rest works. To try again: {finish}"]))
    return None
