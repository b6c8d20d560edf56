"""Handle paths as strings, which compare many times faster than `Path`s. The keeper imports this."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

MAX_LINKS = 40
SHARED_TEMP = os.path.realpath("/tmp")
"""On macOS, this lies in `/private`."""


def path_and_parents(path: str) -> Iterator[str]:
    """Yield `path` and each folder above it."""
    while len(path) > 1:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def identity_of(path: str) -> tuple[int, int]:
    """Return a path's device and inode, which a rename keeps, or zeros if it is not there."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return status.st_dev, status.st_ino


def link_target(path: str) -> str | None:
    """Return a link's target, or None for what is no link."""
    try:
        return os.readlink(path)
    except OSError:
        return None


def resolve_links(path: str, read: Callable[[str], str | None] = link_target) -> tuple[str, dict[str, str]]:
    """Return the real path, and each link that is met on the way there, with its target."""
    links: dict[str, str] = {}
    real, remaining, hops = "", path.split("/")[::-1], 0
    while remaining:
        name = remaining.pop()
        if name in ("", ".", ".."):
            real = real.rpartition("/")[0] if name == ".." else real
            continue
        if (target := read(here := f"{real}/{name}")) is None:
            real = here
            continue
        links[here] = target
        if (hops := hops + 1) > MAX_LINKS:
            return here, links
        real = "" if target.startswith("/") else real
        remaining += target.split("/")[::-1]
    return real or "/", links


def real_path(path: str | os.PathLike[str]) -> str:
    """Return the one name that a file has, without links and as the disk spells it."""
    return as_on_disk(os.path.realpath(path))


def as_on_disk(path: str) -> str:
    """Correct the case and the accents of an absolute path, which the usual Mac disk ignores."""
    folder = ""
    for name in filter(None, path.split("/")):
        is_loose = not name.isascii() or (
            name.swapcase() != name and os.path.lexists(f"{folder}/{name.swapcase()}")
        )
        folder += (
            f"/{_listed_name(folder, name) if is_loose and os.path.lexists(f'{folder}/{name}') else name}"
        )
    return folder or "/"


def _listed_name(folder: str, name: str) -> str:
    from unicodedata import normalize

    try:
        names = os.listdir(folder or "/")
    except OSError:
        return name
    wanted = normalize("NFD", name).casefold()
    alike = (each for each in names if normalize("NFD", each).casefold() == wanted)
    return name if name in names else next(alike, name)
