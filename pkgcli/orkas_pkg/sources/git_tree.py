"""Read one commit straight from an object store, so that no filter or hook can run."""

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from dulwich.errors import ApplyDeltaError, ChecksumMismatch, FileFormatException, NotGitRepository
from dulwich.objects import S_ISGITLINK, Commit, ObjectID, parse_tree
from dulwich.objectspec import AmbiguousShortId, parse_commit
from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

from orkas_host.base.errors import OrkasError
from orkas_pkg.sources import revisions
from orkas_pkg.sources.git_sizes import Sizes
from orkas_pkg.sources.limits import SizeCounter
from orkas_pkg.sources.snapshot import Snapshot, SnapshotEntry

MAX_LINK_BYTES = 4096

# dulwich reports bad data with all of these, AssertionError included.
DAMAGE = (ApplyDeltaError, AssertionError, ChecksumMismatch, FileFormatException, ValueError, zlib.error)


def local_snapshot(path: Path, ref: str | None, stack: ExitStack, browser_path: str = "") -> Snapshot:
    repo = stack.enter_context(_open(path))
    pasted_ref, subfolder = revisions.split_ref(repo.get_refs(), browser_path) if browser_path else (None, "")
    ref = ref or pasted_ref
    revision = ref or _default_head(repo).decode()
    return replace(snapshot_of(repo, revision, stack), ref=ref, subfolder=subfolder)


def local_commit(path: Path, ref: str | None) -> str:
    with _open(path) as repo:
        return _commit(repo, ref or _default_head(repo).decode()).id.decode()


def snapshot_of(repo: Repo, revision: str, stack: ExitStack) -> Snapshot:
    commit = _commit(repo, revision)
    with _reading():
        entries = _list(repo, commit.tree, Sizes(repo.object_store, stack), counter := SizeCounter())
    return Snapshot(entries, commit.id.decode(), size=counter.size)


def _open(path: Path) -> Repo:
    try:
        return Repo(path)
    except (NotGitRepository, UnsupportedExtension, UnsupportedVersion, ValueError) as error:
        raise OrkasError("bad_repo", f"Cannot open the repo {path} ({error}). Try a fresh clone.") from error


def _commit(repo: Repo, revision: str) -> Commit:
    try:
        return parse_commit(repo, revision)
    except AmbiguousShortId as error:
        raise OrkasError("unknown_ref", f"Several commits start with {revision}. Give more of it.") from error
    except (KeyError, *DAMAGE) as error:
        raise revisions.unknown(revision, repo.refs.allkeys()) from error


def _default_head(repo: Repo) -> ObjectID:
    try:
        return repo.head()
    except KeyError:
        return revisions.default_head(repo.get_refs())


def _list(repo: Repo, root: ObjectID, sizes: Sizes, counter: SizeCounter) -> list[SnapshotEntry]:
    entries: list[SnapshotEntry] = []
    trees = [("", root)]
    # Not `repo[tree]`, which would drop an entry whose name is repeated.
    items_of = cache(lambda tree: list(parse_tree(repo.object_store.get_raw(tree)[1], len(tree) // 2)))
    for parent, tree in trees:
        counter.add(size=sizes.of(tree))
        for raw_name, mode, raw_id in items_of(tree):
            name, id = os.fsdecode(raw_name), ObjectID(raw_id)
            if stat.S_ISDIR(mode):
                counter.add(folders=1)
                entries.append(SnapshotEntry(parent, name, "folder"))
                trees.append((entries[-1].path, id))
            elif S_ISGITLINK(mode):
                counter.add(folders=1)
                entries.append(SnapshotEntry(parent, name, "submodule", target=id.decode()))
            else:
                counter.add(files=1, size=sizes.of(id))
                entries.append(_blob_entry(repo, parent, name, mode, id, sizes.of(id)))
    return entries


def _blob_entry(repo: Repo, parent: str, name: str, mode: int, id: ObjectID, size: int) -> SnapshotEntry:
    content = partial(_content, repo, id)
    if stat.S_ISREG(mode):
        return SnapshotEntry(parent, name, "executable" if mode & stat.S_IXUSR else "file", content)
    if stat.S_ISLNK(mode) and size < MAX_LINK_BYTES:
        return SnapshotEntry(parent, name, "link", target=os.fsdecode(content()[0]))
    return SnapshotEntry(parent, name, "special")


def _content(repo: Repo, id: ObjectID) -> list[bytes]:
    with _reading():
        return [repo.object_store.get_raw(id)[1]]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (KeyError, *DAMAGE) as error:
        cause = "an object is missing, as in a partial clone" if isinstance(error, KeyError) else error
        message = f"The repo cannot be read ({cause}). Try a fresh, full clone."
        raise OrkasError("bad_repo", message) from error
