"""Runs the hooks by which plugins join the loop. Every hook runs, in order, so none can skip a refusal."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from inspect import isawaitable
from typing import TypeVar

from orkas_host.engine.events import ToolCall
from orkas_host.engine.model import Request
from orkas_host.engine.state import State
from orkas_host.engine.tools import ToolResult

T = TypeVar("T")

BeforeRequest = Callable[[Request], Awaitable[None] | None]
BeforeCall = Callable[[ToolCall], Awaitable[None] | None]
AfterCall = Callable[[ToolCall, ToolResult], Awaitable[ToolResult | None] | ToolResult | None]
"""An after-call hook may return another result."""


class HaltError(Exception):
    """Ends the turn as failed. The message is for the user."""


@dataclass(frozen=True)
class Hooks:
    before_request: list[BeforeRequest] = field(default_factory=list)
    before_call: list[BeforeCall] = field(default_factory=list)
    after_call: list[AfterCall] = field(default_factory=list)

    async def run_before_request(self, state: State) -> None:
        for hook in self.before_request:
            await maybe_await(hook(state.request()))

    async def run_before_call(self, call: ToolCall) -> None:
        for hook in self.before_call:
            await maybe_await(hook(call))

    async def run_after_call(self, call: ToolCall, result: ToolResult) -> ToolResult:
        for hook in self.after_call:
            revised: ToolResult | None = await maybe_await(hook(call, result))
            result = revised or result
        return result


async def maybe_await(value: Awaitable[T] | T) -> T:
    """Return the value of a plugin's function, whether or not that is `async`."""
    return await value if isawaitable(value) else value
