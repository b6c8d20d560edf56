"""Comparing the guarded files around a child that has no supervisor, even if the host is killed meanwhile."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.paths import identity_of
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.permissions.approvals import FORMAT
from orkas_host.safety.permissions.file_requests import ChangeOrigin, ask_about_change
from orkas_host.safety.sandbox.comparison import Comparison
from orkas_host.safety.sandbox.paths import Access, PathRules


@dataclass(frozen=True)
class _StoredComparison:
    origin: ChangeOrigin
    comparison: Comparison
    writable: dict[str, bool]
    """This says, for each path in the sandbox's rules, whether the child can write it."""
    inode: int  # This is the workspace's.

    def ask(self, folders: Folders, when: str) -> list[str]:
        if identity_of(self.origin.workspace)[1] != self.inode:  # Every file would seem to be deleted.
            return []
        rules = PathRules({path: Access.WRITE if may else Access.NONE for path, may in self.writable.items()})
        changes = (each for each in self.comparison.changes() if rules.access_to(each.path))
        return [ask_about_change(folders, self.origin, each, when) for each in changes]


@contextmanager
def comparing(
    folders: Folders, origin: ChangeOrigin, rules: PathRules, comparison: Comparison
) -> Iterator[list[str]]:
    """Yield a list that afterwards holds what to tell the caller."""
    ask_about_interrupted(folders)
    remarks: list[str] = []
    writable = {path: access == Access.WRITE for path, access in rules.by_path.items()}
    record = _StoredComparison(origin, comparison, writable, identity_of(origin.workspace)[1])
    file = folders.approvals / f"{os.urandom(8).hex()}.comparison"
    with locked(file.with_suffix(".lock")):
        with suppress(OSError):  # A full disk must not stop the script that would free it.
            write_stored(file, FORMAT, asdict(record))
        try:
            yield remarks
        finally:
            remarks += record.ask(folders, "while a script ran")
            _delete(file)


def ask_about_interrupted(folders: Folders) -> None:
    """Finish the checks whose host was killed."""
    from orkas_host.safety.process.skills_record import finish_abandoned_records  # Slow to import.

    finish_abandoned_records(folders)
    for file in folders.approvals.glob("*.comparison"):
        with suppress(OSError), locked(file.with_suffix(".lock"), wait=False):
            try:
                with suppress(FileNotFoundError):  # It has ended since.
                    record = read_stored(file, FORMAT, partial(parse_as, _StoredComparison))
                    record.ask(folders, "while a script ran whose host was killed, or since")
                _delete(file)
            except OrkasError as error:
                write_diagnostic(folders, "permissions", str(error))


def _delete(file: Path) -> None:
    for each in (file, file.with_suffix(".lock")):
        each.unlink(missing_ok=True)
