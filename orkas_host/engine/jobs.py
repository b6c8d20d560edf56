"""Runs background jobs beside the turns, and tells the model when one has ended."""

from collections.abc import Awaitable, Callable

import anyio

from orkas_host.engine.events import HOST, Launched, Told
from orkas_host.engine.state import Journal

Spawn = Callable[[Callable[[], Awaitable[None]]], None]
JobWork = Callable[[str], Awaitable[str]]


class Jobs:
    def __init__(
        self,
        journal: Journal,
        spawn: Spawn,
        wake: Callable[[], None],
        explain: Callable[[Exception], str],
        wrap: Callable[[JobWork], JobWork],
    ) -> None:
        """`wake` has the model read a report, in a new turn if none is under way. `wrap` wraps each job."""
        self.running: dict[str, tuple[anyio.CancelScope, anyio.Event]] = {}
        self._journal = journal
        self._spawn = spawn
        self._wake = wake
        self._explain = explain
        self._wrap = wrap

    @property
    def next_id(self) -> str:
        return str(self._journal.state.jobs_launched + 1)

    def start(self, work: JobWork) -> str:
        """Start a job, and return its name. `work` takes that name, and returns the report."""
        self._journal.add(Launched(job := self.next_id))
        work = self._wrap(work)
        scope, ended = self.running[job] = anyio.CancelScope(), anyio.Event()

        async def run_job() -> None:
            try:
                with scope:
                    try:
                        report = await work(job)
                    except Exception as error:
                        report = self._explain(error)
                    self._report(job, f"has ended. {report}")
                    self._wake()
                if scope.cancelled_caught:
                    self._report(job, "was stopped.", is_aside=True)
            finally:
                del self.running[job]
                ended.set()

        self._spawn(run_job)
        return job

    async def stop(self, *jobs: str) -> bool:
        """Stop the jobs and wait for them. Return False if none of them was running."""
        found = [self.running[job] for job in jobs if job in self.running]
        for scope, _ in found:
            scope.cancel()
        for _, ended in found:
            await ended.wait()
        return bool(found)

    @property
    def lost(self) -> set[str]:
        return self._journal.state.jobs - self.running.keys()

    def report_lost(self, *, is_aside: bool = False) -> None:
        for job in sorted(self.lost):
            text = "was ended when the host stopped, and how far it got is unknown."
            self._report(job, text, is_aside=is_aside)

    def _report(self, job: str, text: str, *, is_aside: bool = False) -> None:
        self._journal.add(Told(f"Job {job} {text}", HOST, job, is_aside=is_aside))
