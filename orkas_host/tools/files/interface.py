"""What the file tools need of a file, on this machine or on another.

A text is handed over whole. The tools cut, match and edit it where all secrets are known.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from orkas_host.base.secret_table import Secret
from orkas_host.engine.tools import Permission, ResolvedArgument
from orkas_host.safety.permissions.rules import PolicyRule

Purpose = Literal["list", "read", "write"]


@dataclass(frozen=True)
class Location:
    typed: str
    real: str
    shown: str
    is_temporary: bool
    resolved: dict[str, ResolvedArgument]
    permissions: tuple[Permission, ...]


@dataclass(frozen=True)
class FileText:
    digest: str
    """This is the digest of the file's bytes."""
    text: str
    encoding: str


@dataclass(frozen=True)
class NamedText:
    name: str
    text: str


@dataclass(frozen=True)
class MatchingFiles:
    texts: list[NamedText]
    """These are masked."""
    notes: tuple[str, ...] = ()
    """The last batch says what was not searched."""
    stopped_by: Literal["", "matches", "time"] = ""


class WorkspaceFile(Protocol):
    """This is a file or a folder that the agent may use for the purpose that it was located for."""

    location: Location

    async def stat(self) -> str:
        """Describe it, with a folder's entries."""

    async def search(self, glob: str) -> str:
        """List the files in it that match."""

    def grep(self, pattern: str, glob: str, rules: Sequence[PolicyRule]) -> AsyncIterator[MatchingFiles]:
        """Yield the files that match, in batches, without those that `rules` keep from being read."""

    async def image(self) -> str:
        """Return it in base64."""

    async def text(self) -> FileText:
        """Return its masked text, which is taken out of a document if it is one."""

    async def source(self) -> tuple[FileText | None, list[Secret]]:
        """Return its text as it is saved, if it exists, and the secrets that its machine knows in that."""

    async def store(self, text: str, encoding: str, replacing: str | None) -> str:
        """Save a text if the file still has the digest `replacing`, and return the new digest."""


class Files(Protocol):
    async def locate(self, typed: str, purpose: Purpose) -> WorkspaceFile:
        """Raise an error if the sandbox does not allow that."""
