"""Finding what is wrong with the installed packages, and repairing it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe
from orkas_host.packages.registry import CURRENT, RECORD, SPARE, STATES, Package, Registry, read_record
from orkas_pkg import backup, health
from orkas_pkg.changes.activate import state_numbers, switch
from orkas_pkg.changes.apply import ChangeContext, ChangeResult, carry_out
from orkas_pkg.changes.locks import changing_package, changing_shims
from orkas_pkg.changes.plan import PackageChange
from orkas_pkg.commands.shims import Shims, path_advice
from orkas_pkg.markets.store import Markets
from orkas_pkg.releases import fetched
from orkas_pkg.updates import Updates, moving, own_wish

_ADVICE = "To repair it, run: orkas doctor --repair"


@dataclass
class PackageReport:
    problems: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)


class Doctor:
    def __init__(self, job: ChangeContext, *, repair: bool) -> None:
        self._job = job
        self._folders = job.folders
        self._registry = Registry(job.folders)
        self._repair = repair
        self._found = PackageReport()

    def check_up(self) -> PackageReport:
        for name in self._registry.names():
            try:
                self._treat(name)
            except (OrkasError, OSError) as error:
                self._found.problems.append(describe(error))
        packages = self._registry.read_all()[0]
        self._found.notes += [note for package in packages for note in self._notes(package)]
        if any(package.record.shims for package in packages) and (advice := path_advice(self._folders)):
            self._found.notes.append(" ".join(line.strip() for line in advice))
        self._found.problems += [each.reason for each in Markets(self._job).read_all()[1]]
        return self._found

    def _treat(self, name: str) -> None:
        """Each repair may mend what comes after it, so the package is read again for each check."""
        self._restore_record(name)
        checks: list[tuple[Callable[[Package], str | None], Callable[[str], ChangeResult]]] = [
            (health.tree_fault, self._fetch_again),
            (partial(health.environment_fault, self._folders), partial(self._redo, rebuild=True)),
            (lambda package: "; ".join(health.state_faults(self._folders, package)), self._relink),
        ]
        for check, mend in checks:
            if fault := check(self._registry.get(name)):
                if not self._repair:
                    raise OrkasError("unhealthy", f"{name}: {fault}. {_ADVICE}")
                outcome = mend(name)
                self._found.kept += outcome.kept
                if still := check(outcome.package):
                    raise outcome.shortfall or OrkasError("unhealthy", f"{name}: {still}.")
                self._found.repaired.append(f"{name}: {fault}.")

    def _restore_record(self, name: str) -> None:
        try:
            self._registry.get(name)
        except OrkasError as error:
            if not self._repair or error.code != "damaged_state":
                raise
            with changing_package(self._folders, name, self._job.progress.step):
                self._found.kept += self._from_spare(self._registry.folder_of(name))
            self._found.repaired.append(f"{name}: its record was damaged.")

    def _from_spare(self, folder: Path) -> list[Path]:
        """Only the state that was current will do: an older one would undo the user's last change."""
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
        with changing_shims(self._folders):
            switch(self._folders, folder.name, record)
        return [*kept, backup.set_aside(self._folders, folder.name, state)]

    def _fetch_again(self, name: str) -> ChangeResult:
        release = (package := self._registry.get(name)).record.release
        wish = replace(own_wish(release), commit=release.commit)
        with fetched(self._folders, wish, self._job.progress) as found:
            if found.release.version != release.version:
                advice = f"To take it as it is now, run: orkas pkg update {name}"
                raise OrkasError(
                    "unhealthy", f"{name}: its files are gone, and its source has changed. {advice}"
                )
            return carry_out(
                self._job, lambda: moving(Updates(self._job).still(package, found), found, force=True)
            )

    def _relink(self, name: str) -> ChangeResult:
        shims = Shims(self._folders, name)
        for shim in self._registry.get(name).record.shims.values():
            if os.path.lexists(file := self._folders.bin / shim) and not shims.is_linked(shim):
                self._found.kept.append(backup.set_aside(self._folders, name, file))
        return self._redo(name, rebuild=False)

    def _redo(self, name: str, *, rebuild: bool) -> ChangeResult:
        def draft() -> PackageChange:
            package = self._registry.get(name)
            return PackageChange(name, package, package.record, rebuild=rebuild, rewrite=True)

        return carry_out(replace(self._job, no_deps=not rebuild), draft)

    def _notes(self, package: Package) -> Iterator[str]:
        if package.runtime.is_pending:
            yield f"{package.name} lacks dependencies. To install them: orkas pkg deps {package.name}"
        for command, shim in package.record.shims.items():
            if found := Shims(self._folders, package.name).system_command(shim):
                yield (
                    f"The shim {shim} has the name of {found}, so your PATH decides which one runs. "
                    f"To rename it: orkas pkg alias {package.name} {command} NEW-NAME"
                )
