"""Follow one turn of a headless agent, and translate its output into our events."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields
from typing import IO

from orkas_host.base.masking import masked
from orkas_host.engine.events import Called, ExternalEvent, Finished, Said, Started
from orkas_host.external_agents.protocol import CommandLineAgent
from orkas_host.safety.process.tree import ProcessTree

STDERR_TAIL_BYTES = 2000


class Dispatch:
    def __init__(
        self,
        agent: CommandLineAgent,
        tree: ProcessTree,
        errors: IO[bytes],
        bridge_error: Callable[[], str | None],
    ) -> None:
        """`errors` has the agent's stderr. `bridge_error` gives a message if it never loaded the bridge."""
        self._agent = agent
        self._tree = tree
        self._errors = errors
        self._bridge_error = bridge_error
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        """End the agent and all that it has started. Any thread may call this."""
        self._cancelled.set()
        self._tree.ask_to_end()

    def events(self) -> Iterator[ExternalEvent]:
        """Yield the turn's events. The last is `Finished`, and comes once the agent has exited."""
        reply: list[str] = []
        seen: set[tuple[type, str]] = set()
        reported_end = None
        for event in self._parsed_events():
            key = (type(event), event.id if isinstance(event, Called) else "")
            if isinstance(event, Finished):
                reported_end = event
            elif key not in seen:
                if isinstance(event, Called | Started):
                    seen.add(key)
                if isinstance(event, Said):
                    reply.append(event.text)
                elif isinstance(event, Called):
                    reply.clear()
                yield event
        yield self._final_event(reported_end, "".join(reply))

    def _parsed_events(self) -> Iterator[ExternalEvent]:
        assert self._tree.process.stdout
        with open(self._tree.process.stdout.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                with suppress(ValueError, LookupError, TypeError, AttributeError):  # Skip unknown lines.
                    yield from [*map(_checked, self._agent.events(json.loads(line)))]

    def _final_event(self, reported_end: Finished | None, reply: str) -> Finished:
        """Decide how the turn has ended. The exit status is not enough: agents exit 0 when they give up."""
        status = self._tree.wait().status
        if self._cancelled.is_set():
            return Finished("aborted", reply)
        if reported_end and reported_end.status == "done" and not status:
            return Finished("failed", error) if (error := self._bridge_error()) else Finished("done", reply)
        self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - STDERR_TAIL_BYTES, 0))
        message = (reported_end and reported_end.text) or self._errors.read().decode(errors="replace").strip()
        reason = masked(message) or f"It exited with status {status} before its turn had ended."
        return Finished("failed", reason)


def _checked(event: ExternalEvent) -> ExternalEvent:
    if not all(isinstance(getattr(event, each.name), str) for each in fields(event) if each.type is str):
        raise TypeError("a text is missing")
    return event
