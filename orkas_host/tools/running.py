"""`run_skill` and `run_command`."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from orkas_host.base.atomic import sweep
from orkas_host.base.folders import Folders
from orkas_host.base.settings import SCRIPT_SECONDS
from orkas_host.engine.tools import Plan, Tell, ToolResult
from orkas_host.safety.cells import Cells, Fitted
from orkas_host.safety.confinement.cell import Backend
from orkas_host.safety.confinement.choice import choose_backend
from orkas_host.safety.grants import Grants
from orkas_host.safety.runs import Run
from orkas_host.tools.allowed import AllowedSkills
from orkas_host.tools.capture import Outcome, capture_confined, result_of
from orkas_host.tools.hints import Hints
from orkas_host.tools.outputs import SavedOutputs
from orkas_host.tools.runtimes import advice_on_imports
from orkas_host.tools.script_plan import ScriptPlan, SecretsOf, plan_command, plan_script
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Tier

OUTPUT_DAYS = 7
"""For the outputs of agents from outside. A conversation keeps its own."""


class ScriptRunner:
    def __init__(
        self, skills: AllowedSkills[Tier], run: Run, folders: Folders, secrets_of: SecretsOf, outputs: Path
    ) -> None:
        self._outputs = SavedOutputs(folders, outputs)
        self.saved_outputs: set[str] = set()
        self._skills = skills
        self._run = run
        self._folders = folders
        self._secrets_of = secrets_of
        self._cells = Cells(folders, run)

    async def plan_skill(
        self, skill: str, script: str, args: Sequence[str] = (), stdin: str = "", network: bool = False
    ) -> Plan:
        return await self._plan(
            lambda skills: plan_script(skills, skill, script, args, self._run, network=network), stdin
        )

    async def plan_command(
        self, command: str, args: Sequence[str] = (), stdin: str = "", network: bool = False
    ) -> Plan:
        return await self._plan(
            lambda skills: plan_command(skills, command, args, self._run, network=network), stdin
        )

    async def _plan(self, find: Callable[[SkillSet[Tier]], ScriptPlan], stdin: str) -> Plan:
        def planned() -> Plan:
            backend = choose_backend(self._folders).backend
            found = find(self._skills.current())
            execute = partial(self._execute, found, backend, stdin)
            return Plan(execute, found.meanings, found.needs(backend))

        return await run_sync(planned)

    async def _execute(self, script: ScriptPlan, backend: Backend, stdin: str, _tell: Tell) -> ToolResult:
        seconds = SCRIPT_SECONDS.read(self._folders)
        grants = Grants(self._folders).folders_of(self._run)
        command, fitted = await run_sync(script.fit_out, self._cells, grants, self._secrets_of)
        command = replace(command, umask=self._run.umask)
        outcome = await capture_confined(command, backend, fitted, stdin, seconds, self._outputs)
        saved = [str(each.saved) for each in (outcome.stdout, outcome.stderr) if each.saved]
        self.saved_outputs.update(saved)
        if saved:
            await run_sync(sweep, self._folders.outputs, OUTPUT_DAYS)
        remarks = ["read_skill takes the path of a saved output."] * bool(saved)
        remarks += await run_sync(self._hints, script, backend, fitted, outcome)
        return result_of(outcome, remarks)

    def _hints(self, script: ScriptPlan, backend: Backend, fitted: Fitted, outcome: Outcome) -> list[str]:
        grant = shlex.join(["orkas", "grants", "add", "--agent", self._run.agent, "--network", script.owner])
        to_get_network = f'Call again with "network": true. That asks the user, unless they have run: {grant}'
        ran = outcome.as_ran(script.arguments)
        hints = Hints(fitted, backend, self._run, to_get_network).after(ran)
        return [*hints, *advice_on_imports(script.shelf, ran)]
