"""Defines tools, their plans and results, and the decisions about a call."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

PLUGIN = "plugin"
PLUGIN_SEPARATOR = "__"
"""This stands between a plugin's name and its tool's."""

REMOTE = "on"
"""A call that works on another machine has a resolved argument of this name, which says where."""

PLAN_OUTDATED = "changed"
"""A result has this code if its call did nothing, because its plan no longer held."""


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
    blocks: Sequence[Mapping[str, Any]] | None = None
    """These are MCP content blocks, such as images. If there are any, they replace `text`."""
    structured: Any = None
    code: str = field(default="", compare=False)
    """If the host has refused or failed the call, this is the error code that a command would give."""
    images: tuple[Image, ...] = ()
    """The host's own agent gets `text` and these images in place of the blocks."""
    asks_to_repeat: bool = False
    """The call failed for a reason that its next plan removes, and is safe to make again."""

    @property
    def content(self) -> Sequence[Mapping[str, Any]]:
        return [{"type": "text", "text": self.text}] if self.blocks is None else self.blocks

    @property
    def content_with_data(self) -> Sequence[Mapping[str, Any]]:
        """Add the structured data as text unless the text has it, since many models are shown only text."""
        texts = [block["text"] for block in self.content if block["type"] == "text"]
        if self.structured is None or _holds_data(texts, self.structured):
            return self.content
        return [*self.content, {"type": "text", "text": json.dumps(self.structured, ensure_ascii=False)}]


def _holds_data(texts: Sequence[str], data: Any) -> bool:
    """Return whether a text is the data's JSON, or the texts have all of its values in their order."""
    for text in texts:
        with suppress(ValueError, RecursionError):
            if json.loads(text) == data:
                return True
    whole, at = "\n".join(texts), 0
    for value in _values_in(data):
        if (at := whole.find(value, at)) < 0:
            return False
        at += len(value)
    return True


def _values_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values_in(item)
    else:
        yield data if isinstance(data, str) else json.dumps(data)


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
    """Each argument has a JSON Schema."""
    required: tuple[str, ...] = ()
    read_only: bool = False
    delegates: bool = False
    """Such a tool only has another agent work. Its calls run together, and are resumed after a crash."""

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": dict(self.parameters),
            "required": list(self.required),
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class ResolvedArgument:
    """Says what an argument refers to, however it was spelled."""

    names: tuple[str, ...]
    """Each of these names it and nothing else. The first is the one to show."""
    aliases: tuple[str, ...] = ()
    """Each of these could name something else too."""
    is_private: bool = False
    """A private argument is matched against rules, and never recorded."""


@dataclass(frozen=True)
class Permission:
    """A right that a call needs, and that only the user can give."""

    kind: str
    question: str
    subject: str = ""
    """A grant would be for this. Without a subject, an answer holds for this call alone."""
    origin: str = ""
    """The origin says where the subject comes from. A grant lapses when it changes."""
    details: Sequence[str] = field(default=(), compare=False)
    """These lines are shown before the question."""
    wider: str = ""
    """A grant for this subject, which includes the one above, will do as well."""
    terms: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The user agrees to these texts, by label. A grant lapses when one of them changes."""
    ends_with_run: bool = False
    """If this is true, the user cannot answer "always"."""
    form: Mapping[str, Any] | None = field(default=None, compare=False)
    """The user fills in the fields of this JSON Schema."""
    tool_groups: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The user may grant any of a connector's tools with this one. Each is in the group that it declares."""
    tool_terms: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Plan:
    """Says what a call would do. Making a plan changes nothing."""

    execute: Callable[[ProgressCallback], Awaitable[ToolResult]] = field(compare=False)
    resolved_arguments: Mapping[str, ResolvedArgument] = field(default_factory=dict)
    permissions: tuple[Permission, ...] = ()
    prepare: Callable[[], Awaitable[None]] | None = field(default=None, compare=False)
    """This step has effects, such as starting a server, but the call's permissions are unknown without it.

    The pipeline takes it unless the policy or a guard refuses the call, and then plans the call again.
    """


class PlanError(Exception):
    """Wraps why a call has no plan, so that its record still says what it was about."""

    def __init__(self, cause: Exception, resolved_arguments: Mapping[str, ResolvedArgument]) -> None:
        self.cause, self.resolved_arguments = cause, resolved_arguments


Planner = Callable[..., Awaitable[Plan]]
"""A planner takes a call's arguments by keyword."""


@dataclass(frozen=True)
class Tool:
    signature: Signature
    plan: Planner


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: Mapping[str, Any]
    resolved_arguments: Mapping[str, ResolvedArgument] = field(default_factory=dict)
    permissions: tuple[Permission, ...] = ()

    @property
    def targets(self) -> dict[str, str]:
        """Return what the arguments resolved to, as it is shown and recorded."""
        return {name: each.names[0] for name, each in self.resolved_arguments.items() if not each.is_private}


@dataclass(frozen=True)
class Decision:
    allowed: bool
    by: str
    reason: str = ""
    """The reason tells the model why the call is refused, and what the user can do."""
    values: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    """The user has filled in a form with these."""


@dataclass(frozen=True)
class ApprovalQuestion:
    permissions: tuple[Permission, ...]
