"""What the file tools need of a file, on this machine or on another.

The other machine does not know this one's secrets. So a part of a text comes with what surrounds it, and
a file is changed here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from orkas_host.base.excerpts import Excerpt
from orkas_host.base.secret_table import Secret
from orkas_host.engine.tools import Permission, ResolvedArgument
from orkas_host.safety.permissions.rules import PolicyRule

Purpose = Literal["list", "read", "write"]


@dataclass(frozen=True)
class FileLocation:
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
class FilePage:
    digest: str
    start: int
    stop: int
    file_length: int
    heading: str
    excerpt: Excerpt


@dataclass(frozen=True)
class MatchingLine:
    place: str
    excerpt: Excerpt


@dataclass(frozen=True)
class GrepResult:
    lines: list[MatchingLine]
    notes: tuple[str, ...]
    """These say what was not searched."""
    stopped_by: Literal["", "limit", "time"]


class WorkspaceFile(Protocol):
    """This is a file or a folder that the agent may use for the purpose that it was located for."""

    location: FileLocation

    async def stat(self) -> str:
        """Describe it, with a folder's entries."""

    async def search(self, glob: str) -> str:
        """List the files in it that match."""

    async def grep(self, pattern: str, glob: str, rules: Sequence[PolicyRule], limit: int) -> GrepResult:
        """Find up to `limit` lines, in the files that `rules` allow to be read."""

    async def image(self) -> str:
        """Return it in base64."""

    async def page(self, start: int, end: int | None, tokens: int) -> FilePage:
        """Return a part of its masked text, which is taken out of a document if it is one."""

    async def raw_text(self) -> tuple[FileText | None, list[Secret]]:
        """Return its text as it is saved, if it exists, and the secrets that its machine knows in that."""

    async def store(self, text: str, encoding: str, replacing: str | None) -> str:
        """Save a text if the file still has the digest `replacing`, and return the new digest."""


class WorkspaceFiles(Protocol):
    async def locate(self, typed: str, purpose: Purpose) -> WorkspaceFile:
        """Raise an error if the sandbox does not allow that."""
