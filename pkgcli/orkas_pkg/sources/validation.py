"""Refuse unsafe names and links in a snapshot, before any file is written."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from orkas_host.base.errors import OrkasError
from orkas_host.base.text import one_line
from orkas_pkg.sources.snapshot import SnapshotEntry

MAX_HOPS = 40
MAX_NAMED = 10

PathParts = tuple[str, ...]


def refuse_unsafe(entries: Sequence[SnapshotEntry]) -> None:
    faults = list(_bad_entries(entries)) or list(_bad_links(entries))
    if faults:
        raise refusal(faults)


def refusal(faults: Sequence[str]) -> OrkasError:
    lines = [f"  {one_line(fault)}" for fault in faults[:MAX_NAMED]]
    lines += [f"  and {len(faults) - MAX_NAMED:,} more"] if len(faults) > MAX_NAMED else []
    advice = "Nothing was installed. Tell the source's author, or install a skill's own folder from a copy."
    return OrkasError("unsafe_tree", "\n".join(["The source is not safe to host:", *lines, advice]))


def _bad_entries(entries: Sequence[SnapshotEntry]) -> Iterator[str]:
    seen = set()
    for entry in entries:
        path = entry.path
        if entry.name in ("", ".", "..") or "/" in entry.name:
            yield f"{path} has the forbidden name {entry.name!r}"
        elif _means_dot_git(entry.name):
            yield f"{path} is a .git entry"
        elif path in seen:
            yield f"{path} is there twice"
        elif entry.kind == "special" or (entry.kind == "link" and (not entry.target or "\0" in entry.target)):
            yield f"{path} is not a file, a folder or a valid link"
        seen.add(path)


def _means_dot_git(name: str) -> bool:
    """macOS and Windows file systems take several spellings for `.git`."""
    if not name.isascii():
        name = "".join(character for character in name if unicodedata.category(character) != "Cf")
    return name.lower().rstrip(". ") in (".git", "git~1")


def _bad_links(entries: Sequence[SnapshotEntry]) -> Iterator[str]:
    targets = {tuple(entry.path.split("/")): entry.target for entry in entries if entry.kind == "link"}
    links = _LinkResolver(targets)
    for link, target in targets.items():
        try:
            links.follow(link, ())
        except _EscapingLinkError as error:
            yield f"the link {'/'.join(link)} -> {target} {error}"


class _EscapingLinkError(Exception):
    pass


class _LinkResolver:
    """This resolves links as the kernel will, one component at a time."""

    def __init__(self, targets: Mapping[PathParts, str]) -> None:
        self._targets = targets
        self._ends: dict[PathParts, PathParts | None] = {}

    def follow(self, link: PathParts, chain: tuple[PathParts, ...]) -> PathParts | None:
        """Return where `link` ends, or None for a loop, which leads nowhere and so is harmless."""
        if link in chain:
            return None
        if len(chain) >= MAX_HOPS:
            raise _EscapingLinkError(f"goes through more than {MAX_HOPS} links")
        if link not in self._ends:
            self._ends[link] = self._walk(link, (*chain, link))
        return self._ends[link]

    def _walk(self, link: PathParts, chain: tuple[PathParts, ...]) -> PathParts | None:
        target = self._targets[link]
        place: PathParts | None = link[:-1]
        for name in target.split("/"):
            if place is None:
                break
            if target.startswith("/") or (name == ".." and not place):
                through = f" through {'/'.join(link)}" if len(chain) > 1 else ""
                raise _EscapingLinkError(f"leaves the repo{through}")
            if name == "..":
                place = place[:-1]
            elif name not in ("", "."):
                place = (*place, name)
                place = self.follow(place, chain) if place in self._targets else place
        return place
