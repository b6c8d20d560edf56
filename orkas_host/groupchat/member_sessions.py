"""Find the external member's turn that a run of the bridge belongs to, by its process's ancestors."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import anyio
import psutil

from orkas_host.engine.pipeline import Guard
from orkas_host.engine.tools import Tool
from orkas_host.groupchat.bus import ActorJournal

RUN_END_SECONDS = 10


@dataclass(frozen=True)
class MemberSession:
    journal: ActorJournal
    tools: Sequence[Tool]
    """The member gets these tools besides the bridge's."""
    guards: Sequence[Guard]
    runs: set[anyio.Event] = field(default_factory=set)

    @contextmanager
    def track_run(self) -> Iterator[None]:
        self.runs.add(ended := anyio.Event())
        try:
            yield
        finally:
            self.runs.remove(ended)
            ended.set()


class MemberSessions:
    def __init__(self) -> None:
        self._by_process: dict[int, MemberSession] = {}

    @asynccontextmanager
    async def register(self, session: MemberSession, pid: int) -> AsyncIterator[None]:
        """Bind a session to the descendants of `pid`. On exit, wait until their runs have ended."""
        self._by_process[pid] = session
        try:
            yield
        finally:
            del self._by_process[pid]
            with anyio.move_on_after(RUN_END_SECONDS, shield=True):
                for ended in [*session.runs]:
                    await ended.wait()

    def find_by_pid(self, pid: int | None) -> MemberSession | None:
        with suppress(psutil.Error):
            for ancestor in psutil.Process(pid).parents() if pid and self._by_process else ():
                if ancestor.pid in self._by_process:
                    return self._by_process[ancestor.pid]
        return None
