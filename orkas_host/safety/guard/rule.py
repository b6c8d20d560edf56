"""Define the changes that a child can make to a path, and the rule that says which of them are allowed."""

import errno

CREATE = "create"
WRITE = "write"
APPEND = "append"
REPLACE = "replace"
REMOVE = "remove"
CHMOD = "chmod"
LINK = "link"
"""This change makes anything that is neither a regular file nor a folder, such as a symbolic link."""
MAKE_FOLDER = "make folder"
REMOVE_FOLDER = "remove folder"
MOVE_IN = "move a folder in"
MOVE_OUT = "move a folder out"

FILE_CHANGES = frozenset({CREATE, WRITE, APPEND, REPLACE, REMOVE, CHMOD})
FOLDER_CHANGES = frozenset({MAKE_FOLDER, REMOVE_FOLDER})

RUNS_UNCONFINED = "git, an editor or an agent would run it unconfined"
IS_HISTORY = "it is part of a repo's history"


_Changes = frozenset[str] | set[str]


class RefusedError(OSError):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(errno.EACCES, reason, path)


class WriteRule:
    """A rule says what may be done to one guarded path.

    A change in `reviewed` depends on the content. The child never gets to write that file itself: the
    supervisor passes the content to `review`, and stores what comes back.
    """

    depends_on_creator = False
    """This is true if the rule changes once the child has created the file."""

    def __init__(
        self, path: str, reason: str, allowed: _Changes = frozenset(), reviewed: _Changes = frozenset()
    ) -> None:
        self.path = path
        self.reason = reason
        self.allowed = allowed
        self.reviewed = reviewed

    def review(self, content: bytes, change: str) -> bytes:
        return content

    def before_removal(self) -> None:
        """This is called once every rule has allowed the file to be removed."""

    def refusal(self) -> RefusedError:
        return RefusedError(self.path, self.reason)
