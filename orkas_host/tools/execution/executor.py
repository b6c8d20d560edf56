"""Running a script, a command or a shell line for an agent, in the foreground or as a job."""

import math
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.atomic import delete_older_than
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.paths import real_path
from orkas_host.base.settings import SCRIPT_SECONDS
from orkas_host.engine.pipeline import running_call
from orkas_host.engine.tools import Permission, ToolResult
from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.child_network import ChildNetwork
from orkas_host.safety.network.job_ports import JobPorts, ask_to_open
from orkas_host.safety.network.owner import SHELL_OWNER, NetworkOwner
from orkas_host.safety.network.port_forwarding import SocketChannel, forward
from orkas_host.safety.network.questions import OpenQuestions, Requester
from orkas_host.safety.permissions.grants import FOLDER, Grant, Grants
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.bubblewrap import Bubblewrap
from orkas_host.safety.sandbox.builder import SandboxBuilder, add_dot_folder
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend, SandboxSpec
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.tools.execution.capture import CapturedResult, ConfinedChild, result_of
from orkas_host.tools.execution.jobs import MAX_JOBS, Job, RunJobs
from orkas_host.tools.execution.outputs import JobLog, SavedOutputs
from orkas_host.tools.execution.sandbox_hints import SandboxHints
from orkas_host.tools.signatures import READ_SKILL
from orkas_host.tools.skills.dependencies import Advice, SkillDependencies
from orkas_host.tools.skills.script_plan import ScriptPlan
from orkas_skills import paging

OUTPUT_DAYS = 7
"""The saved outputs of external agents are kept this long. A conversation keeps its own."""

_NETWORK_HINT = 'Call again with "network": true. The user is then asked about each new host.'


@dataclass(frozen=True)
class Invocation:
    """A command to run, with the sandbox that its tool requests for it."""

    command: Command
    request: SandboxRequest
    builder: SandboxBuilder
    backend: Backend
    script: ScriptPlan | None
    """This is None for a shell line that is not for a skill."""
    permissions: Sequence[Permission]
    stdin: str
    arguments: Sequence[str]
    network: bool
    job_seconds: float | None
    """This is None unless the command is to run in the background."""
    is_installed: Callable[[], bool] | None

    @property
    def owner(self) -> NetworkOwner:
        return self.script.owner if self.script else SHELL_OWNER


@dataclass(frozen=True)
class _Started:
    child: ConfinedChild
    spec: SandboxSpec
    job: Job
    """The child is this job, or becomes it if it leaves processes running."""
    channel: SocketChannel | None
    network: ChildNetwork | None

    def close(self) -> None:
        if self.channel:
            self.channel.close()
        if self.network:
            self.network.close()

    def network_remarks(self, captured: CapturedResult) -> list[str]:
        return self.network.remarks(has_failed=bool(captured.exit_status.status)) if self.network else []


class Executor:
    output_reader = READ_SKILL

    def __init__(self, folders: Folders, run: Run, outputs: SavedOutputs, jobs: RunJobs) -> None:
        self.builder = SandboxBuilder(folders, run)
        self.dependencies = SkillDependencies(run, self.builder)
        self.jobs = jobs
        self.outputs = outputs
        self.saved_outputs: set[str] = set()
        self._overlaid: set[str] = set()
        self._questions = OpenQuestions()
        self.folders = folders
        self.run = run

    async def execute(self, invocation: Invocation) -> ToolResult:
        grants = Grants(self.folders).for_agent(self.run.agent, self.run.id)
        folder_grants = Grants(self.folders).folders_of(self.run)
        remarks = await self._stop_revoked(grants)
        needed = invocation.permissions
        used = [grant for grant in grants if grant.kind == FOLDER or any(map(grant.covers, needed))]
        owner = invocation.owner.subject
        job = Job(owner, used, invocation.is_installed, JobPorts(partial(self._ports_of, owner)))
        if invocation.job_seconds is None:
            return await self._in_foreground(invocation, job, folder_grants, remarks)
        if not self.jobs.has_room:
            return ToolResult(f"{MAX_JOBS} jobs are running already. Stop one, or wait.", is_error=True)
        work = partial(self._in_background, invocation, folder_grants)
        return self.jobs.start(job, work, is_leftover=False)

    def _ports_of(self, owner: str) -> list[JobPorts]:
        return [job.ports for job in self.jobs.running if job.owner == owner]

    async def _stop_revoked(self, grants: Sequence[Grant]) -> list[str]:
        """Stop the jobs whose grant or package is gone, or a later call could use the right through them."""
        revoked = [
            job
            for job in self.jobs.running
            if any(each not in grants for each in job.grants)
            or (job.is_installed and not await run_sync(job.is_installed))
        ]
        for job in revoked:
            await self.jobs.stop(job.id)
        reason = "the user has revoked its grant or its package"
        return [f"Job {job.id} was stopped, since {reason}." for job in revoked]

    async def _in_foreground(
        self, invocation: Invocation, job: Job, folder_grants: Sequence[Grant], remarks: list[str]
    ) -> ToolResult:
        seconds = SCRIPT_SECONDS.read(self.folders)
        started = await self._start(invocation, job, folder_grants)
        try:
            async with _forwarding(started), self._offering(job) if started.network else nullcontext():
                captured = await started.child.capture(seconds)
            if started.network and captured.exit_status.status and not captured.stopped_because:
                await started.network.access.wait_for_answers()
        finally:
            if started.child.is_running:
                self.jobs.start(job, lambda _job: self._run_to_end(invocation, started), is_leftover=True)
            else:
                started.close()
        remarks += started.network_remarks(captured)
        if started.child.is_running:
            how_to_read = self.jobs.how_to_read(job)
            remarks.append(f"What it left running is job {job.id}, until stop_job. {how_to_read}")
            remarks += await job.ports.describe()
        elif captured.exit_status.left_running:
            remarks.append(f"What it left running was ended, since {MAX_JOBS} jobs are running already.")
        diagnosis, is_fixed = await run_sync(self._diagnose, invocation, started.spec, captured)
        remarks += [*await self._note_saved_outputs(captured), *diagnosis]
        could_reach = started.network or started.spec.connectable or captured.exit_status.left_running
        is_repeatable = invocation.backend.supervises and not (
            captured.exit_status.has_altered or could_reach
        )
        result = replace(result_of(captured, remarks), asks_to_repeat=is_fixed and is_repeatable)
        return replace(result, text=await run_sync(self._first_page, result.text))

    def _first_page(self, text: str) -> str:
        """Cut a result to one page, since even a short stream may have thousands of lines or escapes."""
        if paging.fits(sanitize_text(text)):
            return text
        file = self.outputs.folder / f"result-{os.urandom(4).hex()}.txt"
        with closing(JobLog(self.outputs, file)) as whole:
            whole.add(text.encode(errors="replace"))
        self.saved_outputs.add(path := str(whole.saved))
        how_to_read_on = f"{self.output_reader.name} with the path {path} and offset"
        return paging.page_of_text(text, 0, sanitize_text, lambda offset: f"{how_to_read_on} {offset}")

    async def _in_background(self, invocation: Invocation, grants: Sequence[Grant], job: Job) -> str:
        return await self._run_to_end(invocation, await self._start(invocation, job, grants))

    async def _run_to_end(self, invocation: Invocation, started: _Started) -> str:
        job, child = started.job, started.child
        deadline = anyio.current_time() + (invocation.job_seconds or math.inf)
        with closing(started):
            async with _forwarding(started), self._offering(job):
                captured = await child.capture(invocation.job_seconds or math.inf, job.log)
                if child.is_running:
                    captured = await child.capture(round(deadline - anyio.current_time(), 1), job.log)
        diagnosis, _ = await run_sync(self._diagnose, invocation, started.spec, captured)
        verdict = f"{captured.summary} Its output is in {job.log.saved}"
        return sanitize_text(
            "\n".join([verdict, *started.network_remarks(captured), *diagnosis, *captured.remarks])
        )

    async def _start(self, invocation: Invocation, job: Job, folder_grants: Sequence[Grant]) -> _Started:
        spec = await run_sync(invocation.builder.build, invocation.request, folder_grants)
        others = [each for each in self.jobs.running if each.owner == job.owner and each is not job]
        channel = SocketChannel() if isinstance(invocation.backend, Bubblewrap) else None
        reachable = {port for each in others if channel for port in await each.ports.current()}
        spec = replace(
            spec,
            connectable=[spec.temp, spec.cache] if others else (),
            overlaid=[each for each in self._overlaid if spec.rules.access_to(each)],
            is_long_running=invocation.job_seconds is not None,
            keeps_leftovers=self.jobs.has_room or invocation.job_seconds is not None,
            socket_channel=channel.theirs.fileno() if channel else 0,
            ports=sorted(reachable),
        )
        command, backend = replace(invocation.command, umask=self.run.umask), invocation.backend
        with ExitStack() as on_failure:
            if channel:
                on_failure.callback(channel.close)
            if network := self._open_network(invocation, job, command, spec):
                on_failure.callback(network.close)
                command, spec = network.command, network.spec
            child = await ConfinedChild.start(command, backend, spec, invocation.stdin, self.outputs)
            on_failure.pop_all()
        job.ports.attach(child.tree.process.pid, channel, spec.ports)
        return _Started(child, spec, job, channel, network)

    def _open_network(
        self, invocation: Invocation, job: Job, command: Command, spec: SandboxSpec
    ) -> ChildNetwork | None:
        if not invocation.network or invocation.backend is UNCONFINED:
            return None
        access = self._host_access(invocation.owner, job)
        job.remarks = access.take_remarks

        def pids() -> set[int]:
            return {ports.pid for ports in (job.ports, *self._ports_of(job.owner)) if ports.pid}

        network = ChildNetwork(access, command, spec, invocation.backend, pids)
        self.jobs.tasks.start_soon(network.serve)
        return network

    def _host_access(self, owner: NetworkOwner, job: Job) -> HostAccess:
        requester = Requester(self.run, running_call.get())
        return HostAccess(self.folders, owner, requester, self._questions, job.grants)

    async def _may_open(self, what: str, shown: Mapping[str, object], port: int) -> bool | None:
        return await ask_to_open(self.folders, self.run, what, shown, port)

    def _offering(self, job: Job) -> AbstractAsyncContextManager[None]:
        what, shown = (f"job {job.id}", {"job": job.id}) if job.id else ("a running script", {})
        return job.ports.offering(partial(self._may_open, what, shown | {"of": job.owner}))

    def _diagnose(
        self, invocation: Invocation, spec: SandboxSpec, captured: CapturedResult
    ) -> tuple[list[str], bool]:
        """Return remarks on a failure, and whether the same call would now get further."""
        completed = captured.as_completed(invocation.arguments)
        hints = SandboxHints(spec, invocation.backend, _NETWORK_HINT)
        retry = "make the same call again"
        if name := hints.wanted_dot_folder(completed):
            add_dot_folder(spec.cache, name)
            return [f"It could not make ~/{name}. It now has a private one, so {retry}."], True
        if folder := hints.written_environment(completed):
            self._overlaid.add(folder)
            return [f"A library could not write in its own folder. It now can, so {retry}."], True
        script = invocation.script
        advice = script.advise(self.dependencies, completed, invocation.backend) if script else Advice()
        remarks = [*hints.explain(completed), *advice.remarks]
        if names := ", ".join(each.requirement for each in advice.missing):
            remarks.append(f"It lacks {names}. The same call, made again, asks the user to install that.")
        return remarks, bool(names)

    async def _note_saved_outputs(self, captured: CapturedResult) -> list[str]:
        if not (saved := [str(each.saved) for each in (captured.stdout, captured.stderr) if each.saved]):
            return []
        self.saved_outputs.update(saved)
        await run_sync(delete_older_than, self.folders.outputs, OUTPUT_DAYS)
        return [f"{self.output_reader.name} takes the path of a saved output."]


def folder_for(run: Run, cwd: str) -> Path:
    """Return the folder that `cwd` means. The sandbox decides what the child can do there."""
    if not (folder := run.workspace / cwd).is_dir():
        raise OrkasError("no_such_folder", f"The cwd {cwd!r} is not a folder. It starts from the workspace.")
    return Path(real_path(folder))


@asynccontextmanager
async def _forwarding(started: _Started) -> AsyncIterator[None]:
    """Pass the child's connections on to the ports of its package's jobs."""

    async def serve(channel: SocketChannel) -> None:
        for port in started.spec.ports:
            if listener := await channel.listener_for(port):
                tasks.start_soon(forward, listener.dup(), partial(started.job.ports.connect_to_peer, port))

    try:
        async with anyio.create_task_group() as tasks:
            if started.channel and started.spec.ports:
                tasks.start_soon(serve, started.channel)
            yield
            tasks.cancel_scope.cancel()
    except* OSError as failures:
        raise failures.exceptions[0] from None
