"""Open a source of any kind. dulwich and urllib3 are slow to import, so each is loaded only if needed."""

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
    source: Source, ref: str | None, scratch: Path, progress: ProgressDisplay
) -> Iterator[Snapshot]:
    with ExitStack() as stack:
        stack.callback(progress.clear)
        snapshot = _snapshot(source, ref, scratch, progress, stack)
        refuse_unsafe(snapshot.entries)
        yield snapshot


def latest_version(source: Source, ref: str | None) -> str:
    """Return the version that an install would now get, without fetching it."""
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
