"""The paths that a supervised child has changed, by which a checkpoint tells its changes from the user's.

Each ends with a NUL, and is added before its change. A moved folder's ends with a slash. An empty log says
nothing, so one that cannot be kept whole is emptied.
"""

from orkas_host.safety.keeper import os

MAX_PATHS = 500_000


class ChangeLog:
    def __init__(self, descriptor: int) -> None:
        """With 0, nobody wants one."""
        self._descriptor = descriptor
        self._added: set[int] = set()

    def add(self, path: str) -> None:
        if not self._descriptor or hash(path) in self._added:
            return
        self._added.add(hash(path))
        data = f"{path}\0".encode(errors="surrogateescape")
        try:
            is_whole = len(self._added) <= MAX_PATHS and os.write(self._descriptor, data) == len(data)
        except OSError:
            is_whole = False
        if not is_whole:
            os.ftruncate(self._descriptor, 0)
            self._descriptor = 0
