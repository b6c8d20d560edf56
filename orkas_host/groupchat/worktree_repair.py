"""Repair the absolute paths that tie a worktree to its repo, which break when the workspace is renamed."""

import os
from contextlib import suppress

from orkas_host.groupchat.worktrees import FOLDER
from orkas_host.safety.sandbox.paths import open_without_links


def repair_worktree(name: str, old: str, new: str) -> None:
    """Rewrite the two pointer files. Confined git cannot do this, since they are guarded."""
    checkout, record = f"{FOLDER}/{name}/.git", f".git/worktrees/{name}"
    _replace(f"{new}/{checkout}", f"gitdir: {old}/{record}\n", f"gitdir: {new}/{record}\n")
    _replace(f"{new}/{record}/gitdir", f"{old}/{checkout}\n", f"{new}/{checkout}\n")


def _replace(real: str, old: str, new: str) -> None:
    """Replace a file's text only if it is `old`. Git reports a broken worktree when it is next used."""
    with suppress(OSError), open(open_without_links(real, os.O_RDWR | os.O_NONBLOCK), "r+b") as file:
        if file.read(len(os.fsencode(old)) + 1) == os.fsencode(old):
            file.seek(0)
            file.write(os.fsencode(new))
            file.truncate()
