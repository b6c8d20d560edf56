"""`run_skill` and `run_command`."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.folders import Folders
from orkas_host.dependencies.programs import absent_programs, how_to_install
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.spec import Backend
from orkas_host.tools.execution.executor import Executor, Invocation, folder_for
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_host.tools.skills.dependencies import Advice
from orkas_host.tools.skills.dependency_plan import DependencyPlanner
from orkas_host.tools.skills.runtimes import advice_on_imports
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
        self._preparer = DependencyPlanner(folders, run, executor)
        self._job_seconds = job_seconds

    async def plan_skill(
        self,
        skill: str,
        script: str,
        args: Sequence[str] = (),
        cwd: str = "",
        stdin: str = "",
        background: bool = False,
        network: bool = False,
    ) -> Plan:
        def find() -> ScriptPlan:
            order = ScriptOptions(self._run, folder_for(self._run, cwd), args, network)
            return plan_script(self._folders, self._skills.current(), skill, script, order)

        return await run_sync(self._plan, find, stdin, background)

    async def plan_command(
        self,
        command: str,
        args: Sequence[str] = (),
        cwd: str = "",
        stdin: str = "",
        background: bool = False,
        network: bool = False,
    ) -> Plan:
        def find() -> ScriptPlan:
            order = ScriptOptions(self._run, folder_for(self._run, cwd), args, network)
            return plan_command(self._skills.current(), command, order)

        return await run_sync(self._plan, find, stdin, background)

    def _plan(self, find: Callable[[], ScriptPlan], stdin: str, background: bool) -> Plan:
        backend, script = choose_backend(self._folders).backend, find()
        execute = partial(self._execute, script, backend, stdin, background)
        return self._preparer.plan(
            execute, script.meanings, script.needs(backend), backend, script.status, script.uses
        )

    async def _execute(
        self, script: ScriptPlan, backend: Backend, stdin: str, background: bool
    ) -> ToolResult:
        grants = Grants(self._folders).folders_of(self._run)
        grant = shlex.join(["orkas", "grants", "add", "--agent", self._run.agent, "--network", script.owner])
        invocation = Invocation(
            script.network_need.subject,
            backend,
            script.needs(backend),
            partial(script.fit_out, self._executor.cells, grants, self._secrets_of),
            stdin,
            script.arguments,
            f'Call again with "network": true. That asks the user, unless they have run: {grant}',
            partial(self._advise, script, backend),
            self._job_seconds if background else None,
            partial(self._skills.has_package, script.shelf.label),
        )
        return await self._executor.execute(invocation)

    def _advise(self, script: ScriptPlan, backend: Backend, ran: CompletedCommand) -> Advice:
        if script.status is None:
            path = self._run.environment.get("PATH", os.defpath)
            programs = absent_programs(f"{ran.stdout}\n{ran.stderr}", path) if ran.status else []
            return Advice(
                [
                    *advice_on_imports(script.shelf, ran),
                    *(f"The user must provide {how_to_install(each)}" for each in programs),
                ]
            )
        return self._preparer.dependencies.advise(script.status.again(), script.uses, ran, backend)
