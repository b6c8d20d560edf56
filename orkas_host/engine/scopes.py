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
from orkas_host.engine.hooks import AfterCall, BeforeCall, BeforeRequest, HaltError, Hooks, maybe_await
from orkas_host.engine.model import Candidate, Provider
from orkas_host.engine.pipeline import Guard
from orkas_host.engine.tools import (
    PLUGIN,
    PLUGIN_SEPARATOR,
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
class Registrations(Hooks):
    tools: list[Tool] = field(default_factory=list)
    sections: list[tuple[str, str]] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    observers: list[Callable[[Event], object]] = field(default_factory=list)

    @classmethod
    def merged(cls, parts: Sequence["Registrations"]) -> "Registrations":
        return cls(**{name: [each for part in parts for each in vars(part)[name]] for name in vars(cls())})


class Scope:
    """A plugin adds things through this. It cannot reach the policy, a grant or another plugin's tools."""

    def __init__(self, name: str, registrations: Registrations, agent: AgentInfo | None = None) -> None:
        self.name = name
        self.agent = agent
        """The agent is None in the host's scope, which serves every agent."""
        self._registrations = registrations
        self._cleanups = AsyncExitStack()

    def tool(self, signature: Signature, function: Callable[..., Any]) -> None:
        """Add a tool. `function` takes the arguments by keyword, and returns text or a `ToolResult`.

        The model knows the tool as `SCOPE__NAME`. Unless it is read-only, a call asks the user.
        """
        name = f"{self.name}{PLUGIN_SEPARATOR}{signature.name}"
        is_taken = any(name == tool.signature.name for tool in self._registrations.tools)
        if is_taken or not _TOOL_NAME.fullmatch(name):
            raise ValueError(
                f"the tool name {name} is taken, or is not up to 64 letters, digits, '_' and '-'"
            )
        permission = Permission(PLUGIN, f"The plugin {self.name} can do whatever you can.", name)

        async def plan(**arguments: Any) -> Plan:
            execute = partial(_call_plugin_tool, function, arguments)
            return Plan(execute, permissions=() if signature.read_only else (permission,))

        self._add(self._registrations.tools, Tool(replace(signature, name=name, delegates=False), plan))

    def section(self, text: str, name: str = "") -> None:
        """Add a section to the prompt. A plugin that has several names them."""
        self._add(self._registrations.sections, (f"{self.name}.{name}" if name else self.name, text))

    def provider(self, name: str, provider: Provider) -> None:
        id = f"{self.name} {name}"
        self._add(self._registrations.candidates, Candidate(name, provider, name, id, id))

    def guard(self, guard: Guard) -> None:
        self._add(self._registrations.guards, _halt_on_error(self.name)(guard))

    def on_event(self, observer: Callable[[Event], object]) -> None:
        self._add(self._registrations.observers, observer)

    def before_request(self, hook: BeforeRequest) -> None:
        self._add(self._registrations.before_request, self._wrap_hook(hook))

    def before_call(self, hook: BeforeCall) -> None:
        self._add(self._registrations.before_call, self._wrap_hook(hook))

    def after_call(self, hook: AfterCall) -> None:
        self._add(self._registrations.after_call, self._wrap_hook(hook))

    def on_close(self, cleanup: Callable[[], object]) -> None:
        self._cleanups.push_async_callback(lambda: maybe_await(cleanup()))

    async def aclose(self) -> None:
        await self._cleanups.aclose()

    def _wrap_hook(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        async def wrapped(*arguments: object) -> Any:
            with _halt_on_error(self.name):
                return await maybe_await(hook(*arguments))

        return wrapped

    def _add(self, items: list[T], item: T) -> None:
        items.append(item)
        self._cleanups.callback(items.remove, item)


class BuiltinScope(Scope):
    """Serves the host's own plugins, whose tools keep their names and state their own permissions."""

    def add_builtin_tool(self, signature: Signature, plan: Planner) -> None:
        self._add(self._registrations.tools, Tool(signature, plan))

    def add_builtin_tools(self, planners: Iterable[tuple[Signature, Planner]]) -> None:
        for signature, plan in planners:
            self.add_builtin_tool(signature, plan)

    def add_candidate(self, candidate: Candidate) -> None:
        self._add(self._registrations.candidates, candidate)

    def _wrap_hook(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        return hook


Plugin = Callable[[Scope, Mapping[str, Any]], object]


def describe_plugin_error(plugin: str, error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = f"{frame.filename}:{frame.lineno}"
    return f"The plugin {plugin} has failed at {location}: {type(error).__name__}: {error}"


@contextmanager
def _halt_on_error(plugin: str) -> Iterator[None]:
    try:
        yield
    except HaltError:
        raise
    except Exception as error:
        raise HaltError(describe_plugin_error(plugin, error)) from error


async def _call_plugin_tool(
    function: Callable[..., Any], arguments: Mapping[str, Any], _report_progress: ProgressCallback
) -> ToolResult:
    call = partial(function, **arguments)
    try:
        result = await (call() if iscoroutinefunction(function) else run_sync(call, abandon_on_cancel=True))
    except Exception as error:
        return ToolResult(f"{type(error).__name__}: {error}", is_error=True)
    return result if isinstance(result, ToolResult) else ToolResult(str(result))
