"""Resolve a branch, tag or commit that the user has named."""

import difflib
import re
from collections.abc import Iterable, Mapping

from dulwich.objects import ObjectID
from dulwich.refs import Ref

from orkas_host.base.errors import OrkasError

Refs = Mapping[Ref, ObjectID]

_COMMIT = re.compile(r"[0-9a-fA-F]{4,40}")


def default_head(refs: Refs) -> ObjectID:
    """Return HEAD, or the obvious branch if HEAD names one that was never pushed."""
    branches = [name for name in refs if name.startswith(b"refs/heads/")]
    if not branches and b"HEAD" not in refs:
        raise OrkasError("empty_repo", "The repo has no commits. Commit the skills first.")
    only_branch = branches if len(branches) == 1 else []
    for name in (b"HEAD", b"refs/heads/main", b"refs/heads/master", *only_branch):
        if name in refs:
            return refs[Ref(name)]
    raise OrkasError("unknown_ref", "The repo has no default branch. Name one with --ref.")


def named(refs: Refs, ref: str) -> ObjectID | None:
    names = (Ref(f"{prefix}{ref}".encode()) for prefix in ("", "refs/", "refs/tags/", "refs/heads/"))
    return next((refs[name] for name in names if name in refs), None)


def split_ref(refs: Refs, browser_path: str) -> tuple[str, str]:
    """Split a browser URL's `REF/SUBFOLDER`, in which both may hold slashes."""
    parts = browser_path.split("/")
    cut = next((n for n in range(len(parts), 0, -1) if named(refs, "/".join(parts[:n]))), 1)
    return "/".join(parts[:cut]), "/".join(parts[cut:])


def could_be_commit(ref: str) -> bool:
    return bool(_COMMIT.fullmatch(ref))


def unknown(ref: str, known: Iterable[bytes]) -> OrkasError:
    prefixes = (b"refs/heads/", b"refs/tags/")
    names = [name.decode(errors="replace").split("/", 2)[2] for name in known if name.startswith(prefixes)]
    close = difflib.get_close_matches(ref, names) or sorted(names)[:5]
    hint = f" It has {', '.join(close)}." if close else ""
    return OrkasError("unknown_ref", f"The repo has no branch, tag or commit {ref!r}.{hint}")
