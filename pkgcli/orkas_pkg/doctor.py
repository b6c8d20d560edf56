"""Find what is wrong with the installed packages, and repair it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.packages.registry import CURRENT, RECORD, SPARE, STATES, Package, Registry, read_record
from orkas_host.packages.shell_path import path_advice
from orkas_pkg import backup, health
from orkas_pkg.changes.activate import activate, state_numbers
from orkas_pkg.changes.apply import ChangeResult, reapply
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.locks import package_lock, shims_lock
from orkas_pkg.commands.shims import Shims
from orkas_pkg.markets.store import Markets
from orkas_pkg.releases import fetch_release
from orkas_pkg.updates import Updates, spec_of

_ADVICE = "To repair it, run: orkas doctor --repair"


@dataclass
class PackageReport:
    problems: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)


class Doctor:
    def __init__(self, context: ChangeContext, *, repair: bool) -> None:
        self._context = context
        self._folders = context.folders
        self._registry = Registry(context.folders)
        self._repair = repair
        self._report = PackageReport()

    def run(self) -> PackageReport:
        for name in self._registry.names():
            try:
                self._check_package(name)
            except (OrkasError, OSError) as error:
                self._report.problems.append(describe_error(error))
        packages = self._registry.read_all()[0]
        self._report.notes += [note for package in packages for note in self._notes(package)]
        if any(package.record.shims for package in packages) and (advice := path_advice(self._folders)):
            self._report.notes.append(" ".join(line.strip() for line in advice))
        self._report.problems += [problem.reason for problem in Markets(self._context).read_all()[1]]
        return self._report

    def _check_package(self, name: str) -> None:
        """Run each check on a freshly read package, since one repair may fix the later problems too."""
        self._restore_record(name)
        checks: list[tuple[Callable[[Package], str | None], Callable[[str], ChangeResult]]] = [
            (health.tree_fault, self._fetch_again),
            (partial(health.environment_fault, self._folders), partial(self._reapply, rebuild=True)),
            (lambda package: "; ".join(health.state_faults(self._folders, package)), self._relink),
        ]
        for check, repair in checks:
            if fault := check(self._registry.get(name)):
                if not self._repair:
                    raise OrkasError("unhealthy", f"{name}: {fault}. {_ADVICE}")
                result = repair(name)
                self._report.kept += result.kept
                if remaining := check(result.package):
                    raise result.error or OrkasError("unhealthy", f"{name}: {remaining}.")
                self._report.repaired.append(f"{name}: {fault}.")

    def _restore_record(self, name: str) -> None:
        try:
            self._registry.get(name)
        except OrkasError as error:
            if not self._repair or error.code != "damaged_state":
                raise
            with package_lock(self._folders, name, self._context.progress.step):
                self._report.kept += self._restore_from_spare(self._registry.folder_of(name))
            self._report.repaired.append(f"{name}: its record was damaged.")

    def _restore_from_spare(self, folder: Path) -> list[Path]:
        """Restore the current state's record. An older state would undo the user's last change."""
        link = folder / CURRENT
        number = link.readlink().name if link.is_symlink() else max(state_numbers(folder), default=0)
        state = folder / STATES / str(number)
        for file in (RECORD, SPARE):
            with suppress(OrkasError, FileNotFoundError):
                record = read_record(state / file)
                break
        else:
            message = (
                f"No copy of the record of {folder.name} can be read. `orkas pkg remove {folder.name}` "
                "sets all its files aside, and you can then install it again."
            )
            raise OrkasError("damaged_state", message)
        is_in_the_way = link.exists() and not link.is_symlink()  # As after a copy that followed links.
        kept = [backup.set_aside(self._folders, folder.name, link)] if is_in_the_way else []
        with shims_lock(self._folders):
            activate(self._folders, folder.name, record)
        return [*kept, backup.set_aside(self._folders, folder.name, state)]

    def _fetch_again(self, name: str) -> ChangeResult:
        release = (package := self._registry.get(name)).record.release
        spec = replace(spec_of(release), commit=release.pinned)
        with fetch_release(self._folders, spec, self._context.progress) as found:
            if found.release.version != release.version:
                problem = f"{name}: its files are gone, and its source has changed."
                advice = f"To install the source as it is now, run: orkas pkg update {name}"
                raise OrkasError("unhealthy", f"{problem} {advice}")
            return Updates(self._context).move_to(package, found, force=True)

    def _relink(self, name: str) -> ChangeResult:
        shims = Shims(self._folders, name)
        for shim in self._registry.get(name).record.shims.values():
            if os.path.lexists(file := self._folders.bin / shim) and not shims.is_linked(shim):
                self._report.kept.append(backup.set_aside(self._folders, name, file))
        return self._reapply(name, rebuild=False)

    def _reapply(self, name: str, *, rebuild: bool) -> ChangeResult:
        return reapply(replace(self._context, no_deps=not rebuild), name, rebuild=rebuild, rewrite=True)

    def _notes(self, package: Package) -> Iterator[str]:
        if package.runtime.is_pending:
            yield f"{package.name} lacks dependencies. To install them: orkas pkg deps {package.name}"
        for command, shim in package.record.shims.items():
            if found := Shims(self._folders, package.name).system_command(shim):
                yield (
                    f"The shim {shim} has the name of {found}, so your PATH decides which one runs. "
                    f"To rename it: orkas pkg alias {package.name} {command} NEW-NAME"
                )
