"""Declares what the bridge needs from the host for one run. The bridge decides nothing itself."""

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
    """These are MCP content blocks."""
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
    """The body is the manifest without its frontmatter."""
    other_files: Mapping[str, Path]


@dataclass(frozen=True)
class PromptListing:
    name: str
    description: str
    hint: str
    """This says which arguments it takes."""


class Capabilities(Protocol):
    def tools(self) -> Sequence[ToolListing]: ...

    async def call(
        self, name: str, arguments: Mapping[str, Any], report_progress: ProgressReporter
    ) -> ToolReply:
        """Call a tool, and report whenever its progress, or what it waits for, changes."""

    def instructions(self, limit: int) -> str:
        """Return at most `limit` characters, once escaped as JSON. This and the next methods may block."""

    def skills(self) -> Sequence[SkillListing]: ...

    def skill_files(self, id: str, max_files: int) -> SkillFiles | None:
        """Return None if the skill is gone, or has over `max_files` files."""

    def prompts(self) -> Sequence[PromptListing]: ...

    def prompt_text(self, name: str, arguments: str | None) -> str | None:
        """Return None if there is no such prompt. Without `arguments`, the agent wants it as a template."""
