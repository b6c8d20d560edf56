"""Tools, calls, and what can be said about a call."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from orkas_host.engine.events import Image

PLUGIN = "plugin"
PLUGINS_MARK = "__"
"""Stands between a plugin's name and its tool's."""

_PLAIN: dict[type, dict[str, object]] = {
    str: {"type": "string", "description": ""},
    dict: {"type": "object", "additionalProperties": True, "description": ""},
}


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
    blocks: Sequence[Mapping[str, Any]] | None = None
    """MCP's content blocks, such as images. If there are any, they stand in the place of `text`."""
    structured: Any = None
    code: str = field(default="", compare=False)
    """For a call that the host has refused or failed: the code that a command would give."""
    images: tuple[Image, ...] = ()
    """For the host's own agent, whose results are made `text` and these."""
    asks_to_repeat: bool = False
    """The call has failed for want of something that its next plan provides, and is safe to make again."""

    @property
    def content(self) -> Sequence[Mapping[str, Any]]:
        return [{"type": "text", "text": self.text}] if self.blocks is None else self.blocks


class ProgressCallback(Protocol):
    """Tells the caller what its call is waiting for, or how far it is."""

    async def __call__(
        self, message: str | None, done: float | None = None, total: float | None = None, /
    ) -> None: ...


@dataclass(frozen=True)
class Signature:
    name: str
    description: str
    parameters: Mapping[str, Mapping[str, Any]]
    """A JSON Schema for each argument."""
    required: tuple[str, ...]
    read_only: bool
    delegates: bool = False
    """Whether it only has another agent work. Such calls run together, and are taken up after a crash."""

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": dict(self.parameters),
            "required": list(self.required),
            "additionalProperties": False,
        }

    def plainly_takes(self, arguments: Mapping[str, Any]) -> bool:
        """True for most valid calls, in a tenth of a validator's time."""
        return all(name in arguments for name in self.required) and all(
            self._plain_types.get(name) is type(value) for name, value in arguments.items()
        )

    @cached_property
    def _plain_types(self) -> dict[str, type]:
        """Of the parameters that have no condition but their type."""
        schemas = {name: {**each, "description": ""} for name, each in self.parameters.items()}
        return {name: kind for name in schemas for kind, plain in _PLAIN.items() if schemas[name] == plain}


@dataclass(frozen=True)
class ResolvedArgument:
    """What an argument refers to, however it was spelled."""

    names: tuple[str, ...]
    """Each names this and nothing else. The first is the one to show."""
    aliases: tuple[str, ...] = ()
    """Each could name something else too."""
    is_private: bool = False
    """Then it is for rules alone, and is never recorded."""


@dataclass(frozen=True)
class Permission:
    """A right that a call needs, and that only the user can give."""

    kind: str
    question: str
    subject: str = ""
    """What a grant would be for. Without one, an answer holds for this call alone."""
    origin: str = ""
    """Where the subject comes from. A grant lapses when this changes."""
    details: Sequence[str] = field(default=(), compare=False)
    """Lines to show before the question."""
    wider: str = ""
    """A subject that includes this one, and whose grant will do as well."""
    terms: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What the user agrees to, by label. A grant lapses when one of these changes."""
    ends_with_run: bool = False
    """Whether "always" is no answer."""


@dataclass(frozen=True)
class Plan:
    """What a call would do. Making one changes nothing."""

    execute: Callable[[ProgressCallback], Awaitable[ToolResult]] = field(compare=False)
    meanings: Mapping[str, ResolvedArgument] = field(default_factory=dict)
    needs: tuple[Permission, ...] = ()


class PlanError(Exception):
    """Wraps why a call has no plan, so that its record still says what it was about."""

    def __init__(self, cause: Exception, meanings: Mapping[str, ResolvedArgument]) -> None:
        self.cause, self.meanings = cause, meanings


Planner = Callable[..., Awaitable[Plan]]
"""Takes a call's arguments by keyword."""


@dataclass(frozen=True)
class Tool:
    signature: Signature
    plan: Planner


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: Mapping[str, Any]
    meanings: Mapping[str, ResolvedArgument] = field(default_factory=dict)
    needs: tuple[Permission, ...] = ()

    @property
    def targets(self) -> dict[str, str]:
        """What the arguments resolved to, as it is shown and recorded."""
        return {name: each.names[0] for name, each in self.meanings.items() if not each.is_private}


@dataclass(frozen=True)
class Decision:
    allowed: bool
    by: str
    reason: str = ""
    """For the model, if the call is refused: why, and what the user can do."""


@dataclass(frozen=True)
class ApprovalQuestion:
    needs: tuple[Permission, ...]
