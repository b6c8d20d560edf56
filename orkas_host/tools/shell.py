"""The shell: `bash` for the host's own agent, and `run_shell` over the bridge."""

import hashlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.engine.tools import Permission, Plan, ResolvedArgument, ToolResult
from orkas_host.safety.permissions.grants import ANY_COMMAND, SHELL, Grants
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.builder import Fitted
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.package_variables import package_variables
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_host.safety.shell_risk.classify import Classification, classify_command
from orkas_host.tools.agent_sandbox import AgentSandbox, usable_shelves
from orkas_host.tools.execution.executor import Executor, Invocation, folder_for
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.command_lines import SkillCommandLine
from orkas_host.tools.skills.dependencies import NO_REQUIREMENTS, Advice
from orkas_host.tools.skills.dependency_plan import DependencyPlanner
from orkas_host.tools.skills.script_plan import (
    ScriptOptions,
    ScriptPlan,
    SecretsOf,
    plan_for_skill,
    require_open,
)
from orkas_host.tools.skills.scripts import launch_words, skill_command
from orkas_skills.runtime import Runtime

MAX_BYTES = 120_000
"""Linux starts no program with an argument of over 128 KiB."""

TO_HAVE_A_SHELL = Permission(
    SHELL,
    "This agent wants a shell. It is confined like a script, and gets a package's secrets when it works for "
    "one of its skills. Risky commands will still ask.",
    ANY_COMMAND,
)

_IRREVERSIBLE = ("destructive", "publish")
_WITHOUT_A_TERMINAL = {"GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1", "TERM": "dumb"}
_TO_GET_NETWORK = 'Call again with "network": true, which asks the user.'


@dataclass(frozen=True)
class _Order:
    text: str
    folder: Path
    stdin: str
    is_job: bool
    network: bool
    backend: Backend
    reading: Classification
    package: Runtime | None
    skill: ScriptPlan | None


class Shell:
    def __init__(
        self,
        workplace: AgentSandbox,
        executor: Executor,
        secrets_of: SecretsOf,
        job_seconds: float,
        *,
        asks_first: bool,
    ) -> None:
        """An agent from outside has the bridge's tools approved in advance, so its shell `asks_first`."""
        self._workplace = workplace
        self._folders = workplace.folders
        self._run = workplace.run
        self._executor = executor
        self._preparer = DependencyPlanner(self._folders, self._run, executor)
        self._secrets_of = secrets_of
        self._job_seconds = job_seconds
        self._asks_first = asks_first

    async def plan(
        self,
        command: str,
        skill: str = "",
        cwd: str = "",
        stdin: str = "",
        background: bool = False,
        network: bool = False,
        package: str = "",
    ) -> Plan:
        def planned() -> Plan:
            if "\0" in command or len(command.encode(errors="replace")) > MAX_BYTES:
                raise OrkasError("bad_command", f"A command has up to {MAX_BYTES:,} bytes, and no NUL.")
            folder, backend = folder_for(self._run, cwd), choose_backend(self._folders).backend
            text, of_skill = self._for_skill(skill, command, folder, network) if skill else (command, None)
            reading = self._read(text, folder)
            runtime = self._runtime_of(package)
            return self._plan_for(
                _Order(text, folder, stdin, background, network, backend, reading, runtime, of_skill)
            )

        return await run_sync(planned)

    def _read(self, text: str, folder: Path) -> Classification:
        """Paths in the command start from its folder, as they would after a `cd`."""
        workspace, home = str(self._run.workspace), self._run.environment.get("HOME", "/")
        before = "" if folder == self._run.workspace else f"cd {shlex.quote(str(folder))}\n"
        return classify_command(before + text, workspace, self._workplace.protected(), home)

    def _plan_for(self, order: _Order) -> Plan:
        reading, skill = order.reading, order.skill
        meanings = {
            "command": ResolvedArgument(
                (order.text.strip(),) if reading.is_simple else (), reading.commands, is_private=True
            ),
            "class": ResolvedArgument((reading.risks[0].kind if reading.risks else "none",)),
            **(skill.meanings if skill else {}),
        }
        needs = tuple(self._needs(order))
        status, uses = (skill.status, skill.uses) if skill else (None, NO_REQUIREMENTS)
        return self._preparer.plan(
            partial(self._execute, order, needs), meanings, needs, order.backend, status, uses
        )

    def _for_skill(self, name: str, text: str, folder: Path, network: bool) -> tuple[str, ScriptPlan]:
        skills = self._workplace.skills.current()
        line = SkillCommandLine(text, skill := skills.get(name), folder, self._run.workspace)

        def command(runtime: Runtime | None) -> Command:
            base = skill_command(skill, None, folder, self._run.environment, runtime)
            return replace(
                base, argv=_bash(line.rewritten(partial(launch_words, command=base, runtime=runtime)))
            )

        order = ScriptOptions(self._run, folder, text.split(), network)
        return line.text, plan_for_skill(self._folders, skills, skill, command, line.uses(), order)

    def _runtime_of(self, package: str) -> Runtime | None:
        if not package:
            return None
        shelves = usable_shelves(self._workplace.skills.current())
        runtimes = {each.label: each.runtime for each in shelves if each.runtime}
        if package not in runtimes:
            raise OrkasError(
                "unknown_package", f"There is no package {package!r}. There are: {', '.join(runtimes)}"
            )
        return runtimes[package]

    def _needs(self, order: _Order) -> Iterator[Permission]:
        """A grant for a risky command is for this very one, and holds its digest in the place of its text."""
        if order.backend is UNCONFINED:
            yield permissions.TO_RUN_UNCONFINED
        if self._asks_first:
            yield TO_HAVE_A_SHELL
        reasons = [risk.reason for risk in order.reading.risks]
        reasons += ["wants the network, and could send out whatever it can read"] * order.network
        if not reasons:
            return
        question = f"This command {'; '.join(reasons)}."
        if any(risk.kind in _IRREVERSIBLE for risk in order.reading.risks):
            yield Permission(SHELL, f"{question} That cannot be undone.")
        else:
            owner = order.skill.owner if order.skill else order.package
            same = (self._run.id, order.text, order.folder, order.stdin, order.network, owner)
            yield Permission(
                SHELL, question, hashlib.sha256(ascii(same).encode()).hexdigest(), ends_with_run=True
            )

    async def _execute(self, order: _Order, needs: tuple[Permission, ...]) -> ToolResult:
        invocation = Invocation(
            order.skill.network_need.subject if order.skill else "the shell",
            order.backend,
            needs,
            partial(self._fit_out, order),
            order.stdin,
            [] if order.is_job else order.text.split(),
            _TO_GET_NETWORK,
            partial(self._advise, order.skill, order.backend),
            self._job_seconds if order.is_job else None,
            partial(self._workplace.skills.has_package, order.skill.shelf.label) if order.skill else None,
        )
        return await self._executor.execute(invocation)

    def _fit_out(self, order: _Order) -> tuple[Command, Fitted]:
        run, reading = self._run, order.reading
        if order.skill:
            grants = Grants(self._folders).folders_of(run)
            command, fitted = order.skill.fit_out(self._executor.cells, grants, self._secrets_of)
        else:
            fitted = self._workplace.fit_out(network=order.network)
            require_open(order.folder, fitted)
            variables = dict(fitted.variables)
            if order.package:
                variables |= package_variables(order.package, order.package.virtualenv_for(""), variables)
            command = Command(_bash(order.text), order.folder, run.environment, variables)
        *program, text = command.argv
        argv = [*program, f"exec 2>&1; {text}" if order.is_job else text]
        command = replace(command, argv=argv, variables={**command.variables, **_WITHOUT_A_TERMINAL})
        return command, fitted.with_guard(removable=reading.deleted, may_delete_refs=reading.deletes_refs)

    def _advise(self, skill: ScriptPlan | None, backend: Backend, ran: CompletedCommand) -> Advice:
        if not (skill and skill.status):
            return Advice()
        return self._preparer.dependencies.advise(skill.status.again(), skill.uses, ran, backend)


def _bash(text: str) -> list[str]:
    return ["bash", "--norc", "-c", "--", text]
