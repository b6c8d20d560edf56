"""The agent loop runs the open tool calls and asks the model, until nothing is left to answer.

All its state is in the journal, so the same code starts a turn and continues one after a crash.
"""

from contextvars import ContextVar
from dataclasses import replace
from itertools import groupby
from secrets import token_hex

import anyio

from orkas_host.engine.events import (
    NOT_RUN,
    UNKNOWN,
    Finished,
    Replied,
    Returned,
    Running,
    Said,
    Stepped,
    ToolCall,
)
from orkas_host.engine.hooks import HaltError, Hooks
from orkas_host.engine.model import Provider, ProviderError
from orkas_host.engine.pipeline import Pipeline
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import ToolResult

UNREADABLE = "The arguments were cut off, or were not a JSON object. Nothing was run."

current_call = ContextVar[str]("current_call")
"""A tool finds the id of the call that it carries out here."""


class Loop:
    def __init__(self, journal: Journal, provider: Provider, pipeline: Pipeline, hooks: Hooks) -> None:
        self._journal = journal
        self._state = journal.state
        self._provider = provider
        self._pipeline = pipeline
        self._hooks = hooks
        self._read_only = {tool.name for tool in pipeline.signatures if tool.read_only}
        self._delegating = {tool.name for tool in pipeline.signatures if tool.delegates}

    async def run(self) -> Finished:
        while True:
            await self._run_open_calls()
            if self._state.has_yielded:
                return Finished("done")
            if reply := self._state.final_reply:
                return Finished("done", reply.text)
            self._journal.add(Stepped())
            self._journal.add(reply := self._with_unique_ids(await self._ask_model()))
            if reply.ending == "too long" and not reply.calls:
                raise HaltError("The reply has reached the model's limit on output.")

    async def _ask_model(self) -> Replied:
        """Ask the model. If the request is too long, the hooks shorten it for the window just learned."""
        await self._hooks.run_before_request(self._state)
        while True:
            messages = self._state.messages
            try:
                return await self._stream_reply()
            except ProviderError as error:
                if error.kind == "too_long":
                    await self._hooks.run_before_request(self._state)
                if self._state.messages is messages:
                    raise

    async def _stream_reply(self) -> Replied:
        pieces: list[str] = []

        def on_text(piece: str) -> None:
            if piece:
                pieces.append(piece)
                self._journal.add(Said(piece))

        try:
            return await self._provider.reply(self._state.request(), on_text)
        except BaseException:
            if pieces:  # The user has seen it, so the model should too.
                self._journal.add(Replied("".join(pieces), ending="cut"))
            raise

    def _with_unique_ids(self, reply: Replied) -> Replied:
        """Give each call an id of its own, since some servers give none, or the same one each time."""
        calls: dict[str, ToolCall] = {}
        for call in reply.calls:
            is_usable = call.id and call.id not in calls and call.id not in self._state.used_ids
            id = call.id if is_usable else f"call_{token_hex(8)}"
            calls[id] = replace(call, id=id)
        return replace(reply, calls=tuple(calls.values()))

    async def _run_open_calls(self) -> None:
        for _, batch in groupby(self._state.open_calls, self._batch_key):
            calls = list(batch)
            for call in calls:
                await self._hooks.run_before_call(call)
            async with anyio.create_task_group() as tasks:
                for call in calls:
                    tasks.start_soon(self._run_call, call)

    def _batch_key(self, call: ToolCall) -> object:
        """Adjacent reads run together, as do dispatches. Anything else runs alone, after all before it."""
        return next((kind for kind in (self._read_only, self._delegating) if call.tool in kind), call.id)

    async def _run_call(self, call: ToolCall) -> None:
        def log_start() -> None:
            self._journal.add(Running(call.id, call.tool in self._read_only))

        current_call.set(call.id)
        if call.id in self._state.running and call.tool not in self._delegating:
            result = ToolResult(UNKNOWN, is_error=True)
        elif call.unreadable:
            result = ToolResult(UNREADABLE, is_error=True)
        else:
            result = await self._pipeline.call(call.tool, call.arguments, id=call.id, on_start=log_start)
        is_refused, result = result.code == "refused", await self._hooks.run_after_call(call, result)
        self._journal.add(Returned(call.id, result.text, result.is_error, result.images, is_refused))


def close_calls(journal: Journal) -> None:
    """Give each open call a result, however the turn has ended."""
    for call in journal.state.open_calls:
        journal.add(Returned(call.id, UNKNOWN if call.id in journal.state.running else NOT_RUN, True))
