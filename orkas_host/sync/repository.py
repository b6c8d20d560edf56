"""The remote's branch, and this machine's copy of it. A commit has a manifest and its versions."""

import os
import stat
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from dulwich.client import GitClient, SendPackResult
from dulwich.file import FileLocked
from dulwich.objects import Blob, Commit, ObjectID, ShaFile, Tree
from dulwich.refs import Ref
from dulwich.repo import Repo

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import ensure_private_folder
from orkas_host.sync.encryption import SyncKey
from orkas_host.sync.manifest import SyncManifest

BRANCH = "orkas-sync"
MAX_PACKS = 30
MAX_QUOTED = 600
RACE_PAUSES = (0, 0.3, 1)

T = TypeVar("T")
_REF = Ref(f"refs/heads/{BRANCH}".encode())
_MANIFEST = "manifest"


class GitTransport(Protocol):
    def send(self, request: Callable[[GitClient, str], T]) -> T: ...


class SyncRepository:
    def __init__(self, folder: Path, remote: GitTransport, key: SyncKey) -> None:
        self.key = key
        self._remote = remote
        self._repo = _open_copy(folder)
        self._tip: ObjectID | None = None
        self._tree = Tree()

    def close(self) -> None:
        self._repo.close()

    def has_branch(self) -> bool:
        listed = self._remote.send(lambda client, path: client.get_refs(path.encode(), ref_prefix=[_REF]))
        return _REF in listed.refs

    def fetch(self) -> SyncManifest | None:
        """Return the remote's manifest, or None if the remote has no such branch."""
        store = self._repo.object_store

        def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
            return [refs[_REF]] if _REF in refs and refs[_REF] not in store else []

        def fetch(client: GitClient, path: str) -> ObjectID | None:
            return client.fetch(path, self._repo, wants, ref_prefix=[_REF]).refs.get(_REF)

        return self._read(self._remote.send(fetch))

    def last_fetched(self) -> SyncManifest:
        if (manifest := self._read(self._repo.refs.as_dict().get(_REF))) is None:
            raise OrkasError("not_fetched", "The cache has no copy of the remote. Run: orkas sync now")
        return manifest

    def earlier_content_of(self, version: str) -> bytes:
        """Return a version from the history, or nothing if the remote has dropped that."""
        for entry in self._repo.get_walker([self._tip] if self._tip else []):
            if isinstance(tree := self._repo[entry.commit.tree], Tree) and version.encode() in tree:
                return self._decrypted(tree, version)
        return b""

    def content_of(self, version: str) -> bytes:
        return self._decrypted(self._tree, version)

    def _decrypted(self, tree: Tree, version: str) -> bytes:
        with suppress(KeyError):
            blob = self._repo[tree[version.encode()][1]]
            if (content := self.key.decrypt(version, blob.as_raw_string())) is not None:
                return content
        raise OrkasError(
            "tampered",
            f"The branch {BRANCH} does not open with this key. It was tampered with, or has another key. "
            "Nothing was changed.",
        )

    def holds(self, version: str) -> bool:
        return version.encode() in self._tree

    def push(self, manifest: SyncManifest, contents: Mapping[str, bytes]) -> bool:
        """Push the new `contents`, by their versions. Return False if another machine has pushed first."""
        old, new, said = self._tip, self._commit(manifest, contents), bytearray()

        def update(refs: dict[Ref, ObjectID]) -> dict[Ref, ObjectID]:
            return {_REF: new} if refs.get(_REF) == old else {}

        def push(client: GitClient, path: str) -> SendPackResult:
            return client.send_pack(path.encode(), update, self._repo.generate_pack_data, said.extend)  # type: ignore[arg-type]

        try:
            result = self._remote.send(push)
            refusal = (result.ref_status or {}).get(_REF)
            if not refusal and result.refs.get(_REF) == new:
                self._read(new)
                return True
            words = " ".join(said[-MAX_QUOTED:].decode(errors="replace").split())
            failure = OrkasError(
                "push_failed", f"The remote has refused the push: {refusal}. {words}".strip()
            )
        except FileLocked as error:
            lock = os.fsdecode(error.lockfilename)
            failure = OrkasError("push_failed", f"The remote is locked. If no sync is running, delete {lock}")
        except OrkasError as error:
            failure = error
        for seconds in RACE_PAUSES:  # The push that has won may not have ended yet.
            time.sleep(seconds)
            self.fetch()
            if self._tip != old:
                return False
        raise failure

    def _read(self, tip: ObjectID | None) -> SyncManifest | None:
        self._tip, self._tree = tip, Tree()
        if tip is None:
            return None
        with suppress(KeyError):
            if isinstance(commit := self._repo[tip], Commit) and isinstance(
                tree := self._repo[commit.tree], Tree
            ):
                self._tree = tree
        manifest = SyncManifest.decode(self.content_of(_MANIFEST))
        if self._repo.refs.as_dict().get(_REF) != tip:
            self._repo.refs[_REF] = tip
            if len(self._repo.object_store.packs) > MAX_PACKS:
                self._repo.object_store.repack()
        return manifest

    def _commit(self, manifest: SyncManifest, contents: Mapping[str, bytes]) -> ObjectID:
        tree, commit, objects = Tree(), Commit(), list[ShaFile]()
        for name, content in {**contents, _MANIFEST: manifest.encode()}.items():
            objects.append(blob := Blob.from_string(self.key.encrypt(name, content)))
            tree.add(name.encode(), stat.S_IFREG | 0o644, blob.id)
        for version in filter(self.holds, manifest.versions - contents.keys()):
            tree.add(version.encode(), *self._tree[version.encode()])
        commit.tree, commit.parents, commit.message = tree.id, [self._tip] if self._tip else [], b"Sync\n"
        commit.author = commit.committer = b"orkas <sync@orkas.invalid>"
        commit.author_time = commit.commit_time = int(time.time())
        commit.author_timezone = commit.commit_timezone = 0
        self._repo.object_store.add_objects([(each, None) for each in (*objects, tree, commit)])
        return commit.id


def _open_copy(folder: Path) -> Repo:
    """The caller has the lock for syncs, so a lock file of git's is a killed command's."""
    for stale in (*folder.glob("refs/heads/*.lock"), *folder.glob("objects/pack/*.lock")):
        stale.unlink()
    with suppress(Exception), Repo(folder, bare=True) as repo:  # It is a cache, however it is damaged.
        for pack in repo.object_store.packs:
            pack.check_length_and_checksum()
        if all(tip in repo for tip in repo.refs.as_dict().values()) and (folder / "objects/pack").is_dir():
            return Repo(folder, bare=True)
    delete_tree(folder)
    return Repo.init_bare(ensure_private_folder(folder))
