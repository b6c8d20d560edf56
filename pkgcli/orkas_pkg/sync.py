"""Bringing one package to what a lock file says."""

from collections.abc import Callable
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.packages.disabled import set_disabled_in
from orkas_host.packages.records import Origin, Selection
from orkas_host.packages.registry import Package, Registry
from orkas_pkg.changes import plan
from orkas_pkg.changes.apply import ChangeContext, ChangeResult, carry_out
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.commands.shims import Shims
from orkas_pkg.dependencies import declared
from orkas_pkg.install import refuse_bad_name
from orkas_pkg.lockfile import Pin
from orkas_pkg.markets.store import Markets
from orkas_pkg.releases import FetchedRelease, InstallSpec, fetched, picking
from orkas_pkg.sources.source import parse
from orkas_pkg.updates import moving


def sync(job: ChangeContext, pin: Pin) -> ChangeResult:
    refuse_bad_name(pin.name)
    registry = Registry(job.folders)
    selection = Selection(
        not pin.skills if pin.all_skills is None else pin.all_skills, tuple(sorted(pin.skills))
    )
    present = registry.holder_of(pin.name)
    if present and _has(present, pin, selection):
        return _settle(job, pin, lambda: _unmoved(registry.get(present.name)))
    choose = picking(pin.skills, takes_all=selection.takes_all)
    carries = Markets(job).carried_by(pin.plugin) if pin.plugin else {}
    wish = InstallSpec(
        parse(pin.source), choose, pin.ref, pin.subfolder, pin.commit, pin.plugin, pin.entry, carries
    )
    with fetched(job.folders, wish, job.progress) as found:
        if pin.digest and found.release.version != pin.digest:
            message = f"The files in {pin.source} are not those that were locked. Install it, and lock again."
            raise OrkasError("bad_source", message)
        return _settle(job, pin, lambda: _moved(registry.holder_of(pin.name), pin.name, found))


def _has(package: Package, pin: Pin, selection: Selection) -> bool:
    release = package.record.release
    wanted = (
        Origin(pin.source, pin.subfolder, pin.ref, pin.plugin, pin.entry),
        pin.commit or pin.digest,
        selection,
    )
    return (release.origin, release.version, release.selection) == wanted


def _unmoved(package: Package) -> PackageChange:
    is_partial = package.record.dependencies == "partial"
    return replace(plan.in_place(package, package.record), can_wait=True, rebuild=is_partial)


def _moved(present: Package | None, name: str, found: FetchedRelease) -> PackageChange:
    return (
        moving(present, found)
        if present
        else plan.with_release(name, None, found.offering(name), found.folder)
    )


def _settle(job: ChangeContext, pin: Pin, draft: Callable[[], PackageChange]) -> ChangeResult:
    def with_choices() -> PackageChange:
        change = draft()
        record = plan.with_added(replace(change.record, enabled=pin.enabled), declared(pin.added))
        shims = Shims(job.folders, change.name)
        # A name that is taken on this machine is reported as a clash, like any other.
        free = {command: alias for command, alias in pin.aliases.items() if shims.can_name(record, alias)}
        return replace(change, record=record, aliases=free)

    outcome = carry_out(job, with_choices)
    if not outcome.is_refused:
        set_disabled_in(job.folders, outcome.package.name, pin.disabled_skills)
    return outcome
