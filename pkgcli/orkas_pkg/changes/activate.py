"""Write a package's next state beside the present one, and move to it in one rename."""

import os
from dataclasses import asdict, replace
from pathlib import Path

from orkas_host.base.atomic import staged
from orkas_host.base.folders import Folders, private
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
    with staged(folders) as work:
        staging = package if folder.exists() else replace(package, folder=private(work / "new" / name))
        if new_version:
            new_version.rename(private(staging.folder / VERSIONS) / record.release.folder)
        launchers = launchers_of(package)
        shims = {shim: command for command, shim in record.shims.items() if command in launchers}
        _write_state(private(work / "state"), staging, launchers, shims)
        (work / "state").rename(private(staging.folder / STATES) / package.state_name)
        for shim in shims:
            Shims(folders, name).link(shim)
        (work / CURRENT).symlink_to(Path(STATES, package.state_name))
        (work / CURRENT).replace(staging.folder / CURRENT)
        if staging is not package:
            staging.folder.rename(private(folders.packages) / name)
    return package


def state_numbers(folder: Path) -> list[int]:
    return [int(state.name) for state in (folder / STATES).glob("*") if state.name.isdecimal()]


def _write_state(state: Path, staging: Package, launchers: dict[str, str], shims: dict[str, str]) -> None:
    for command, script in launchers.items():
        (file := private(state / LAUNCHERS) / command).write_bytes(os.fsencode(script))
        file.chmod(0o755)
    for shim, command in shims.items():
        (private(state / SHIMS) / shim).symlink_to(Path(os.pardir, LAUNCHERS, command))
    if staging.has_companion:
        text = companion_of(staging, staging.tree)
        (private(state / COMPANION) / FILE_NAME).write_text(text, encoding="utf-8")
    if environment := staging.record.release.environment:
        (state / ENVIRONMENT).symlink_to(environment.path)
    for name in (RECORD, SPARE):
        write_stored(state / name, FORMAT, asdict(staging.record))
    (tracked := tracked_state(state)).record(tracked.fingerprints())
