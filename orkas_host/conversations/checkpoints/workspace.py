"""Read the files of a workspace that a script could change. This runs unconfined, so it follows no link."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from orkas_host.safety.sandbox.paths import PATH_ONLY, Access, PathRules, open_without_links

MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""A path that leads through a link counts as missing."""


@dataclass(frozen=True)
class Workspace:
    """The methods take paths relative to `root`."""

    root: str
    sandbox: PathRules
    is_ignored: Callable[[str, bool], bool]
    """This function tells whether git ignores a path, given whether that is a folder."""

    def real(self, path: str) -> str:
        return f"{self.root}/{path}" if path else self.root

    def is_writable(self, path: str) -> bool:
        return self.sandbox.access_to(self.real(path)) == Access.WRITE

    @contextmanager
    def folder(self, path: str, flags: int = PATH_ONLY) -> Iterator[int]:
        descriptor = open_without_links(self.real(path), flags | os.O_DIRECTORY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def status(self, path: str) -> os.stat_result:
        with self.folder(os.path.dirname(path)) as parent:
            return os.lstat(os.path.basename(path), dir_fd=parent)

    def open(self, path: str) -> IO[bytes]:
        descriptor = open_without_links(self.real(path), os.O_RDONLY | os.O_NONBLOCK)  # A FIFO would block.
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(f"{path} is no longer a regular file")
        return os.fdopen(descriptor, "rb")

    def read(self, path: str, mode: int, size: int) -> bytes:
        """Return up to `size` bytes of a file, or a link's target."""
        if stat.S_ISLNK(mode):
            with self.folder(os.path.dirname(path)) as parent:
                return os.fsencode(os.readlink(os.path.basename(path), dir_fd=parent))
        with self.open(path) as file:
            return file.read(size)
