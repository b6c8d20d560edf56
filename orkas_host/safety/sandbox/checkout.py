"""Finding the guarded files that a script's `git checkout`, merge or stash could not bring up to date.

Git goes on without them, so each looks like an edit of the user's, which their next commit would take.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from orkas_host.safety.guard.repos import find_checkout
from orkas_host.safety.sandbox.comparison import FileState, GuardedChange, state_of


def outdated_files(refused: Iterable[str]) -> Iterator[GuardedChange]:
    """Yield each outdated file as a change from the index's version to the present one."""
    for path in refused:
        checkout = find_checkout(os.path.dirname(path))
        if checkout and "/.git/" not in f"{path}/" and not os.path.isdir(path):
            with suppress(Exception):  # The parsers raise many kinds of errors.
                yield from _compared_with_index(checkout, path)


def _compared_with_index(checkout: str, path: str) -> Iterator[GuardedChange]:
    from dulwich.index import IndexEntry
    from dulwich.objects import Blob
    from dulwich.repo import Repo

    name, present = os.fsencode(os.path.relpath(path, checkout)), state_of(path)
    with Repo(checkout) as repo:
        if present and Blob.from_string(present.content).id not in repo.object_store:
            return  # The user has edited it.
        index, wanted = repo.open_index(), None
        if name in index and isinstance(entry := index[name], IndexEntry):
            mode = entry.mode if stat.S_ISREG(entry.mode) else stat.S_IFLNK | 0o777
            wanted = FileState(os.fsdecode(repo[entry.sha].as_raw_string()), mode)
    if (wanted and wanted.text) != (present and present.text):
        yield GuardedChange(path, wanted, present)
