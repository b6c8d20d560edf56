"""Enabling, renaming and removing what is installed."""

from dataclasses import replace
from pathlib import Path

from orkas_host.base.atomic import delete
from orkas_host.base.errors import OrkasError
from orkas_host.packages.disabled import set_disabled_in
from orkas_host.packages.hooks import remove_hook
from orkas_host.packages.registry import CURRENT, STATES, VERSIONS, Registry
from orkas_host.safety.permissions.callers import require_user
from orkas_pkg import backup
from orkas_pkg.changes import consent, prune
from orkas_pkg.changes.apply import ChangeContext, ChangeResult, carry_out, tidy
from orkas_pkg.changes.locks import changing_package
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.install import refuse_unknown_commands


def set_enabled(job: ChangeContext, name: str, *, enabled: bool) -> ChangeResult:
    def draft() -> PackageChange:
        package = Registry(job.folders).get(name)
        return PackageChange(name, package, replace(package.record, enabled=enabled))

    return carry_out(replace(job, no_deps=True), draft)


def set_alias(job: ChangeContext, name: str, command: str, alias: str, *, force: bool) -> ChangeResult:
    def draft() -> PackageChange:
        package = Registry(job.folders).get(name)
        change = PackageChange(name, package, package.record, aliases={command: alias}, force_aliases=force)
        refuse_unknown_commands(change, change.aliases)
        return change

    require_user(job.folders, "put a command on the PATH")
    return carry_out(replace(job, no_deps=True), draft)


def remove(job: ChangeContext, name: str) -> list[Path]:
    """Returns the folders that now hold what the user changed or added in it."""
    folders, registry = job.folders, Registry(job.folders)
    registry.folder_of(name)
    consent.ask(folders, consent.ConsentRequest(job.action, name, [], f"Remove {name}?"), yes=job.yes)
    with changing_package(folders, name, job.progress.step):
        kept = _take_away(job, registry.folder_of(name))
        _forget(job, name)
        return list(dict.fromkeys([*kept, *tidy(folders, name)]))


def _forget(job: ChangeContext, name: str) -> None:
    """What the user has decided about one package must not pass to another of that name."""
    from orkas_host.packages.secrets import PackageSecrets
    from orkas_host.safety.permissions.grants import Grants, package_subject
    from orkas_host.safety.vault.store import Vault

    PackageSecrets(job.folders, Vault(job.folders, {})).remove(name)
    Grants(job.folders).revoke(lambda grant: grant.subject == package_subject(name))
    set_disabled_in(job.folders, name, ())
    remove_hook(job.folders, name)
    delete(job.folders.skill_environments / name)
    (job.folders.skill_needs / f"{name}.json").unlink(missing_ok=True)


def _take_away(job: ChangeContext, folder: Path) -> list[Path]:
    try:
        current = Registry(job.folders).get(folder.name).tree.parent
        versions = sorted((folder / VERSIONS).iterdir(), key=lambda version: version != current)
        is_ours = {entry.name for entry in folder.iterdir()} <= {CURRENT, STATES, VERSIONS}
        holdings = [*map(backup.of_version, versions), *map(backup.of_state, (folder / STATES).iterdir())]
        if is_ours and not any(map(prune.holds_strays, versions)):
            kept = [backup.keep_changes(job.folders, folder.name, holding) for holding in holdings]
            prune.discard(job.folders, folder)
            return [each for each in kept if each]
    except (OrkasError, OSError):
        pass
    # There is no telling what is the user's, or no room to copy it, so all of it is kept.
    return [backup.set_aside(job.folders, folder.name, folder)]
