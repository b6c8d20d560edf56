"""Fetching one commit of a remote repo into a scratch repo."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from dulwich.client import HTTPProxyUnauthorized, HTTPUnauthorized
from dulwich.config import Config, StackedConfig, apply_instead_of
from dulwich.errors import GitProtocolError, NotGitRepository
from dulwich.objects import ObjectID
from dulwich.repo import Repo

from orkas_host.base.errors import OrkasError
from orkas_pkg import git_tree, revisions
from orkas_pkg.git_sizes import refuse_oversized_pack
from orkas_pkg.https import http_client
from orkas_pkg.limits import Tally
from orkas_pkg.progress import Progress
from orkas_pkg.snapshot import Snapshot
from orkas_pkg.source import Source, parse
from orkas_pkg.ssh import LauncherVendor, ssh_client

_FAILURES = (GitProtocolError, HTTPProxyUnauthorized, ConnectionError, *git_tree.DAMAGE)


def remote_snapshot(
    source: Source, ref: str | None, scratch: Path, progress: Progress, stack: ExitStack
) -> Snapshot:
    try:
        config = StackedConfig.default()
    except ValueError as error:
        raise OrkasError("bad_git_config", f"Your git config cannot be read ({error}). Repair it.") from error
    mirror = replace(parse(apply_instead_of(config, source.address)), tail=source.tail)
    if mirror.kind == "local":
        return git_tree.local_snapshot(Path(mirror.address), ref, stack, source.tail)
    repo = stack.enter_context(Repo.init_bare(scratch, mkdir=True))
    fetch = _Fetch(mirror, config, repo, ref, progress)
    fetch.run()
    snapshot = git_tree.snapshot_of(repo, fetch.revision, stack)
    return replace(snapshot, ref=fetch.ref, subfolder=fetch.subfolder)


class _Fetch:
    def __init__(
        self, source: Source, config: Config, repo: Repo, ref: str | None, progress: Progress
    ) -> None:
        self.ref = ref
        self.subfolder = ""
        self.revision = ""
        self._source = source
        self._config = config
        self._repo = repo
        self._progress = progress
        self._needs_history = False

    def run(self) -> None:
        try:
            self._download(depth=1)
        except OrkasError as error:
            # Some servers send only the commits that they advertise.
            if not (self._needs_history and error.code == "fetch_failed"):
                raise
        if self._needs_history and self.revision.encode() not in list(self._repo.object_store):
            self._progress.step(f"Looking for {self.revision} in the repo's history")
            self._download(depth=None)

    def _wants(self, refs: revisions.Refs, depth: int | None = None) -> list[ObjectID]:
        if depth is None:
            return sorted(set(refs.values()))
        if self._source.tail:
            pasted_ref, self.subfolder = revisions.split_tail(refs, self._source.tail)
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

    def _download(self, depth: int | None) -> None:
        pack, commit, abort = self._repo.object_store.add_pack()
        tally = Tally()

        def receive(data: bytes) -> int:
            tally.add(size=len(data))
            self._progress.detail(f"{tally.size / 1e6:.1f} MB")
            return pack.write(data)

        with ExitStack() as stack:
            stack.push(lambda failure, *_: abort() if failure else None)
            vendor = LauncherVendor(stack)
            with self._worded(vendor):
                is_ssh = self._source.kind == "ssh"
                client, path = (
                    ssh_client(self._source.address, self._config, vendor)
                    if is_ssh
                    else http_client(self._source, self._config, stack)
                )
                walker = self._repo.get_graph_walker()
                client.fetch_pack(
                    path, self._wants, walker, receive, depth=depth, ref_prefix=self._prefixes()
                )
                if tally.size:
                    pack.flush()
                    refuse_oversized_pack(pack)
                commit()

    def _prefixes(self) -> list[bytes]:
        """Hosts keep thousands of refs for pull requests, which are not worth listing."""
        wanted = [b"HEAD", b"refs/heads/"]
        if self.ref or self._source.tail:
            wanted += [b"refs/tags/", f"refs/{(self.ref or 'tags/').removeprefix('refs/')}".encode()]
        return wanted

    @contextmanager
    def _worded(self, vendor: LauncherVendor) -> Iterator[None]:
        shown = self._source.shown
        try:
            yield
        except (NotGitRepository, HTTPUnauthorized) as error:
            raise OrkasError(
                "repo_not_found",
                f"There is no repo at {shown}, or it is private. For a private one, use its ssh URL.",
            ) from error
        except _FAILURES as error:
            cause = vendor.complaint() or _cause(error)
            raise OrkasError(
                "fetch_failed",
                f"Cannot fetch {shown}: {cause.rstrip('.')}. Check the address, your access and the network.",
            ) from error


def _cause(error: BaseException) -> str:
    """The innermost error is the readable one: `Connection refused`, not a pool's retry count."""
    while inner := error.__cause__:
        error = inner
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, ValueError | AssertionError):
        return "the server does not answer as a git server does"
    return re.sub(r"//[^/@\s]+@", "//", str(error))
