"""Tools, calls, and what can be said about a call."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Signature:
    name: str
    description: str
    parameters: Mapping[str, Mapping[str, Any]]
    """A JSON Schema for each argument."""
    required: tuple[str, ...]
    read_only: bool

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": dict(self.parameters),
            "required": list(self.required),
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class Meaning:
    """What an argument refers to, however it was spelled."""

    names: tuple[str, ...]
    """Each names this and nothing else. The first is the one to show."""
    aliases: tuple[str, ...] = ()
    """Each could name something else too."""


@dataclass(frozen=True)
class Need:
    """A right that a call needs, and that only the user can give."""

    kind: str
    question: str
    subject: str = ""
    """What a grant would be for. Without one, an answer holds for this call alone."""
    origin: str = ""
    """Where the subject comes from. A grant lapses when this changes."""
    details: Sequence[str] = field(default=(), compare=False)
    """Lines to show before the question."""


@dataclass(frozen=True)
class Plan:
    """What a call would do. Making one changes nothing."""

    execute: Callable[[], Awaitable[ToolResult]] = field(compare=False)
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    needs: tuple[Need, ...] = ()


@dataclass(frozen=True)
class Tool:
    signature: Signature
    plan: Callable[..., Awaitable[Plan]]
    """Takes the arguments by keyword."""


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: Mapping[str, Any]
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    needs: tuple[Need, ...] = ()

    @property
    def targets(self) -> dict[str, str]:
        """What the arguments resolved to, as it is shown and recorded."""
        return {name: meaning.names[0] for name, meaning in self.meanings.items()}


@dataclass(frozen=True)
class Decision:
    allowed: bool
    by: str
    reason: str = ""
    """For the model, if the call is refused: why, and what the user can do."""


@dataclass(frozen=True)
class Question:
    needs: tuple[Need, ...]
