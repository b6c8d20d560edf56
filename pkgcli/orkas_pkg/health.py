"""Check whether an installed package still works."""

import os
from collections.abc import Iterator
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import pluralize
from orkas_host.packages.records import Environment
from orkas_host.packages.registry import BUILT, COMPANION, SPARE, Package, read_record
from orkas_pkg.backup import tracked_environment, tracked_state
from orkas_pkg.commands.launchers import file_of, launchers_of, ready_programs
from orkas_pkg.commands.shims import SHIMS, Shims
from orkas_pkg.local_edits import files_in
from orkas_pkg.plugins.connectors import unusable_servers
from orkas_skills.manifest import FILE_NAME


def tree_fault(package: Package) -> str | None:
    if not package.tree.is_dir():
        return "its files are gone"
    hosted = (file_of(package, each) for each in ready_programs(package).values())
    gone = [file for file in hosted if file.is_relative_to(package.tree) and not file.is_file()]
    return f"{gone[0]} is gone" if gone else None


def environment_fault(folders: Folders, package: Package) -> str | None:
    if (environment := package.record.release.environment) is None:
        return None
    built = Path(environment.path, BUILT)
    if built.parents[1].resolve() != (folders.environments / package.name).resolve():
        return "its environment was made in another folder"
    for virtualenv in environment.virtualenvs:
        if not (built / virtualenv.folder / "bin" / "python").exists():
            return f"its Python {virtualenv.interpreter}".strip() + " is gone or no longer linked"
    files = set(files_in(built))
    try:
        expected = tracked_environment(built.parent).expected()
    except (OrkasError, FileNotFoundError):
        return "the list of its environment's files is damaged"
    if missing := expected.keys() - files:
        return f"its environment lacks {pluralize(len(missing), 'file')}, such as {min(missing)}"
    if any("/build/Release/" in file and file.endswith(".node") for file in files):
        return _node_fault(folders, environment)
    return None


def state_faults(folders: Folders, package: Package) -> Iterator[str]:
    shims = Shims(folders, package.name)
    for command, script in launchers_of(package).items():
        launcher, shim = package.runtime.launchers / command, package.record.shims.get(command)
        if not (os.access(launcher, os.X_OK) and launcher.read_bytes() == os.fsencode(script)):
            yield f"the launcher of {command} is missing or changed"
        elif shim and not (shims.is_linked(shim) and (package.state / SHIMS / shim).exists()):
            yield f"the shim {folders.bin / shim} is missing or was replaced"
    for id in unusable_servers(folders, package) if package.record.enabled else ():
        yield f"its connector {id} is missing or changed"
    if package.has_companion and not (package.state / COMPANION / FILE_NAME).exists():
        yield "its companion skill is missing"
    try:
        read_record(package.state / SPARE)
        tracked_state(package.state).expected()
    except (OrkasError, OSError):
        yield "the spare copy of its record, or the list of its launchers, is damaged"


def _node_fault(folders: Folders, environment: Environment) -> str | None:
    """Check Node's major version, since a compiled module works with only one."""
    from orkas_host.safety.sandbox.backends.choice import choose_backend
    from orkas_pkg.ecosystems.build_sandbox import open_build_sandbox
    from orkas_pkg.ecosystems.npm import node_version

    with open_build_sandbox(folders, "", "", None, choose_backend(folders).backend) as sandbox:
        try:
            now = node_version(sandbox)
        except OrkasError:
            return "Node.js no longer runs"
    if now.split(".")[0] == (environment.node or "").split(".")[0]:
        return None
    return f"its modules were compiled for Node {environment.node}, and Node is now {now}"
