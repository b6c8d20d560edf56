"""The tools `run_skill` and `run_command`."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.base.folders import Folders
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.spec import Backend
from orkas_host.tools.execution.executor import Executor, Invocation, folder_for
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_host.tools.skills.dependency_plan import DependencyPlanner
from orkas_host.tools.skills.script_plan import (
    ScriptOptions,
    ScriptPlan,
    SecretsOf,
    plan_command,
    plan_script,
)
from orkas_skills.skill import Tier


class ScriptRunner:
    def __init__(
        self,
        skills: AllowedSkills[Tier],
        run: Run,
        folders: Folders,
        secrets_of: SecretsOf,
        executor: Executor,
        job_seconds: float,
    ) -> None:
        self._skills = skills
        self._run = run
        self._folders = folders
        self._secrets_of = secrets_of
        self._executor = executor
        self._planner = DependencyPlanner(folders, run, executor)
        self._job_seconds = job_seconds

    async def plan_skill(self, skill: str, script: str, **options: Any) -> Plan:
        def find(options: ScriptOptions) -> ScriptPlan:
            return plan_script(self._folders, self._skills.current(), skill, script, options)

        return await run_sync(partial(self._plan, find, **options))

    async def plan_command(self, command: str, **options: Any) -> Plan:
        def find(options: ScriptOptions) -> ScriptPlan:
            return plan_command(self._skills.current(), command, options)

        return await run_sync(partial(self._plan, find, **options))

    def _plan(
        self,
        find: Callable[[ScriptOptions], ScriptPlan],
        args: Sequence[str] = (),
        cwd: str = "",
        stdin: str = "",
        background: bool = False,
        network: bool = False,
    ) -> Plan:
        backend = choose_backend(self._folders).backend
        script = find(ScriptOptions(self._run, folder_for(self._run, cwd), args, network))
        execute = partial(self._execute, script, backend, stdin, background)
        return self._planner.plan(
            execute, script.resolved, script.permissions_under(backend), backend, script
        )

    async def _execute(
        self, script: ScriptPlan, backend: Backend, stdin: str, background: bool
    ) -> ToolResult:
        command, request = await run_sync(script.prepare, self._executor.builder, self._secrets_of)
        grant = shlex.join(["orkas", "grants", "add", "--agent", self._run.agent, "--network", script.name])
        hint = f'Call again with "network": true. That asks the user, unless they have run: {grant}'
        invocation = Invocation(
            command,
            request,
            self._executor.builder,
            backend,
            script,
            script.permissions_under(backend),
            stdin,
            script.options.arguments,
            network_hint=hint,
            job_seconds=self._job_seconds if background else None,
            is_installed=partial(self._skills.has_package, script.source.label),
        )
        return await self._executor.execute(invocation)
