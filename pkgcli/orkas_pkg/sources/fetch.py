"""Fetch one commit of a remote repo into a scratch repo."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from dulwich.client import GitClient
from dulwich.objects import ObjectID
from dulwich.repo import Repo

from orkas_host.base.errors import OrkasError
from orkas_host.base.progress import ProgressDisplay
from orkas_pkg.sources import git_tree, revisions
from orkas_pkg.sources.git_sizes import refuse_oversized_pack
from orkas_pkg.sources.limits import SizeCounter
from orkas_pkg.sources.remote import GitRemote
from orkas_pkg.sources.snapshot import Snapshot
from orkas_pkg.sources.source import Source


def remote_snapshot(
    source: Source, ref: str | None, scratch: Path, progress: ProgressDisplay, stack: ExitStack
) -> Snapshot:
    remote = GitRemote(source)
    if remote.source.kind == "local":
        return git_tree.local_snapshot(Path(remote.source.address), ref, stack, source.browser_path)
    repo = stack.enter_context(Repo.init_bare(scratch, mkdir=True))
    fetch = _Fetch(remote, repo, ref, progress)
    fetch.run()
    snapshot = git_tree.snapshot_of(repo, fetch.revision, stack)
    return replace(snapshot, ref=fetch.ref, subfolder=fetch.subfolder)


def remote_commit(source: Source, ref: str | None) -> str:
    remote = GitRemote(source)
    if remote.source.kind == "local":
        return git_tree.local_commit(Path(remote.source.address), ref)
    listed = remote.send(lambda client, path: client.get_refs(path.encode(), ref_prefix=_prefixes(ref)))
    refs = {name: tip for name, tip in listed.refs.items() if tip}
    if not ref:
        return revisions.default_head(refs).decode()
    if tip := revisions.named(refs, f"{ref}^{{}}") or revisions.named(refs, ref):  # A tag's commit first.
        return tip.decode()
    raise revisions.unknown(ref, refs)


def _prefixes(ref: str | None) -> list[bytes]:
    """Return the ref prefixes to list, which leave out the thousands of refs for pull requests."""
    asked = [b"refs/tags/", f"refs/{ref.removeprefix('refs/')}".encode()] if ref else []
    return [b"HEAD", b"refs/heads/", *asked]


class _Fetch:
    def __init__(self, remote: GitRemote, repo: Repo, ref: str | None, progress: ProgressDisplay) -> None:
        self.ref = ref
        self.subfolder = ""
        self.revision = ""
        self._remote = remote
        self._browser_path = remote.source.browser_path
        self._repo = repo
        self._progress = progress
        self._needs_history = False

    def run(self) -> None:
        try:
            self._remote.send(partial(self._download, depth=1))
        except OrkasError as error:
            # Some servers send only the commits that they advertise.
            if not (self._needs_history and error.code == "fetch_failed"):
                raise
        if self._needs_history and self.revision.encode() not in list(self._repo.object_store):
            self._progress.step(f"Looking for {self.revision} in the repo's history")
            self._remote.send(partial(self._download, depth=None))

    def _wants(self, refs: revisions.Refs, depth: int | None = None) -> list[ObjectID]:
        if depth is None:
            return sorted(set(refs.values()))
        if self._browser_path:
            pasted_ref, self.subfolder = revisions.split_ref(refs, self._browser_path)
            self.ref = self.ref or pasted_ref
        if tip := revisions.named(refs, self.ref) if self.ref else revisions.default_head(refs):
            self.revision = tip.decode()
            return [tip]
        assert self.ref
        if not revisions.could_be_commit(self.ref):
            raise revisions.unknown(self.ref, refs)
        return self._wants_for_commit(refs, self.ref.lower())

    def _wants_for_commit(self, refs: revisions.Refs, start: str) -> list[ObjectID]:
        tips = [tip for tip in set(refs.values()) if tip.startswith(start.encode())]
        if len(tips) == 1:
            self.revision = tips[0].decode()
            return tips
        self.revision = start
        self._needs_history = True
        return [ObjectID(start.encode())] if len(start) == 40 else []

    def _download(self, client: GitClient, path: str, depth: int | None) -> None:
        pack, commit, abort = self._repo.object_store.add_pack()
        counter = SizeCounter()

        def receive(data: bytes) -> int:
            counter.add(size=len(data))
            self._progress.detail(f"{counter.size / 1e6:.1f} MB")
            return pack.write(data)

        with ExitStack() as stack:
            stack.push(lambda failure, *_: abort() if failure else None)
            walker, prefixes = self._repo.get_graph_walker(), _prefixes(self.ref or self._browser_path)
            client.fetch_pack(path, self._wants, walker, receive, depth=depth, ref_prefix=prefixes)
            if counter.size:
                pack.flush()
                refuse_oversized_pack(pack)
            commit()
