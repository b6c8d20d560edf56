"""Handle paths as strings, which compare many times faster than `Path`s. The keeper imports this."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

MAX_LINKS = 40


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
