"""Bring one package to what a lock file says."""

from collections.abc import Callable
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.packages.disabled import set_disabled_in
from orkas_host.packages.records import Origin, Selection
from orkas_host.packages.registry import Package, Registry
from orkas_pkg.changes import plan
from orkas_pkg.changes.apply import ChangeResult, apply_change
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.commands.shims import Shims
from orkas_pkg.dependencies import declared
from orkas_pkg.install import refuse_bad_name
from orkas_pkg.lockfile import Pin
from orkas_pkg.markets.store import Markets
from orkas_pkg.releases import FetchedRelease, InstallSpec, fetch_release, named_skills
from orkas_pkg.sources.parse import parse
from orkas_pkg.updates import plan_update


def sync(context: ChangeContext, pin: Pin) -> ChangeResult:
    refuse_bad_name(pin.name)
    registry = Registry(context.folders)
    takes_all = not pin.skills if pin.all_skills is None else pin.all_skills
    selection = Selection(takes_all, tuple(sorted(pin.skills)))
    present = registry.find(pin.name)
    if present and _matches(present, pin, selection):
        return _apply_with_pin(context, pin, lambda: _plan_in_place(registry.get(present.name)))
    choose = named_skills(pin.skills, takes_all=takes_all)
    carries = Markets(context).declared_parts(pin.plugin) if pin.plugin else {}
    source = parse(pin.source)
    if source.skill or source.browser_path:
        raise OrkasError(
            "bad_lock",
            f"The source of {pin.name} must be a repo's own address. Use its other fields for the rest.",
        )
    ref, subfolder, pinned = (
        source.chosen_ref(pin.ref),
        pin.subfolder or source.subfolder,
        pin.commit or pin.version,
    )
    spec = InstallSpec(source, choose, ref, subfolder, pinned, pin.plugin, pin.entry, carries)
    with fetch_release(context.folders, spec, context.progress) as found:
        if pin.digest and found.release.version != pin.digest:
            message = f"The files in {pin.source} are not those that were locked. Install it, and lock again."
            raise OrkasError("bad_source", message)
        return _apply_with_pin(context, pin, lambda: _plan_move(registry, pin.name, found))


def _matches(package: Package, pin: Pin, selection: Selection) -> bool:
    release = package.record.release
    version = pin.commit or pin.digest or pin.version
    origin = Origin(pin.source, pin.subfolder, pin.ref, pin.plugin, pin.entry)
    return (release.origin, release.version, release.selection) == (origin, version, selection)


def _plan_in_place(package: Package) -> PackageChange:
    is_partial = package.record.dependencies == "partial"
    return replace(plan.in_place(package, package.record), can_defer_build=True, rebuild=is_partial)


def _plan_move(registry: Registry, name: str, found: FetchedRelease) -> PackageChange:
    if present := registry.find(name):
        return plan_update(present, found)
    return plan.with_release(name, None, found.release_for(name), found.folder)


def _apply_with_pin(context: ChangeContext, pin: Pin, make_plan: Callable[[], PackageChange]) -> ChangeResult:
    def with_choices() -> PackageChange:
        change = make_plan()
        record = plan.with_added(replace(change.record, enabled=pin.enabled), declared(pin.added))
        shims = Shims(context.folders, change.name)
        # A name that is taken on this machine is reported as a clash, like any other.
        free = {command: alias for command, alias in pin.aliases.items() if shims.can_name(record, alias)}
        return replace(change, record=record, aliases=free)

    result = apply_change(context, with_choices)
    if not result.is_refused:
        set_disabled_in(context.folders, result.package.name, pin.disabled_skills)
    return result
