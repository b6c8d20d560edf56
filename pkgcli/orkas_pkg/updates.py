"""Check for a newer version, update to it, and roll back."""

from dataclasses import dataclass, replace
from functools import partial

from orkas_host.base.errors import OrkasError
from orkas_host.packages.records import Release
from orkas_host.packages.registry import Package, Registry
from orkas_pkg.changes import plan
from orkas_pkg.changes.apply import ChangeResult, apply_change, reapply
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.health import environment_fault, tree_fault
from orkas_pkg.markets.store import Markets
from orkas_pkg.releases import FetchedRelease, InstallSpec, fetch_release, same_skills_as
from orkas_pkg.sources.opening import latest_version
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.snapshot import FAILED_SUBMODULE

DEFAULT_BRANCH = "HEAD"


@dataclass(frozen=True)
class UpdateCheck:
    spec: InstallSpec
    latest: str
    is_pinned: bool
    is_current: bool


class Updates:
    def __init__(self, context: ChangeContext) -> None:
        self._context = context
        self._registry = Registry(context.folders)
        self._markets = Markets(context)

    def check(self, package: Package, ref: str | None = None) -> UpdateCheck:
        """Look up the latest version, of `ref` if it is given, and else of what the package follows."""
        release = package.record.release
        if release.origin.plugin and ref:
            message = f"Its marketplace decides the version of {package.name}, not --ref."
            raise OrkasError("bad_source", message)
        listed = self._markets.latest_spec(release.origin.plugin) if release.origin.plugin else None
        spec = listed or spec_of(release)
        if ref:
            spec = replace(
                spec,
                ref=None if ref == DEFAULT_BRANCH or (ref == "latest" and spec.source.is_registry) else ref,
            )
        latest = _pinned_commit(spec, release) or self._latest(package, spec)
        is_same = spec.origin == release.origin
        is_pinned = not listed and bool(_pinned_commit(spec, release))
        return UpdateCheck(spec, latest, is_pinned, is_current=is_same and latest == release.version)

    def _latest(self, package: Package, spec: InstallSpec) -> str:
        if not spec.source.is_registry:
            return latest_version(spec.source, spec.ref)
        from orkas_pkg.ecosystems.latest import latest_in_registry  # Slow to import.

        return latest_in_registry(self._context.folders, package, spec.origin)

    def update(self, name: str, ref: str | None, *, force: bool, dry_run: bool) -> ChangeResult:
        package = self._registry.get(name)
        origin = package.record.release.origin
        if ref and ref != DEFAULT_BRANCH and not (origin.plugin or origin.is_registry):
            # It may be a commit, which a check could not find without fetching.
            spec = replace(spec_of(package.record.release), ref=ref)
        else:
            check = self.check(package, ref)
            if check.is_current and not force:
                no_build = replace(self._context, no_deps=True)
                return ChangeResult(package, package) if dry_run else reapply(no_build, name)
            spec = replace(check.spec, commit=check.latest) if origin.is_registry else check.spec
        with fetch_release(self._context.folders, spec, self._context.progress) as found:
            if dry_run:
                return ChangeResult(package, package, plan_update(package, found, force=force).differences())
            return self.move_to(package, found, force=force)

    def move_to(self, package: Package, found: FetchedRelease, *, force: bool) -> ChangeResult:
        reread = partial(self._reread, package, found)
        return apply_change(self._context, lambda: plan_update(reread(), found, force=force))

    def _reread(self, package: Package, found: FetchedRelease) -> Package:
        """Read the package again, and fail if another command has moved it to a third version."""
        now = self._registry.get(package.name)
        allowed = [(each.origin, each.version) for each in (package.record.release, found.release)]
        old, new = package.record.release, now.record.release
        if (new.origin, new.version) not in allowed or new.selection != old.selection:
            message = f"Another command has changed {now.name} meanwhile. Run this one again."
            raise OrkasError("overtaken", message)
        return now

    def roll_back(self, name: str) -> ChangeResult:
        def make_plan() -> PackageChange:
            package = self._registry.get(name)
            if (previous := package.record.previous) is None:
                advice = f"Choose one with `orkas pkg update {name} --ref REF`."
                raise OrkasError("no_previous", f"{name} has no earlier version. {advice}")
            record = replace(package.record, release=previous, previous=package.record.release)
            record = replace(record, is_rolled_back=not record.is_rolled_back)
            record, present = plan.with_added(record, record.added), package.record.release.environment
            if present and not present.holds_own_code and present.declarations == record.declarations:
                record = replace(record, release=replace(previous, environment=present))
            if fault := tree_fault(earlier := replace(package, record=record)):
                raise OrkasError("no_previous", f"The earlier version of {name} is broken: {fault}.")
            is_broken = environment_fault(self._context.folders, earlier)
            return PackageChange(name, package, record, rebuild=bool(is_broken))

        # Dependencies that the user never had are not what they are going back to.
        target = self._registry.get(name).record.previous
        no_deps = self._context.no_deps or not (target and target.was_usable)
        return apply_change(replace(self._context, no_deps=no_deps), make_plan)


def spec_of(release: Release) -> InstallSpec:
    origin = release.origin
    spec = InstallSpec(parse(origin.source), same_skills_as(release), origin.ref, origin.subfolder)
    return replace(spec, plugin=origin.plugin, entry=origin.entry)


def plan_update(package: Package, found: FetchedRelease, *, force: bool = False) -> PackageChange:
    old, new = package.record.release, found.release_for(package.name)
    was, now = ((each.version, each.origin.source, each.origin.subfolder) for each in (old, new))
    is_installed = was == now
    _refuse_missing_submodules(old, new)
    if force or not is_installed:
        change = plan.with_release(package.name, package, new, found.folder)
        if is_installed:  # A fresh copy must not cost the version that a rollback would bring.
            release = replace(change.record.release, environment=None)
            record = replace(change.record, release=release, previous=package.record.previous)
            record = replace(record, is_rolled_back=package.record.is_rolled_back)
            change = replace(change, record=record)
        return change
    contents = (
        replace(old.contents, declarations=new.contents.declarations)
        if new.origin.is_registry
        else new.contents
    )
    release = replace(old, origin=new.origin, selection=new.selection, contents=contents)
    change = plan.in_place(package, replace(package.record, release=release))
    return replace(change, can_defer_build=package.record.needs_build)


def _refuse_missing_submodules(old: Release, new: Release) -> None:
    """A submodule that cannot be fetched just now must not take its installed skills away."""
    for omission in (each for each in new.not_fetched if each.reason.startswith(FAILED_SUBMODULE)):
        if any(f"{skill.place}/".startswith(f"{omission.path}/") for skill in old.contents.skills):
            raise OrkasError("fetch_failed", f"Nothing was changed. {omission.path} is a {omission.reason}.")


def _pinned_commit(spec: InstallSpec, release: Release) -> str | None:
    ref = (spec.ref or "").lower()
    if spec.source.is_registry:
        return release.version if ref and ref == release.version else None
    if len(ref) >= 4 and release.commit and release.commit.startswith(ref):
        return release.commit
    return ref if len(ref) == 40 and set(ref) <= set("0123456789abcdef") else None
