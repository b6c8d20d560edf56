"""One turn of a headless agent, as our own events."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from typing import IO

from orkas_host.base.masking import masked
from orkas_host.engine.events import Called, ExternalEvent, Finished, Said, Started
from orkas_host.external_agents.protocol import CommandLineAgent
from orkas_host.safety.process.tree import ProcessTree

LAST_WORDS = 2000


class Dispatch:
    def __init__(self, agent: CommandLineAgent, tree: ProcessTree, errors: IO[bytes]) -> None:
        """`errors` is the file that has the agent's stderr."""
        self._agent = agent
        self._tree = tree
        self._errors = errors
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        """From any thread. It ends the agent with all that it has started."""
        self._cancelled.set()
        self._tree.ask_to_end()

    def events(self) -> Iterator[ExternalEvent]:
        """The last is `Finished`, and comes once the agent has exited."""
        reply: list[str] = []
        seen: set[tuple[type, str]] = set()
        verdict = None
        for event in self._told():
            key = (type(event), event.id if isinstance(event, Called) else "")
            if isinstance(event, Finished):
                verdict = event
            elif key not in seen:
                seen |= {key} if isinstance(event, Called | Started) else set()
                if isinstance(event, Said):
                    reply.append(event.text)
                elif isinstance(event, Called):
                    reply.clear()
                yield event
        yield self._ending(verdict, "".join(reply))

    def _told(self) -> Iterator[ExternalEvent]:
        assert self._tree.process.stdout
        with open(self._tree.process.stdout.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                with suppress(ValueError, LookupError, TypeError, AttributeError):  # A banner, or a new kind.
                    yield from [*map(_checked, self._agent.events(json.loads(line)))]

    def _ending(self, verdict: Finished | None, reply: str) -> Finished:
        """Its status alone proves nothing: these agents exit 0 when they have given up."""
        status = self._tree.wait().status
        if self._cancelled.is_set():
            return Finished("aborted", reply)
        if verdict and verdict.status == "done" and not status:
            return Finished("done", reply)
        self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - LAST_WORDS, 0))
        said = (verdict and verdict.text) or self._errors.read().decode(errors="replace").strip()
        return Finished(
            "failed", masked(said) or f"It exited with status {status} before its turn had ended."
        )


def _checked(event: ExternalEvent) -> ExternalEvent:
    if not all(isinstance(getattr(event, each.name), str) for each in fields(event) if each.type is str):
        raise TypeError("a text is missing")
    return event
