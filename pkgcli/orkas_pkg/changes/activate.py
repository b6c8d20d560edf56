"""Write a package's next state beside the present one, and move to it in one rename."""

import os
from dataclasses import asdict, replace
from pathlib import Path

from orkas_host.base.atomic import staging_folder
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.stored import write_stored
from orkas_host.packages.records import FORMAT, Record
from orkas_host.packages.registry import (
    COMPANION,
    CURRENT,
    ENVIRONMENT,
    LAUNCHERS,
    RECORD,
    SPARE,
    STATES,
    VERSIONS,
    Package,
)
from orkas_pkg.backup import tracked_state
from orkas_pkg.commands.companion import companion_of
from orkas_pkg.commands.launchers import launchers_of
from orkas_pkg.commands.shims import SHIMS, Shims
from orkas_skills.manifest import FILE_NAME


def activate(folders: Folders, name: str, record: Record, new_version: Path | None = None) -> Package:
    """Make `record` current, with both locks held. A new package is staged, and appears as a whole."""
    folder = folders.packages / name
    package = Package(folder, str(max(state_numbers(folder), default=0) + 1), record)
    with staging_folder(folders) as work:
        staging = (
            package
            if folder.exists()
            else replace(package, folder=ensure_private_folder(work / "new" / name))
        )
        if new_version:
            new_version.rename(ensure_private_folder(staging.folder / VERSIONS) / record.release.folder)
        launchers = launchers_of(package)
        shims = {shim: command for command, shim in record.shims.items() if command in launchers}
        if record.enabled and package.connectors:
            from orkas_pkg.plugins.connectors import write_servers  # Slow to import.

            write_servers(folders, package, ensure_private_folder(work / "state"))
        _write_state(ensure_private_folder(work / "state"), staging, launchers, shims)
        (work / "state").rename(ensure_private_folder(staging.folder / STATES) / package.state_name)
        for shim in shims:
            Shims(folders, name).link(shim)
        (work / CURRENT).symlink_to(Path(STATES, package.state_name))
        (work / CURRENT).replace(staging.folder / CURRENT)
        if staging is not package:
            staging.folder.rename(ensure_private_folder(folders.packages) / name)
    return package


def state_numbers(folder: Path) -> list[int]:
    return [int(state.name) for state in (folder / STATES).glob("*") if state.name.isdecimal()]


def _write_state(state: Path, staging: Package, launchers: dict[str, str], shims: dict[str, str]) -> None:
    for command, script in launchers.items():
        (file := ensure_private_folder(state / LAUNCHERS) / command).write_bytes(os.fsencode(script))
        file.chmod(0o755)
    for shim, command in shims.items():
        (ensure_private_folder(state / SHIMS) / shim).symlink_to(Path(os.pardir, LAUNCHERS, command))
    if staging.has_companion:
        text = companion_of(staging, staging.tree)
        (ensure_private_folder(state / COMPANION) / FILE_NAME).write_text(text, encoding="utf-8")
    if environment := staging.record.release.environment:
        (state / ENVIRONMENT).symlink_to(environment.path)
    for name in (RECORD, SPARE):
        write_stored(state / name, FORMAT, asdict(staging.record))
    (tracked := tracked_state(state)).record(tracked.fingerprints())
