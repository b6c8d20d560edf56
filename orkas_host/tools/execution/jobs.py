"""A run's jobs: what its calls have started in the background, or have left running."""

import json
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from orkas_host.base.errors import OrkasError
from orkas_host.engine.jobs import JobWork
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.safety.network.job_ports import JobPorts
from orkas_host.safety.permissions.grants import Grant
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.tools.execution.outputs import PREVIEW_BYTES, JobLog, SavedOutputs, without_colours
from orkas_skills import paging

MAX_JOBS = 20
WAIT_SECONDS = 3
"""`read_job` waits this long for something new."""

_PAUSE_SECONDS = 0.05

JobBody = Callable[["Job"], Awaitable[str]]
"""The callback runs a job to its end, and returns the report."""


@dataclass
class Job:
    owner: str
    """Later calls for the same package may reach the job."""
    grants: list[Grant]
    """The job's rights come from these, so it ends when one is revoked or its package is removed."""
    is_installed: Callable[[], bool] | None
    ports: JobPorts
    remarks: Callable[[], list[str]] = list
    """This returns what its proxy has refused since the last time."""
    id: str = ""
    key: str = field(default_factory=lambda: os.urandom(4).hex())
    """Unlike the id, this is unique among all runs."""
    started_at: float = field(default_factory=time.time)
    log: JobLog = field(init=False)
    report: str | None = None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)
    read_up_to: int = 0


class ReportedJobs(Protocol):
    """These are a conversation's background jobs, whose ends its model is told."""

    @property
    def running(self) -> Iterable[str]: ...

    def start(self, work: JobWork) -> str: ...

    async def stop(self, *jobs: str) -> bool: ...


class RunJobs:
    def __init__(
        self,
        tasks: TaskGroup,
        outputs: SavedOutputs,
        explain: Callable[[Exception], str],
        prefix: str,
        reported: ReportedJobs | None = None,
    ) -> None:
        """`prefix` makes the logs' names unique. In a conversation, `reported` runs the background jobs."""
        self.tasks = tasks
        self._outputs = outputs
        self._explain = explain
        self._prefix = prefix
        self._reported = reported
        self._jobs: dict[str, Job] = {}

    @property
    def running(self) -> list[Job]:
        return [job for job in self._jobs.values() if not job.ended.is_set()]

    @property
    def has_room(self) -> bool:
        return len(self._running_ids()) < MAX_JOBS

    def start(self, job: Job, work: JobBody, *, is_leftover: bool) -> ToolResult:
        """Start a job. A conversation waits for a background job, but not for a command's leftovers."""
        if self._reported and not is_leftover:
            job.id = self._reported.start(lambda _id: self._run(job, work))
        else:
            job.id = f"{'left-' if self._reported else ''}{len(self._jobs) + 1}"
            self.tasks.start_soon(self._run_until_stopped, job, work)
        prefix = "" if self._reported and not is_leftover else f"{self._prefix}-"
        job.log = JobLog(self._outputs, self._outputs.folder / f"job-{prefix}{job.id}.log")
        self._jobs[job.id] = job
        if self._reported:
            return ToolResult(f"Job {job.id} has started. Its output goes to {job.log.saved}")
        next_step = "read_job gives its output, and stop_job ends it."
        return ToolResult(json.dumps({"job": job.id, "next": next_step}))

    def how_to_read(self, job: Job) -> str:
        return (
            f"Its output goes to {job.log.saved}" if self._reported else "read_job gives its further output."
        )

    def close(self) -> None:
        """End the run's jobs, but not the background jobs of a conversation."""
        for job in self._jobs.values():
            job.scope.cancel()

    async def stop(self, id: str) -> bool:
        if self._reported and await self._reported.stop(id):
            return True
        if (job := self._jobs.get(id)) is None or job.ended.is_set():
            return False
        job.scope.cancel()
        await job.ended.wait()
        return True

    async def plan_stop(self, job: str) -> Plan:
        async def stop(_progress: ProgressCallback) -> ToolResult:
            if await self.stop(job):
                return ToolResult(f"Job {job} has ended.")
            running = ", ".join(self._running_ids()) or "none"
            return ToolResult(f"No job {job!r} is running. Running: {running}.", is_error=True)

        return Plan(stop)

    async def plan_read(self, job: str) -> Plan:
        if job not in self._jobs:
            known = ", ".join(self._jobs) or "none"
            raise OrkasError("unknown_job", f"This run has no job {job!r}. It has: {known}.")
        return Plan(lambda _progress: _read(self._jobs[job]))

    def _running_ids(self) -> list[str]:
        own = (job.id for job in self.running)
        return [*dict.fromkeys([*(self._reported.running if self._reported else ()), *own])]

    async def _run(self, job: Job, work: JobBody) -> str:
        try:
            job.report = await work(job)
        except Exception as error:
            job.report = self._explain(error)
        finally:
            job.log.close()
            job.ended.set()
        return job.report

    async def _run_until_stopped(self, job: Job, work: JobBody) -> None:
        with job.scope:
            await self._run(job, work)


async def _read(job: Job) -> ToolResult:
    with anyio.move_on_after(WAIT_SECONDS):
        while job.log.size == job.read_up_to and not job.ended.is_set():
            await anyio.sleep(_PAUSE_SECONDS)
    state = f"has ended. {job.report or 'It was stopped.'}" if job.ended.is_set() else "is running."
    lines = [
        f"Job {job.id} {state}",
        *job.remarks(),
        *([] if job.ended.is_set() else await job.ports.describe()),
    ]
    data = _read_page(job.log.saved, job.read_up_to, min(job.log.size - job.read_up_to, 4 * PREVIEW_BYTES))
    job.read_up_to += len(data)
    if data and (more := job.log.size - job.read_up_to):
        lines.append(f"{more:,} more bytes follow: call read_job again.")
    lines.append(f"output:\n{without_colours(data)}" if data else "It has no new output.")
    return ToolResult("\n".join(lines))


def _read_page(log: Path | None, start: int, size: int) -> bytes:
    """Read up to a page of the log. If that cuts it, stop after a whole line where there is one."""
    if not (log and log.exists()):
        return b""
    with log.open("rb") as file:
        file.seek(start)
        data = file.read(size)
        fitting = paging.fitting_count(len(data), lambda count: sanitize_text(without_colours(data[:count])))
        data = data[:fitting]
        file.seek(start + len(data))
        return data[: data.rfind(b"\n") + 1 or None] if file.read(1) else data
