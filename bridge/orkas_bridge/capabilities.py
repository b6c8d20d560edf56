"""What the bridge needs from the host, for one run. The bridge decides nothing itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class ToolListing:
    name: str
    description: str
    schema: Mapping[str, Any]
    read_only: bool


@dataclass(frozen=True)
class ToolReply:
    content: Sequence[Mapping[str, Any]]
    """MCP's content blocks."""
    structured: Any
    is_error: bool


class ProgressReporter(Protocol):
    async def __call__(
        self, message: str | None, done: float | None = None, total: float | None = None, /
    ) -> None: ...


@dataclass(frozen=True)
class SkillListing:
    id: str
    description: str


@dataclass(frozen=True)
class SkillFiles:
    manifest: bytes
    body: str
    """The manifest without its frontmatter."""
    others: Mapping[str, Path]


class Capabilities(Protocol):
    def tools(self) -> Sequence[ToolListing]: ...

    async def call(self, name: str, arguments: Mapping[str, Any], tell: ProgressReporter) -> ToolReply:
        """`tell` takes what the call is waiting for or how far it is, whenever that changes."""

    def instructions(self, room: int) -> str:
        """At most `room` characters, once escaped as JSON. Like the methods below, it may block."""

    def skills(self) -> Sequence[SkillListing]: ...

    def skill_files(self, id: str, most: int) -> SkillFiles | None:
        """None if the skill is gone, or has over `most` files."""
