"""The rules on which paths a child may use. Paths are plain strings, since each start compares hundreds."""

import errno
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, partial
from typing import IO, Literal

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import link_target, path_and_parents, real_path, resolve_links

PATH_ONLY = getattr(os, "O_PATH", os.O_RDONLY)
"""This flag opens a file only to refer to it."""

_FLAGS = {
    "rb": os.O_RDONLY,
    "wb": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "xb": os.O_WRONLY | os.O_CREAT | os.O_EXCL,
}


class Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class PathRules:
    by_path: Mapping[str, Access] = field(default_factory=dict)
    """The keys are real paths. The deepest rule that covers a path decides."""

    def access_to(self, real: str) -> Access:
        while real and real not in self.by_path:
            real = real.rpartition("/")[0]
        return self.by_path.get(real or "/", Access.NONE)

    def open(self, path: str, mode: Literal["rb", "wb", "xb"] = "rb") -> IO[bytes]:
        """Open the regular file at an absolute `path`. It is the file that was checked, or an error."""
        real = real_path(path)
        if self.access_to(real) < (Access.READ if mode == "rb" else Access.WRITE):
            verb = "read" if mode == "rb" else "written"
            raise OrkasError("outside_sandbox", f"{path} is not among the files that may be {verb}.")
        descriptor = open_without_links(real, _FLAGS[mode] | os.O_NONBLOCK)  # A FIFO would block.
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OrkasError("not_a_file", f"{path} is not a regular file.")
        return os.fdopen(descriptor, mode)

    def split(self, folder: str, but: tuple[str, ...] = ()) -> "PathRules":
        """Move a folder's access to the entries that it has now, so that none can be made or replaced.

        Those whose names start with one of `but` get none.
        """
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):
            entries = [entry for entry in os.scandir(folder) if not entry.is_symlink()]
        kept = [entry.path for entry in entries if not entry.name.startswith(but)]
        inherited = dict.fromkeys(kept, self.access_to(folder))
        return replace(self, by_path={**inherited, **self.by_path, folder: Access.NONE})

    def exceptions(self) -> list[str]:
        """Return the paths that have less access than the folder around them, outermost first."""
        return sorted(
            path for path, access in self.by_path.items() if access < self.access_to(os.path.dirname(path))
        )

    def without_exceptions(self) -> "PathRules":
        """Split each folder above an exception, for a back end that can only add access."""
        rules = self
        for path in filter(os.path.lexists, self.exceptions()):
            for folder in reversed([*path_and_parents(os.path.dirname(path))]):
                if rules.access_to(folder) > self.by_path[path]:
                    rules = rules.split(folder)
        return rules


def exists(path: str) -> bool:
    """Do what `os.path.exists` does, twice as quickly for an absent path, as most toolchains are."""
    return os.access(path, os.F_OK)


def caching_follow() -> Callable[[str], tuple[str, dict[str, str]]]:
    """Return a `follow` that reads each link only once, for resolving many paths at one moment."""
    return partial(resolve_links, read=cache(link_target))


def open_without_links(real: str, flags: int) -> int:
    """Open a real path. A link anywhere on it has been swapped in since, and is an error."""
    *folders, name = real.split("/")[1:]
    parent = os.open("/", PATH_ONLY)
    try:
        for folder in folders:
            deeper = os.open(folder, PATH_ONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
            parent = deeper
        descriptor = os.open(name or ".", flags | os.O_NOFOLLOW, 0o666, dir_fd=parent)
    except OSError as error:
        error.filename = real
        raise
    finally:
        os.close(parent)
    if stat.S_ISLNK(os.fstat(descriptor).st_mode):  # A handle can refer to the link itself.
        os.close(descriptor)
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), real)
    return descriptor
