"""Enable, disable, alias and remove installed packages."""

from dataclasses import replace
from pathlib import Path

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.disabled import set_disabled_in
from orkas_host.packages.hooks import remove_hook
from orkas_host.packages.registry import CURRENT, STATES, VERSIONS, Registry
from orkas_host.safety.permissions.callers import require_user
from orkas_pkg import backup
from orkas_pkg.changes import consent, prune
from orkas_pkg.changes.apply import ChangeResult, apply_change, clean_up
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.locks import package_lock
from orkas_pkg.changes.plan import PackageChange


def set_enabled(context: ChangeContext, name: str, *, enabled: bool) -> ChangeResult:
    def make_plan() -> PackageChange:
        package = Registry(context.folders).get(name)
        return PackageChange(name, package, replace(package.record, enabled=enabled))

    return apply_change(replace(context, no_deps=True), make_plan)


def set_alias(context: ChangeContext, name: str, command: str, alias: str, *, force: bool) -> ChangeResult:
    from orkas_pkg.install import refuse_unknown_commands  # Slow to import.

    def make_plan() -> PackageChange:
        package = Registry(context.folders).get(name)
        change = PackageChange(name, package, package.record, aliases={command: alias}, force_aliases=force)
        refuse_unknown_commands(change, change.aliases)
        return change

    require_user(context.folders, "put a command on the PATH")
    return apply_change(replace(context, no_deps=True), make_plan)


def remove(context: ChangeContext, name: str) -> list[Path]:
    """Remove a package, and return the folders that now hold what the user changed or added in it."""
    folders, registry = context.folders, Registry(context.folders)
    registry.folder_of(name)
    consent.ask(context, name, f"Remove {name}?", ["Its secrets and grants are deleted with it."])
    with package_lock(folders, name, context.progress.step):
        kept = _remove_files(context, registry.folder_of(name))
        forget_owner(folders, name)
        kept += _remove_plugin_parts(folders, name)
        return list(dict.fromkeys([*kept, *clean_up(folders, name)]))


def forget_owner(folders: Folders, name: str) -> None:
    """Delete the package's secrets, grants and settings, so that a later namesake does not inherit them."""
    from orkas_host.packages.secrets import PackageSecrets
    from orkas_host.safety.permissions.grants import BUILD_OF, Grants, package_subject
    from orkas_host.safety.vault.store import Vault

    PackageSecrets(folders, Vault(folders, {})).remove(name)
    owners = (package_subject(name), BUILD_OF + package_subject(name))
    Grants(folders).revoke(lambda grant: grant.owner in owners)
    set_disabled_in(folders, name, ())
    remove_hook(folders, name)
    delete_tree(folders.skill_environments / name)
    (folders.skill_needs / f"{name}.json").unlink(missing_ok=True)


def _remove_plugin_parts(folders: Folders, name: str) -> list[Path]:
    """Remove the package's connectors, and return where its plugins' data is kept."""
    from orkas_host.connectors.removal import remove_connector
    from orkas_host.connectors.store import Connectors
    from orkas_host.safety.vault.store import Vault
    from orkas_pkg.plugins.connectors import ids_ever_held

    for id in ids_ever_held(folders, name):
        remove_connector(Connectors(folders, Vault(folders, {})), id)
    return remove_plugin_data(folders, name)


def remove_plugin_data(folders: Folders, name: str) -> list[Path]:
    if any((data := folders.plugin_data / name).glob("*/*")):
        return [backup.set_aside(folders, name, data)]
    delete_tree(data)
    return []


def _remove_files(context: ChangeContext, folder: Path) -> list[Path]:
    try:
        current = Registry(context.folders).get(folder.name).tree.parent
        versions = sorted((folder / VERSIONS).iterdir(), key=lambda version: version != current)
        is_ours = {entry.name for entry in folder.iterdir()} <= {CURRENT, STATES, VERSIONS}
        tracked = [
            *map(backup.tracked_version, versions),
            *map(backup.tracked_state, (folder / STATES).iterdir()),
        ]
        if is_ours and not any(map(prune.has_foreign_files, versions)):
            kept = [backup.back_up_edits(context.folders, folder.name, each) for each in tracked]
            prune.discard(context.folders, folder)
            return [path for path in kept if path]
    except (OrkasError, OSError):
        pass
    # There is no telling what is the user's, or no room to copy it, so all of it is kept.
    return [backup.set_aside(context.folders, folder.name, folder)]
