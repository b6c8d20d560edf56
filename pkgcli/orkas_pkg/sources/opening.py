"""Open a source of any kind. dulwich and urllib3 are slow to import, so each is loaded only if needed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.progress import ProgressDisplay
from orkas_pkg.sources import plain_folder
from orkas_pkg.sources.snapshot import Snapshot
from orkas_pkg.sources.source import Source
from orkas_pkg.sources.validation import refuse_unsafe


@contextmanager
def open_snapshot(
    source: Source, ref: str | None, scratch: Path, progress: ProgressDisplay, subfolder: str | None = None
) -> Iterator[Snapshot]:
    """With a `subfolder`, which may be "" for all, the submodules that hold skills there are included."""
    with ExitStack() as stack:
        stack.callback(progress.clear)

        def open_commit(repo: Source, commit: str | None) -> Snapshot:
            return _snapshot(repo, commit, scratch / os.urandom(4).hex(), progress, stack)

        snapshot = open_commit(source, ref)
        if subfolder is not None and any(entry.kind == "submodule" for entry in snapshot.entries):
            from orkas_pkg.sources.submodules import Submodules

            snapshot = Submodules(open_commit, subfolder or snapshot.subfolder).added_to(snapshot, source)
        refuse_unsafe(snapshot.entries)
        yield snapshot


def latest_version(source: Source, ref: str | None) -> str:
    """Return the version that an install would now get, without installing it."""
    if source.kind == "archive":
        with ExitStack() as stack:
            return _snapshot(source, ref, Path(), ProgressDisplay(), stack).version
    if source.kind != "local":
        from orkas_pkg.sources.fetch import remote_commit

        return remote_commit(source, ref)
    if _is_repo(source, ref):
        from orkas_pkg.sources.git_tree import local_commit

        return local_commit(Path(source.address), ref)
    return plain_folder.snapshot_of(Path(source.address)).version


def _snapshot(
    source: Source, ref: str | None, scratch: Path, progress: ProgressDisplay, stack: ExitStack
) -> Snapshot:
    if source.is_registry:
        raise OrkasError("bad_source", f"{source.shown} is a package in a registry, and not a repo.")
    if source.kind == "archive":
        from orkas_pkg.sources.archive import archive_snapshot

        if ref:
            raise OrkasError("bad_source", f"{source.shown} is an archive, so --ref does not apply.")
        return archive_snapshot(source, progress, stack)
    if source.kind != "local":
        from orkas_pkg.sources.fetch import remote_snapshot

        progress.step(f"Fetching {source.shown}")
        return remote_snapshot(source, ref, scratch, progress, stack)
    if _is_repo(source, ref):
        from orkas_pkg.sources.git_tree import local_snapshot

        progress.step(f"Reading the committed files of {source.shown}")
        return local_snapshot(Path(source.address), ref, stack)
    progress.step(f"Reading {source.shown}")
    return plain_folder.snapshot_of(Path(source.address))


def _is_repo(source: Source, ref: str | None) -> bool:
    path = Path(source.address)
    if (path / ".git").exists() or all((path / name).exists() for name in ("HEAD", "objects", "refs")):
        return True
    if ref:
        raise OrkasError("bad_source", f"{path} is not the top of a git repo, so --ref does not apply.")
    return False
