"""Tell whether a conversation's workspace has been renamed."""

import os

from orkas_host.base.errors import OrkasError


def inode_of(folder: str) -> int:
    """Return 0 for a folder that is not there."""
    return os.stat(folder).st_ino if os.path.isdir(folder) else 0


def may_have_moved(old: str, inode: int, new: str) -> bool:
    """Return whether `new` may be the workspace. If another folder took its old name, the inode decides."""
    return not os.path.isdir(old) or os.path.realpath(old) == new or inode_of(new) == inode != inode_of(old)


def missing_workspace_error(id: str, workspace: str) -> OrkasError:
    return OrkasError(
        "bad_workspace",
        f"The workspace of the conversation {id}, {workspace}, is no longer there. "
        f"If you have renamed or moved it, run this in its new place: orkas run --resume {id} --workspace .",
    )
