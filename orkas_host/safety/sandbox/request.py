"""What a tool asks `SandboxBuilder` for. Every child also gets the workspace and the toolchains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orkas_host.safety.sandbox.paths import Access


@dataclass(frozen=True)
class SandboxRequest:
    owner: str = ""
    """An agent has one cache folder for each owner, such as a package."""
    paths: Mapping[str, Access] = field(default_factory=dict)
    """The host itself gives these to the child, or keeps them from it."""
    never_writable: Sequence[str] = ()
    """These real paths are read-only even inside the user's writable folders."""
    listable: Sequence[str] = ()
    interpreters: Sequence[str] = ()
    toolchain: Sequence[str] = ()
    """These files of the user's are readable only if they pass the checks on a toolchain's files."""
    variables: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    """The request is refused if the child could not read this folder."""
    removable: Sequence[str] = ()
    """The user has agreed to delete these folders, with the repos in them."""
    may_delete_refs: bool = False
    data: Path | None = None
    """The child may write this folder of its plugin's."""
