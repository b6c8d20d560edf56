"""A plugin is a function of a scope and its config. All that it adds is undone when the scope closes."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Any, TypeVar

from anyio.to_thread import run_sync

from orkas_host.engine.events import Event
from orkas_host.engine.hooks import AfterCall, BeforeCall, BeforeRequest, HaltError, Hooks, settled
from orkas_host.engine.model import Candidate, Provider
from orkas_host.engine.pipeline import Guard
from orkas_host.engine.tools import (
    PLUGIN,
    PLUGINS_MARK,
    Permission,
    Plan,
    Planner,
    ProgressCallback,
    Signature,
    Tool,
    ToolResult,
)

T = TypeVar("T")

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class AgentInfo:
    name: str
    workspace: Path
    conversation: str


@dataclass(frozen=True)
class Registrations:
    tools: list[Tool] = field(default_factory=list)
    sections: list[tuple[str, str]] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    observers: list[Callable[[Event], object]] = field(default_factory=list)
    before_request: list[BeforeRequest] = field(default_factory=list)
    before_call: list[BeforeCall] = field(default_factory=list)
    after_call: list[AfterCall] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Sequence["Registrations"]) -> "Registrations":
        return cls(**{name: [each for part in parts for each in vars(part)[name]] for name in vars(cls())})

    @property
    def hooks(self) -> Hooks:
        return Hooks(self.before_request, self.before_call, self.after_call)


class Scope:
    """What a plugin is given. Nothing here reaches the policy, a grant or another plugin's tools."""

    def __init__(self, name: str, additions: Registrations, agent: AgentInfo | None = None) -> None:
        self.name = name
        self.agent = agent
        """None in the host's scope, which serves every agent."""
        self._additions = additions
        self._undoing = AsyncExitStack()

    def tool(self, signature: Signature, function: Callable[..., Any]) -> None:
        """`function` takes the arguments by keyword, and gives text or a `ToolResult`.

        The model knows the tool as `SCOPE__NAME`. Unless it is read-only, a call asks the user.
        """
        name = f"{self.name}{PLUGINS_MARK}{signature.name}"
        if not _TOOL_NAME.fullmatch(name) or any(
            name == each.signature.name for each in self._additions.tools
        ):
            raise ValueError(
                f"the tool name {name} is taken, or is not up to 64 letters, digits, '_' and '-'"
            )
        need = Permission(PLUGIN, f"The plugin {self.name} can do whatever you can.", name)

        async def plan(**arguments: Any) -> Plan:
            return Plan(partial(_called, function, arguments), needs=() if signature.read_only else (need,))

        self._add(self._additions.tools, Tool(replace(signature, name=name, delegates=False), plan))

    def section(self, text: str, name: str = "") -> None:
        """A part of the prompt. A plugin that has several names them."""
        self._add(self._additions.sections, (f"{self.name}.{name}" if name else self.name, text))

    def provider(self, name: str, provider: Provider) -> None:
        whose = f"{self.name} {name}"
        self._add(self._additions.candidates, Candidate(name, provider, name, whose, whose))

    def guard(self, guard: Guard) -> None:
        self._add(self._additions.guards, _blaming(self.name)(guard))

    def on_event(self, observer: Callable[[Event], object]) -> None:
        self._add(self._additions.observers, observer)

    def before_request(self, hook: BeforeRequest) -> None:
        self._add(self._additions.before_request, self._blamed(hook))

    def before_call(self, hook: BeforeCall) -> None:
        self._add(self._additions.before_call, self._blamed(hook))

    def after_call(self, hook: AfterCall) -> None:
        self._add(self._additions.after_call, self._blamed(hook))

    def on_close(self, cleanup: Callable[[], object]) -> None:
        self._undoing.push_async_callback(lambda: settled(cleanup()))

    async def aclose(self) -> None:
        await self._undoing.aclose()

    def _blamed(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        async def blamed(*arguments: object) -> Any:
            with _blaming(self.name):
                return await settled(hook(*arguments))

        return blamed

    def _add(self, items: list[T], item: T) -> None:
        items.append(item)
        self._undoing.callback(items.remove, item)


class BuiltinScope(Scope):
    """For the host's own plugins, whose tools keep their names and say for themselves what they need."""

    def own_tools(self, planners: Iterable[tuple[Signature, Planner]]) -> None:
        for signature, plan in planners:
            self._add(self._additions.tools, Tool(signature, plan))

    def own_candidate(self, candidate: Candidate) -> None:
        self._add(self._additions.candidates, candidate)

    def _blamed(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        return hook


Plugin = Callable[[Scope, Mapping[str, Any]], object]


def fault_of(plugin: str, error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"The plugin {plugin} has failed at {place.filename}:{place.lineno}: {type(error).__name__}: {error}"
    )


@contextmanager
def _blaming(plugin: str) -> Iterator[None]:
    try:
        yield
    except HaltError:
        raise
    except Exception as error:
        raise HaltError(fault_of(plugin, error)) from error


async def _called(
    function: Callable[..., Any], arguments: Mapping[str, Any], _tell: ProgressCallback
) -> ToolResult:
    call = partial(function, **arguments)
    try:
        result = await (call() if iscoroutinefunction(function) else run_sync(call, abandon_on_cancel=True))
    except Exception as error:
        return ToolResult(f"{type(error).__name__}: {error}", is_error=True)
    return result if isinstance(result, ToolResult) else ToolResult(str(result))
