"""Delete what no project needs any more, and the rights of parts and projects that are gone."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.names import PROJECT_CONNECTOR_PREFIX
from orkas_host.packages.registry import STATES, VERSIONS
from orkas_host.projects.loading import load_project
from orkas_host.safety.permissions.project_trust import Trust, all_trust, delete_trust, write_trust
from orkas_pkg import backup
from orkas_pkg.changes import prune


def prune_unused(folders: Folders) -> list[Path]:
    """Prune under the projects' lock, and return where files that the user had changed are kept."""
    try:
        used = {folders.data / path for trust in all_trust(folders) for path in _uses(folders, trust)}
    except (OrkasError, OSError):
        return []  # What a damaged record uses is unknown.
    packages = [path for path in folders.packages.glob("*@*") if path not in used]
    environments = [path for path in folders.skill_environments.glob("*@*/*") if path not in used]
    running = prune.process_references() if packages or environments else ""
    kept = []
    for folder in packages:
        with suppress(OSError, OrkasError):
            kept += [] if f"/{folder.name}/" in running else delete_package(folders, folder)
    for folder in (folder for folder in environments if f"{folder}/" not in running):
        delete_tree(folder)
        with suppress(OSError):
            folder.parent.rmdir()
    return [*kept, *prune.prune_abandoned(folders)]


def forget_parts(folders: Folders, trust: Trust, titles: Collection[str]) -> list[Path]:
    """Delete the consent, secrets and grants of these parts, and return where their data is kept."""
    from orkas_host.connectors.removal import remove_connector  # Slow to import.
    from orkas_host.connectors.store import Connectors
    from orkas_host.safety.vault.store import Vault
    from orkas_pkg.lifecycle import forget_owner, remove_plugin_data

    kept = []
    for owner in (owner for owner, title in trust.owners.items() if title in titles):
        if owner.startswith(PROJECT_CONNECTOR_PREFIX) and "@" not in owner:
            remove_connector(Connectors(folders, Vault(folders, {})), owner)
        else:
            forget_owner(folders, owner)
        kept += remove_plugin_data(folders, owner)
    agreed = {digest: title for digest, title in trust.agreed.items() if title not in titles}
    owners = {owner: title for owner, title in trust.owners.items() if title not in titles}
    names = {title: each for title, each in trust.names.items() if title not in titles}
    write_trust(folders, replace(trust, agreed=agreed, owners=owners, names=names))
    return kept


def departed_parts(folders: Folders, trust: Trust) -> set[str]:
    """Return the packages and connectors that no checkout's manifest has any more."""
    projects = [load_project(folders, Path(root)) for root in trust.roots]
    present = {"skills", *(part.title for project in projects for part in project.parts)}
    return set() if any(project.problem for project in projects) else {*trust.owners.values()} - present


def forget_project(folders: Folders, trust: Trust) -> list[Path]:
    kept = forget_parts(folders, trust, {*trust.owners.values()})
    delete_trust(folders, trust)
    for cache in (folders.search, folders.skill_needs):
        for file in cache.glob(f"*@{trust.id}.*"):
            file.unlink()
    return kept


def _uses(folders: Folders, trust: Trust) -> Iterator[str]:
    """A checkout keeps what its last install has brought, even while it is on a branch without that."""
    for root in trust.roots:
        checkout = trust.checkouts.get(root)
        yield from checkout.uses if checkout else load_project(folders, Path(root)).stored_paths(folders)


def delete_package(folders: Folders, folder: Path) -> list[Path]:
    versions, states = ((folder / name).glob("*") for name in (VERSIONS, STATES))
    tracked = [*map(backup.tracked_version, versions), *map(backup.tracked_state, states)]
    kept = [backup.back_up_edits(folders, folder.name.partition("@")[0], each) for each in tracked]
    prune.discard(folders, folder)
    (folders.skill_needs / f"{folder.name}.json").unlink(missing_ok=True)
    return [*filter(None, kept)]
