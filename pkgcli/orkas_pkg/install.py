"""Install a package, and choose its name."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import is_name
from orkas_host.packages.records import Origin, Release
from orkas_host.packages.registry import Package, Registry
from orkas_pkg.changes import plan
from orkas_pkg.changes.apply import ChangeResult, apply_change
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.releases import FetchedRelease, InstallSpec, fetch_release
from orkas_pkg.sources.source import Source
from orkas_skills.names import normalise
from orkas_skills.skill import PRECEDENCE


def install(
    context: ChangeContext, spec: InstallSpec, name: str | None = None, aliases: Mapping[str, str] = {}
) -> ChangeResult:
    if name is not None:
        refuse_bad_name(name)
    with fetch_release(context.folders, spec, context.progress) as found:
        registry = Registry(context.folders)
        return apply_change(context, lambda: _with_aliases(_plan_install(registry, found, name), aliases))


def refuse_bad_name(name: str) -> None:
    if not is_package_name(name):
        rule = f"Use up to 64 letters, digits, '.', '_' and '-', and none of: {', '.join(PRECEDENCE)}."
        raise OrkasError("bad_name", f"{name!r} cannot name a package. {rule}")


def refuse_unknown_commands(change: PackageChange, commands: Mapping[str, str]) -> None:
    known = [program.name for program in change.record.release.programs]
    for command in commands.keys() - known:
        message = f"{change.name} has no command {command!r}. It has: {', '.join(known) or 'none'}."
        raise OrkasError("unknown_command", message)


def _with_aliases(change: PackageChange, aliases: Mapping[str, str]) -> PackageChange:
    contents = change.record.release.contents
    needs_build = any(declaration.is_essential for declaration in contents.declarations)
    if contents.programs or not needs_build:  # Otherwise only the build can tell the commands.
        refuse_unknown_commands(change, aliases)
    return replace(change, aliases=aliases)


def _plan_install(registry: Registry, found: FetchedRelease, wanted: str | None) -> PackageChange:
    name, present = _claim_name(registry, found.spec.source, found.release.origin, wanted)
    if present is None:
        return plan.with_release(name, None, found.release_for(name), found.folder)
    old = present.record.release
    if not _is_same_version(old, found.release):
        ref = (
            f" --ref {shlex.quote(ref)}"
            if (ref := found.release.origin.ref) and not old.origin.plugin
            else ""
        )
        wanted = found.release.shown() if found.release.version else found.release.origin.ref
        raise OrkasError(
            "already_installed",
            f"{name} is installed at {old.shown()}, and the source is at {wanted}. "
            f"To move to that, run: orkas pkg update {name}{ref}",
        )
    # Installing the same version again adds the skills that are picked now.
    wider = found.release_for(name, also=old.selection)
    origin = replace(old.origin, ref=found.release.origin.ref or old.origin.ref)
    contents = old.contents if old.origin.is_registry else wider.contents
    release = replace(old, origin=origin, selection=wider.selection, contents=contents)
    change = plan.in_place(present, replace(present.record, release=release))
    return replace(change, can_defer_build=True, retries_shims=True)


def _is_same_version(old: Release, new: Release) -> bool:
    """Only a build tells which version a registry has, so the one that was asked for counts."""
    return (
        new.origin.ref in (None, old.origin.ref, old.version)
        if new.origin.is_registry
        else new.version == old.version
    )


def is_package_name(name: str) -> bool:
    """Refuse a tier's name too, since both kinds of name qualify skills' ids."""
    return is_name(name) and normalise(name) not in PRECEDENCE


def _claim_name(
    registry: Registry, source: Source, origin: Origin, wanted: str | None
) -> tuple[str, Package | None]:
    """Return a name that is free or that this source already has, with the package that has it."""
    names = [wanted] if wanted else list(filter(is_package_name, source.package_names(origin.subfolder)))
    holders = {name: holder for name in names if (holder := registry.find(name))}
    for holder in holders.values():
        old = holder.record.release.origin
        is_same_place = source.is_same_as(old.source) and old.subfolder == origin.subfolder
        if old.plugin == origin.plugin and (origin.plugin or is_same_place):
            return holder.name, holder
    if free := [name for name in names if name not in holders]:
        return free[0], None
    origins = {holder.name: holder.record.release.origin for holder in holders.values()}
    owners = [f"{name} is installed from {old.plugin or old.source}." for name, old in origins.items()]
    raise OrkasError("name_taken", " ".join([*owners, "Give this package another name with --name."]))
