"""Find a checkout's git files without running git, which a script may have configured to run code."""

from __future__ import annotations

import os
import stat

from orkas_host.base.paths import path_and_parents, resolve_links

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

MAX_BYTES = 1 << 20
MAX_CONFIGS = 50
CONFIGS = ("config", "config.worktree")


def find_checkout(folder: str) -> str | None:
    return next((path for path in path_and_parents(folder) if os.path.lexists(f"{path}/.git")), None)


def find_repo(folder: str) -> str | None:
    """Return the folder that holds all that git needs in order to work in `folder`."""
    if (checkout := find_checkout(folder)) is None or os.path.isdir(f"{checkout}/.git"):
        return checkout
    common = git_folders(checkout)[-1]
    return f"{common}/".partition("/.git/")[0].rstrip("/") if os.path.isfile(f"{common}/HEAD") else None


def git_folders(checkout: str) -> list[str]:
    """Return a checkout's own git folder and, if that is another, the one that all worktrees share."""
    own = f"{checkout}/.git"
    if os.path.isfile(own):
        own = resolve_pointer(own, read_text(own))
    common = read_text(pointer := f"{own}/commondir")
    return [own, resolve_pointer(pointer, common)] if common else [own]


def is_git_folder(folder: str) -> bool:
    """Return whether git could take it for a repo. `HEAD` is the one entry that git insists on."""
    parent, _, name = folder.rpartition("/")
    if name.lower() == ".git" or (parent.endswith("/worktrees") and is_git_folder(os.path.dirname(parent))):
        return True
    return has_entry(folder, "HEAD") and not os.path.isdir(f"{folder}/HEAD") and not holds_refs(folder)


def holds_refs(folder: str) -> bool:
    """Return whether it is among a remote's refs, which include a `HEAD` and can have any name."""
    return "/refs/remotes/" in folder.partition("/.git/")[2]


def has_entry(folder: str, name: str) -> bool:
    """Raise if the folder cannot be searched, so that a script cannot hide an entry with `chmod`."""
    try:
        os.lstat(f"{folder}/{name}")
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def includes_and_hooks(configs: Sequence[str], home: str) -> tuple[list[str], list[str]]:
    """Return the files that `configs` include, and each `core.hooksPath` that any of them sets."""

    def expanded(path: str) -> str:
        return home + path[1:] if path.startswith("~/") else path

    files = list(configs)
    hooks: list[str] = []
    for file in files:
        text = read_text(file)
        included = (os.path.join(os.path.dirname(file), expanded(each)) for each in _values(text, "include"))
        files += [*included][: MAX_CONFIGS - len(files)]
        hooks += map(expanded, _values(text, "core"))
    return files[len(configs) :], hooks[:MAX_CONFIGS]


def _values(config: str, section: str) -> Iterator[str]:
    key = "path" if section == "include" else "hookspath"
    if section not in (lowered := config.lower()) or key not in lowered:
        return iter(())
    from orkas_host.safety.guard.git_config import values

    return values(config, section, key)


def resolve_pointer(pointer: str, text: str) -> str:
    """Return the real path that the text of a `.git` or `commondir` file leads to."""
    target = text.partition("\0")[0].removeprefix("gitdir: ").rstrip("\r\n")
    return resolve_links(os.path.join(os.path.dirname(pointer), target))[0]


def list_entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return [*os.scandir(folder)]
    except OSError:
        return []


def subfolders(folder: str) -> list[str]:
    return [entry.path for entry in list_entries(folder) if entry.is_dir(follow_symlinks=False)]


def read_text(path: str, max_bytes: int = MAX_BYTES) -> str:
    """Return the start of a regular file, or "" if there is none to read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError:
        return ""
    try:
        status = os.fstat(descriptor)
        data = os.read(descriptor, min(status.st_size, max_bytes)) if stat.S_ISREG(status.st_mode) else b""
    finally:
        os.close(descriptor)
    return os.fsdecode(data).replace("\0", "\n")
