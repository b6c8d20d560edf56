"""Checking for a newer version, moving to it, and going back."""

from dataclasses import dataclass, replace

from orkas_host.base.errors import OrkasError
from orkas_host.packages.records import Release
from orkas_host.packages.registry import Package, Registry
from orkas_pkg.changes import plan
from orkas_pkg.changes.apply import ChangeContext, ChangeResult, carry_out
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.health import environment_fault, tree_fault
from orkas_pkg.markets.store import Markets
from orkas_pkg.releases import FetchedRelease, InstallSpec, fetched, following
from orkas_pkg.sources.opening import latest_version
from orkas_pkg.sources.source import parse

DEFAULT_BRANCH = "HEAD"


@dataclass(frozen=True)
class UpdateCheck:
    wish: InstallSpec
    latest: str
    is_pinned: bool
    is_current: bool


class Updates:
    def __init__(self, job: ChangeContext) -> None:
        self._job = job
        self._registry = Registry(job.folders)
        self._markets = Markets(job)

    def check(self, package: Package, ref: str | None = None) -> UpdateCheck:
        """A ref that the user gives takes the place of the one that the package follows."""
        release = package.record.release
        if release.origin.plugin and ref:
            raise OrkasError(
                "bad_source", f"Its marketplace decides the version of {package.name}, not --ref."
            )
        listed = self._markets.latest_wish(release.origin.plugin) if release.origin.plugin else None
        wish = listed or own_wish(release)
        if ref:
            wish = replace(wish, ref=None if ref == DEFAULT_BRANCH else ref)
        latest = _pinned_commit(wish, release) or latest_version(wish.source, wish.ref)
        is_same = wish.origin == release.origin
        is_pinned = not listed and bool(_pinned_commit(wish, release))
        return UpdateCheck(wish, latest, is_pinned, is_current=is_same and latest == release.version)

    def update(self, name: str, ref: str | None, *, force: bool, dry_run: bool) -> ChangeResult:
        package = self._registry.get(name)
        if ref and ref != DEFAULT_BRANCH and not package.record.release.origin.plugin:
            # It may be a commit, which a check could not find without fetching.
            wish = replace(own_wish(package.record.release), ref=ref)
        else:
            check = self.check(package, ref)
            if check.is_current and not force:
                return ChangeResult(package, package) if dry_run else self._leave_as_it_is(name)
            wish = check.wish
        with fetched(self._job.folders, wish, self._job.progress) as found:
            if dry_run:
                return ChangeResult(package, package, moving(package, found, force=force).differences())
            return carry_out(self._job, lambda: moving(self.still(package, found), found, force=force))

    def still(self, package: Package, found: FetchedRelease) -> Package:
        """The package as it is now, unless another command has taken it somewhere other than `found`."""
        now = self._registry.get(package.name)
        allowed = [(each.origin, each.version) for each in (package.record.release, found.release)]
        old, new = package.record.release, now.record.release
        if (new.origin, new.version) not in allowed or new.selection != old.selection:
            raise OrkasError(
                "overtaken", f"Another command has changed {now.name} meanwhile. Run this one again."
            )
        return now

    def roll_back(self, name: str) -> ChangeResult:
        def draft() -> PackageChange:
            package = self._registry.get(name)
            if (previous := package.record.previous) is None:
                advice = f"Choose one with `orkas pkg update {name} --ref REF`."
                raise OrkasError("no_previous", f"{name} has no earlier version. {advice}")
            record = replace(package.record, release=previous, previous=package.record.release)
            record, present = plan.with_added(record, record.added), package.record.release.environment
            if present and not present.holds_own_code and present.declarations == record.declarations:
                record = replace(record, release=replace(previous, environment=present))
            if fault := tree_fault(earlier := replace(package, record=record)):
                raise OrkasError("no_previous", f"The earlier version of {name} is broken: {fault}.")
            is_broken = environment_fault(self._job.folders, earlier)
            return PackageChange(name, package, record, rebuild=bool(is_broken))

        # Dependencies that the user never had are not what they are going back to.
        target = self._registry.get(name).record.previous
        no_deps = self._job.no_deps or not (target and target.was_usable)
        return carry_out(replace(self._job, no_deps=no_deps), draft)

    def _leave_as_it_is(self, name: str) -> ChangeResult:
        """This still prunes what a killed update, or a script that was running, has left."""

        def draft() -> PackageChange:
            package = self._registry.get(name)
            return PackageChange(name, package, package.record)

        return carry_out(replace(self._job, no_deps=True), draft)


def own_wish(release: Release) -> InstallSpec:
    origin = release.origin
    wish = InstallSpec(parse(origin.source), following(release), origin.ref, origin.subfolder)
    return replace(wish, plugin=origin.plugin, entry=origin.entry)


def moving(package: Package, found: FetchedRelease, *, force: bool = False) -> PackageChange:
    old, new = package.record.release, found.offering(package.name)
    is_hosted = len({(each.version, each.origin.source, each.origin.subfolder) for each in (old, new)}) == 1
    if force or not is_hosted:
        change = plan.with_release(package.name, package, new, found.folder)
        if is_hosted:  # A fresh copy must not cost the version that a rollback would bring.
            release = replace(change.record.release, environment=None)
            record = replace(change.record, release=release, previous=package.record.previous)
            change = replace(change, record=record)
        return change
    release = replace(old, origin=new.origin, selection=new.selection, contents=new.contents)
    change = plan.in_place(package, replace(package.record, release=release))
    return replace(change, can_wait=package.record.needs_build)


def _pinned_commit(wish: InstallSpec, release: Release) -> str | None:
    ref = (wish.ref or "").lower()
    if len(ref) >= 4 and release.commit and release.commit.startswith(ref):
        return release.commit
    return ref if len(ref) == 40 and set(ref) <= set("0123456789abcdef") else None
