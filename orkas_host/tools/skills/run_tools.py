"""The tools `run_skill` and `run_command`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.spec import Backend
from orkas_host.tools.execution.executor import Executor, Invocation, folder_for
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_host.tools.skills.dependency_plan import plan_with_dependencies
from orkas_host.tools.skills.script_plan import (
    ScriptOptions,
    ScriptPlan,
    SecretsOf,
    plan_command,
    plan_script,
)
from orkas_skills.skill import Tier


@dataclass(frozen=True)
class ScriptRunner:
    skills: AllowedSkills[Tier]
    secrets_of: SecretsOf
    executor: Executor
    job_seconds: float

    async def plan_skill(self, skill: str, script: str, **options: Any) -> Plan:
        def find(options: ScriptOptions) -> ScriptPlan:
            return plan_script(self.executor.folders, self.skills.current(), skill, script, options)

        return await run_sync(partial(self._plan, find, **options))

    async def plan_command(self, command: str, **options: Any) -> Plan:
        def find(options: ScriptOptions) -> ScriptPlan:
            return plan_command(self.skills.current(), command, options)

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
        backend = choose_backend(self.executor.folders).backend
        run = self.executor.run
        script = find(ScriptOptions(run, folder_for(run, cwd), args, network))
        execute = partial(self._execute, script, backend, stdin, background)
        needed = script.permissions_under(backend)
        return plan_with_dependencies(self.executor, execute, script.resolved, needed, backend, script)

    async def _execute(
        self, script: ScriptPlan, backend: Backend, stdin: str, background: bool
    ) -> ToolResult:
        command, request = await run_sync(script.prepare, self.executor.builder, self.secrets_of, backend)
        invocation = Invocation(
            command,
            request,
            self.executor.builder,
            backend,
            script,
            script.permissions_under(backend),
            stdin,
            script.options.arguments,
            network=script.options.network,
            job_seconds=self.job_seconds if background else None,
            is_installed=partial(self.skills.has_package, script.source.label),
        )
        return await self.executor.execute(invocation)
