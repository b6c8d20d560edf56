"""What a child has made itself, and so may do with as it likes."""

import os
import time

OWN_SECONDS = 600
"""After that long the user may have begun to work in a folder that a server or a job has made."""

_Identity = tuple[int, int, str]


class Ownership:
    def __init__(self) -> None:
        self._folders: dict[_Identity, float] = {}
        self._files: dict[str, int] = {}

    def owns_folder(self, path: str) -> bool:
        made_at = self._folders.get(identity_of(path)) if self._folders else None
        return made_at is not None and time.monotonic() - made_at < OWN_SECONDS

    def add_folder(self, path: str) -> None:
        now = time.monotonic()
        while self._folders and now - self._folders[oldest := next(iter(self._folders))] >= OWN_SECONDS:
            del self._folders[oldest]
        self._folders[identity_of(path)] = now

    def remove_folder(self, identity: _Identity) -> bool:
        """Return whether it was the child's own."""
        return self._folders.pop(identity, None) is not None

    def owns_file(self, path: str) -> bool:
        if (handle := self._files.get(path)) is None:
            return False
        status = os.fstat(handle)
        return identity_of(path)[:2] == (status.st_dev, status.st_ino)

    def add_file(self, path: str) -> None:
        """It is held open, or a file of the user's could get its name and its inode."""
        self.remove_file(path)
        self._files[path] = os.open(path, os.O_PATH | os.O_NOFOLLOW)

    def remove_file(self, path: str) -> None:
        if path in self._files:
            os.close(self._files.pop(path))


def identity_of(path: str) -> _Identity:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return 0, 0, ""
    return status.st_dev, status.st_ino, path.rpartition("/")[2]
