"""One turn's tools on the far side. They are the local ones, and get the jobs and the questions forwarded."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.excerpts import Excerpt
from orkas_host.base.folders import Folders, current_umask
from orkas_host.base.masking import masked
from orkas_host.engine.jobs import JobWork
from orkas_host.engine.pipeline import ignore_progress
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.remote.files import FarFiles
from orkas_host.remote.hints import FailureHints
from orkas_host.remote.peer import DisconnectedError, Peer
from orkas_host.remote.questions import ForwardedAccess
from orkas_host.safety.key_files.workspace import KeyFilesByWorkspace, find_new_key_files
from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.network.questions import Requester
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.spec import SandboxSpec
from orkas_host.safety.vault.store import Vault
from orkas_host.search.skills import SkillIndex
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.capture import CapturedResult, CommandResult
from orkas_host.tools.execution.executor import Executor, Invocation
from orkas_host.tools.execution.jobs import Job, RunJobs
from orkas_host.tools.execution.outputs import SavedOutputs
from orkas_host.tools.shell import Shell
from orkas_host.tools.signatures import READ_FILE
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_host.tools.skills.cache import SkillCache
from orkas_host.tools.workspace import SHELL_AND_JOB_TOOLS, LocalWorkspace
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Tier
from orkas_skills.tiers import SkillScan

_SIGNATURES = {signature.name: signature for signature in SHELL_AND_JOB_TOOLS}


@dataclass
class _Execution:
    """This holds what the near side knows of the jobs, and the job that a call starts."""

    peer: Peer
    key: str
    jobs: list[str]
    next_job: str
    job: Callable[[], Awaitable[str]] | None = None
    hints: FailureHints = field(default_factory=FailureHints)


_execution = ContextVar[_Execution]("execution")


class _ForwardedJobs:
    @property
    def running(self) -> list[str]:
        return _execution.get().jobs

    def start(self, work: JobWork) -> str:
        execution = _execution.get()

        async def run() -> str:
            _execution.set(execution)
            return await work(execution.next_job)

        execution.job = run
        return execution.next_job

    async def stop(self, *jobs: str) -> bool:
        execution = _execution.get()
        return any([await execution.peer.call("stop_job", call=execution.key, job=job) for job in jobs])


class _FarExecutor(Executor):
    output_reader = READ_FILE

    def _first_page(self, text: str) -> str:
        """The near side shortens a result, once it has masked its own secrets."""
        return text

    def _diagnose(
        self, invocation: Invocation, spec: SandboxSpec, captured: CapturedResult
    ) -> tuple[list[str], bool]:
        lines, is_fixed = super()._diagnose(invocation, spec, captured)
        if lines:
            output = [each.masked() for each in (*captured.stdout.excerpts(), *captured.stderr.excerpts())]
            _execution.get().hints = FailureHints([*map(masked, lines)], output)
        return [], is_fixed

    def _host_access(self, owner: NetworkOwner, job: Job) -> HostAccess:
        execution = _execution.get()
        return ForwardedAccess(self.folders, Requester(self.run), execution.peer, execution.key)

    async def _may_open(self, what: str, shown: Mapping[str, object], port: int) -> bool | None:
        execution = _execution.get()
        with suppress(DisconnectedError, OrkasError):
            return bool(await execution.peer.call("open_port", call=execution.key, what=what, port=port))
        return None


class FarTurn:
    def __init__(
        self,
        folders: Folders,
        peer: Peer,
        tasks: TaskGroup,
        key_files: KeyFilesByWorkspace,
        unstarted_jobs: dict[str, Callable[[], Awaitable[object]]],
        describe: Callable[[Exception], str],
        path: str,
        run: Mapping[str, Any],
        outputs: Sequence[str],
        job_seconds: float,
    ) -> None:
        own = Run(
            workspace=Path(os.path.expanduser(path)),
            environment=dict(os.environ),
            umask=current_umask(),
            **run,
        )
        sandbox = AgentSandbox(
            folders, own, _no_skills(folders), [folders.outputs / each for each in outputs]
        )
        saved = SavedOutputs(folders, sandbox.outputs)
        jobs = RunJobs(tasks, saved, describe, os.urandom(4).hex(), _ForwardedJobs())
        executor = _FarExecutor(folders, own, saved, jobs)
        shell = Shell(sandbox, executor, lambda *_package: [], job_seconds, asks_first=False)
        self.workspace = LocalWorkspace(sandbox, executor, shell)
        self.files = FarFiles(self.workspace)
        self._peer = peer
        self._vault = Vault(folders, os.environ)
        self._key_files = key_files.for_run(own)
        self._unstarted_jobs = unstarted_jobs
        self._plans: dict[str, Plan] = {}

    async def plan(self, tool: str, arguments: Mapping[str, Any]) -> Mapping[str, object]:
        plan = await self.workspace.planner(_SIGNATURES[tool])(**arguments)
        self._plans[key := os.urandom(8).hex()] = plan
        return {"key": key, "resolved": plan.resolved_arguments, "permissions": plan.permissions}

    async def execute(self, key: str, jobs: list[str], next_job: str) -> Mapping[str, object]:
        _execution.set(execution := _Execution(self._peer, key, jobs, next_job))
        result = await self._plans.pop(key).execute(ignore_progress)
        await find_new_key_files()
        if execution.job:
            self._unstarted_jobs[key] = partial(self._run_job, execution.job, execution)
        excerpts = result.excerpts if isinstance(result, CommandResult) else [Excerpt(result.text)]
        return {
            "result": ToolResult("", result.is_error, code=result.code, asks_to_repeat=result.asks_to_repeat),
            "excerpts": [each.masked() for each in excerpts],
            "hints": execution.hints,
            "has_job": bool(execution.job),
        }

    async def _run_job(self, job: Callable[[], Awaitable[str]], execution: _Execution) -> object:
        async with self.masking():
            return {"excerpts": [Excerpt(await job())], "hints": execution.hints}

    @asynccontextmanager
    async def masking(self) -> AsyncIterator[None]:
        """Mask this machine's secrets, which the near side does not know."""
        if self._vault.has_unknown_secrets:
            await run_sync(self._vault.learn_secrets)
        async with self._key_files.masking():
            yield


def _no_skills(folders: Folders) -> AllowedSkills[Tier]:
    """The agent gets none of this machine's packages, and so none of their secrets."""
    empty = SkillSet(SkillScan[Tier](), frozenset(), "agents")
    cache = SkillCache(lambda _watch: empty, SkillIndex[Tier](folders.search, "remote"))
    return AllowedSkills(lambda: cache, folders, ())
