"""Add to a snapshot the submodules that hold skills or plugins, each at its pinned commit."""

import io
import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dulwich.config import ConfigFile, parse_submodules

from orkas_host.base.errors import OrkasError
from orkas_host.packages.records import Omission
from orkas_pkg.plugins.formats import MANIFESTS
from orkas_pkg.scan import why_not_for_use
from orkas_pkg.sources.limits import SizeCounter
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.snapshot import FAILED_SUBMODULE, Snapshot, SnapshotEntry
from orkas_pkg.sources.source import Source, bad_source
from orkas_skills.manifest import pick_file

MAX_SUBMODULES = 200

OpenCommit = Callable[[Source, str], Snapshot]


class Submodules:
    def __init__(self, open_commit: OpenCommit, subfolder: str) -> None:
        self._open_commit = open_commit
        self._subfolder = subfolder
        self._counter = SizeCounter()
        self._tried = 0

    def added_to(self, snapshot: Snapshot, source: Source, place: str = "") -> Snapshot:
        """`place` is where the snapshot lies in the package. Its entries' paths come to start with that."""
        self._counter.add(size=snapshot.size, files=len(snapshot.entries))
        addresses = _addresses_in(snapshot)
        entries, skipped = [], [*snapshot.skipped]
        for original in snapshot.entries:
            entry = replace(original, parent=posixpath.join(place, original.parent).rstrip("/"))
            inner = None
            if entry.kind == "submodule" and original.path in addresses and self._may_hold_skills(entry.path):
                inner = self._fetch(source, addresses[original.path], original, entry.path)
                skipped += inner.skipped
            entries += [replace(entry, kind="folder", target=""), *inner.entries] if inner else [entry]
        return replace(snapshot, entries=entries, skipped=skipped)

    def _may_hold_skills(self, path: str) -> bool:
        shorter, longer = sorted((f"/{path}/", f"/{self._subfolder}/".replace("//", "/")), key=len)
        return longer.startswith(shorter) and (
            shorter == f"/{path}/" or not why_not_for_use(path, self._subfolder)
        )

    def _fetch(self, parent: Source, address: str, entry: SnapshotEntry, place: str) -> Snapshot:
        self._tried += 1
        try:
            if self._tried > MAX_SUBMODULES:
                raise bad_source(f"It is over the limit of {MAX_SUBMODULES} submodules.")
            source = _source_of(parent, address, entry.path)
            opened = self._open_commit(source, entry.target)
        except OrkasError as error:
            return Snapshot((), skipped=[Omission(place, f"{FAILED_SUBMODULE}: {str(error).rstrip('.')}")])
        whole = self.added_to(opened, source, place)
        if any(pick_file([each.name]) or each.path.endswith(MANIFESTS) for each in whole.entries):
            return whole
        return Snapshot((), skipped=[*whole.skipped, Omission(place, "submodule")])


def _addresses_in(snapshot: Snapshot) -> dict[str, str]:
    text = b"".join(
        chunk for each in snapshot.entries if each.path == ".gitmodules" for chunk in each.content()
    )
    try:
        listed = parse_submodules(ConfigFile.from_file(io.BytesIO(text), file_opener=_refuse_include))
        return {posixpath.normpath(path.decode()): url.decode() for path, url, _ in listed}
    except (KeyError, ValueError):
        return {}


def _refuse_include(_path: object) -> io.BytesIO:
    return io.BytesIO()


def _source_of(parent: Source, address: str, path: str) -> Source:
    """A remote repo may name only remote ones, as a marketplace may, and loopback only if it is there too."""
    if parent.kind == "local" and (checkout := Path(parent.address, path, ".git")).exists():
        return parse(str(checkout.parent))
    if address.startswith(("./", "../")):
        path_in_host = re.sub(r"^(\w+://[^/]*/|[^/]*:)", "", parent.address)
        start = parent.address.removesuffix(path_in_host)
        address = start + posixpath.normpath(f"{path_in_host}/{address}")
    if not re.match(r"[\w+.-]+://|/|[\w.-]+@[\w.-]+:", address):
        raise bad_source("Its address is not the URL of a repo.")
    source = parse(address)
    is_plain_http = (
        address.startswith("http:") and parent.kind != "local" and not parent.address.startswith("http:")
    )
    if (
        source.kind not in ("http", "ssh", "local")
        or is_plain_http
        or (source.kind == "local" and parent.kind != "local")
    ):
        raise bad_source("Its address is not the URL of a remote repo.")
    return source
