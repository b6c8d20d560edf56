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
from orkas_host.safety.permissions.grants import ANY_COMMAND, SHELL
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.package_variables import package_variables
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_host.safety.shell_risk.classify import Classification, classify_command
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor, Invocation, folder_for
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.command_lines import SkillCommandLine
from orkas_host.tools.skills.commands import usable_sources
from orkas_host.tools.skills.dependency_plan import plan_with_dependencies
from orkas_host.tools.skills.script_plan import ScriptOptions, ScriptPlan, SecretsOf, plan_for_skill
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


@dataclass(frozen=True)
class _ShellCall:
    text: str
    folder: Path
    stdin: str
    is_job: bool
    network: bool
    backend: Backend
    classification: Classification
    package: Runtime | None
    script: ScriptPlan | None


class Shell:
    def __init__(
        self,
        sandbox: AgentSandbox,
        executor: Executor,
        secrets_of: SecretsOf,
        job_seconds: float,
        *,
        asks_first: bool,
    ) -> None:
        """Set `asks_first` for an external agent, which has the bridge's tools approved in advance."""
        self._sandbox = sandbox
        self._folders = sandbox.folders
        self._run = sandbox.run
        self._executor = executor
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
            text, script = self._for_skill(skill, command, folder, network) if skill else (command, None)
            classified, runtime = self._classify(text, folder), self._runtime_of(package)
            call = _ShellCall(text, folder, stdin, background, network, backend, classified, runtime, script)
            return self._plan_for(call)

        return await run_sync(planned)

    def _classify(self, text: str, folder: Path) -> Classification:
        """Classify a command whose paths start from `folder`, as they would after a `cd`."""
        workspace, home = str(self._run.workspace), self._run.environment.get("HOME", "/")
        before = "" if folder == self._run.workspace else f"cd {shlex.quote(str(folder))}\n"
        return classify_command(before + text, workspace, self._sandbox.protected(), home)

    def _plan_for(self, call: _ShellCall) -> Plan:
        classified = call.classification
        names = (call.text.strip(),) if classified.is_simple else ()
        resolved = {
            "command": ResolvedArgument(names, classified.commands, is_private=True),
            "class": ResolvedArgument((classified.risks[0].kind if classified.risks else "none",)),
            **(call.script.resolved if call.script else {}),
        }
        required = tuple(self._permissions(call))
        execute = partial(self._execute, call, required)
        return plan_with_dependencies(self._executor, execute, resolved, required, call.backend, call.script)

    def _for_skill(self, name: str, text: str, folder: Path, network: bool) -> tuple[str, ScriptPlan]:
        skills = self._sandbox.skills.current()
        line = SkillCommandLine(text, skill := skills.get(name), folder, self._run.workspace)

        def command(runtime: Runtime | None) -> Command:
            base = skill_command(skill, None, folder, self._run.environment, runtime)
            rewritten = line.rewritten(partial(launch_words, command=base, runtime=runtime))
            return replace(base, argv=_bash(rewritten))

        options = ScriptOptions(self._run, folder, text.split(), network)
        return line.text, plan_for_skill(self._folders, skills, skill, command, line.requirements(), options)

    def _runtime_of(self, package: str) -> Runtime | None:
        if not package:
            return None
        sources = usable_sources(self._sandbox.skills.current())
        runtimes = {each.label: each.runtime for each in sources if each.runtime}
        if package not in runtimes:
            known = ", ".join(runtimes) or "none"
            raise OrkasError("unknown_package", f"There is no package {package!r}. There are: {known}")
        return runtimes[package]

    def _permissions(self, call: _ShellCall) -> Iterator[Permission]:
        """Yield what the call needs. A grant for a risky command covers that one alone, by its digest."""
        if call.backend is UNCONFINED:
            yield permissions.TO_RUN_UNCONFINED
        if self._asks_first:
            yield TO_HAVE_A_SHELL
        reasons = [risk.reason for risk in call.classification.risks]
        if not reasons:
            return
        question = f"This command {'; '.join(reasons)}."
        if any(risk.kind in _IRREVERSIBLE for risk in call.classification.risks):
            yield Permission(SHELL, f"{question} That cannot be undone.")
        else:
            owner = call.script.name if call.script else call.package
            same = (self._run.id, call.text, call.folder, call.stdin, call.network, owner)
            digest = hashlib.sha256(ascii(same).encode()).hexdigest()
            yield Permission(SHELL, question, digest, ends_with_run=True)

    async def _execute(self, call: _ShellCall, required: tuple[Permission, ...]) -> ToolResult:
        script = call.script
        builder = self._executor.builder if script else self._sandbox.builder
        command, request = await run_sync(self._prepare, call, builder)
        invocation = Invocation(
            command,
            request,
            builder,
            call.backend,
            script,
            required,
            call.stdin,
            [] if call.is_job else call.text.split(),
            network=call.network,
            job_seconds=self._job_seconds if call.is_job else None,
            is_installed=partial(self._sandbox.skills.has_package, script.source.label) if script else None,
        )
        return await self._executor.execute(invocation)

    def _prepare(self, call: _ShellCall, builder: SandboxBuilder) -> tuple[Command, SandboxRequest]:
        if call.script:
            command, request = call.script.prepare(builder, self._secrets_of, call.backend)
        else:
            request, variables = replace(self._sandbox.request(), cwd=call.folder), {}
            if runtime := call.package:
                variables = package_variables(runtime, runtime.virtualenv_for(""), request.variables)
            command = Command(_bash(call.text), call.folder, self._run.environment, variables)
        *program, text = command.argv
        argv = [*program, f"exec 2>&1; {text}" if call.is_job else text]
        command = replace(command, argv=argv, variables={**command.variables, **_WITHOUT_A_TERMINAL})
        deleted, deletes_refs = call.classification.deleted, call.classification.deletes_refs
        return command, replace(request, removable=deleted, may_delete_refs=deletes_refs)


def _bash(text: str) -> list[str]:
    return ["bash", "--norc", "-c", "--", text]
