"""Define a file's version at one moment, and a change between two versions."""

import hashlib
import os
import stat
from typing import NamedTuple

SKIPPED = 0
"""This mode marks a path whose content is not looked at, such as `node_modules`."""
GIT_HEAD = 0o160000
"""This mode marks a `.git`. Its digest names the commit that is checked out."""


class FileVersion(NamedTuple):
    mode: int
    size: int = 0
    mtime: int = 0
    digest: str = ""
    """The digest is empty unless the content is saved."""

    @classmethod
    def of(cls, status: os.stat_result) -> "FileVersion":
        if stat.S_ISDIR(status.st_mode):
            return cls(status.st_mode)
        return cls(status.st_mode, status.st_size, status.st_mtime_ns % (1 << 63))

    @property
    def has_content(self) -> bool:
        return stat.S_ISREG(self.mode) or stat.S_ISLNK(self.mode)


class FileChange(NamedTuple):
    """A version of None stands for a path that does not exist."""

    path: str
    before: FileVersion | None
    after: FileVersion | None
    is_certain: bool
    """This is true if the turn alone has made the change. Only a file tool and a supervisor can tell."""


def is_folder(version: FileVersion | None) -> bool:
    return version is not None and stat.S_ISDIR(version.mode)


def is_same(one: FileVersion | None, other: FileVersion | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.digest and other.digest:
        return (one.mode, one.digest) == (other.mode, other.digest)
    return one[:3] == other[:3]


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
