"""What each agent's module provides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from orkas_host.engine.events import ExternalEvent

SERVER = "orkas"
"""The bridge's name in every agent. One for a run takes the place of one that is there for good."""

Environment = Mapping[str, str]
Fields = Mapping[str, Any]


@dataclass(frozen=True)
class BridgeCommand:
    """How an agent starts it. Nothing here is secret."""

    program: str
    arguments: tuple[str, ...]
    variables: Mapping[str, str]
    tools: tuple[str, ...]
    seconds: int
    """Enough for the user to answer, and for the call then to run."""

    @property
    def entry(self) -> dict[str, Any]:
        """The fields that nearly all agents share."""
        variables = {"env": dict(self.variables)} if self.variables else {}
        return {"command": self.program, "args": list(self.arguments), **variables}


@dataclass(frozen=True)
class ConfigEntry:
    """What `connect` puts in a config file. A text is an item for the list at `path`."""

    file: Path
    path: tuple[str, ...]
    value: dict[str, Any] | str


@dataclass(frozen=True)
class Injection:
    options: Sequence[str] = ()
    """They go before the user's own."""
    variables: Mapping[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """For the user, once the run has ended."""


class ExternalAgent(Protocol):
    def settings(self, bridge: BridgeCommand, environment: Environment) -> Sequence[ConfigEntry]:
        """The first is the bridge's entry."""

    def skill_folder(self, environment: Environment) -> Path: ...


class CommandLineAgent(ExternalAgent, Protocol):
    def injected(
        self, bridge: BridgeCommand, environment: Environment, own: Path
    ) -> AbstractContextManager[Injection]:
        """For one run, whose files go in `own`. It pre-approves the bridge's tools, and nothing else."""

    def headless(self, options: Sequence[str], session: str | None) -> list[str]:
        """The arguments for one turn, with its task on stdin and lines of JSON on stdout."""

    def events(self, line: Fields) -> Iterator[ExternalEvent]:
        """It may raise `LookupError` or `TypeError` for a line that is not as it knows them."""


def text_of(content: object) -> str:
    """Of MCP's content blocks, or of a text in their place."""
    if isinstance(content, list):
        return "\n".join(each.get("text", f"[{each.get('type')}]") for each in content)
    return str(content or "")
