"""Running a script or a package's command that was typed in a shell, confined and through the pipeline."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import one_line
from orkas_host.dependencies.messages import command_to_prepare
from orkas_host.engine.pipeline import Pipeline, Stages
from orkas_host.engine.tools import Call, Decision, Plan, ProgressCallback, Tool, ToolResult
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.projects.current import library_at
from orkas_host.safety.network.hosts import EVERY_PUBLIC_HOST, parse_host_pattern
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.callers import caller, calling_run, require_user, within_calling_run
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.monitor import Monitor
from orkas_host.safety.process.spawn import run_pkg, run_script
from orkas_host.safety.process.tree import ExitStatus
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend, SandboxSpec
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.execution.sandbox_hints import SandboxHints
from orkas_host.tools.signatures import ALL_SIGNATURES, RUN_COMMAND, RUN_SKILL
from orkas_host.tools.skills.dependencies import SkillDependencies, build_arguments
from orkas_host.tools.skills.permissions import TO_RUN_UNCONFINED
from orkas_host.tools.skills.script_plan import (
    ScriptOptions,
    ScriptPlan,
    plan_command,
    plan_program,
    plan_script,
)

STDERR_TAIL_BYTES = 16_000
MAX_OWN_STATUS = 128
"""A higher exit status stands for a signal."""

Outcome = tuple[ExitStatus | None, list[str]]
"""This is how a script ended, or None if it timed out, and what the user should know."""

_SKILL_NETWORK_HINT = (
    "To allow it, add --network before the script's arguments. For this machine, add --host localhost:PORT."
)
_COMMAND_NETWORK_HINT = (
    'Call the tool run_command or run_shell with "network": true, which asks about each host.'
)
_LEFT_RUNNING = "The script left processes running, which were ended with it."
_PERHAPS_CONFINEMENT = (
    "The script ran confined, which may be why it failed. --network gives it the network, and "
    "`orkas grants add --folder PATH [--write]` a folder outside the workspace."
)


@dataclass(frozen=True)
class SkillRunOptions:
    skill: str
    script: str
    arguments: Sequence[str]
    workspace: Path
    attached: Sequence[Path]
    network: bool
    seconds: float | None
    yes: bool = False
    hosts: Sequence[str] = ()
    """The user allows these for this run, such as a port of their own machine."""


def run_skill_script(folders: Folders, options: SkillRunOptions, confirm: Callable[[str], None]) -> Outcome:
    """Carry out `orkas skill run`. If an agent has typed it, that agent's skills, rules and grants count."""
    attached: tuple[str, ...] = ()
    if options.attached:
        from orkas_host.operations.grant_changes import checked_attachments  # Slow to import.

        attached = checked_attachments(folders, os.environ, options.attached)
    run = within_calling_run(
        folders, Run(caller(folders), options.workspace, os.environ, attachments=attached)
    )
    if hosts := [*map(parse_host_pattern, options.hosts)]:
        require_user(folders, "allow a host")
    library = library_at(folders, os.environ, run.workspace)
    skills = library.for_user() if run.agent == USER else library.for_agent(run.agent)
    script_options = ScriptOptions(run, run.workspace, options.arguments, options.network)
    script = plan_script(folders, skills, options.skill, options.script, script_options)
    backend = choose_backend(folders).backend
    if run.agent == USER:
        script = replace(script, owner=replace(script.owner, hosts=hosts or [EVERY_PUBLIC_HOST]))
    if run.agent == USER and backend is UNCONFINED:
        confirm(f"{TO_RUN_UNCONFINED.question} Run it?")
    words, network = [*options.arguments], options.network
    arguments = {"skill": options.skill, "script": options.script, "args": words, "network": network}
    call = Call(
        os.urandom(4).hex(), RUN_SKILL.name, arguments, script.resolved, script.permissions_under(backend)
    )
    run_it = partial(_run, folders, script, backend, options.seconds, yes=options.yes)
    return _call_tool(folders, run, call, run_it)


def run_package_command(folders: Folders, package: str, words: Sequence[str], *, is_any_program: bool) -> int:
    """Run what an agent's shell has started by a shim or `pkg exec`, and return its exit status.

    Its command line cannot ask for the network, so it has that unless a rule would deny or ask about it.
    """
    folder, record = Path.cwd(), calling_run(folders)
    run = Run(caller(folders), Path(record.workspace) if record and record.workspace else folder, os.environ)
    run = replace(run, id=record.id) if record else run
    skills, backend = (
        library_at(folders, os.environ, run.workspace).for_agent(run.agent),
        choose_backend(folders).backend,
    )
    for network in (True, False):
        if is_any_program:
            script = plan_program(skills, package, ScriptOptions(run, folder, words, network))
        else:
            options = ScriptOptions(run, folder, words[1:], network)
            script = plan_command(skills, f"{package}:{words[0]}", options)
        arguments = {"command": words[0], "args": [*words[1:]], "network": network}
        required = script.permissions_under(backend)
        call = Call(os.urandom(4).hex(), RUN_COMMAND.name, arguments, script.resolved, required)
        ruling = Policy(folders, run, ALL_SIGNATURES).decide(call)
        if isinstance(ruling, Decision) and ruling.allowed:
            break
    run_it = partial(_run, folders, script, backend, None, yes=False)
    exit_status, remarks = _call_tool(folders, run, call, run_it)
    for remark in remarks:
        print(one_line(remark), file=sys.stderr)
    assert exit_status
    return exit_status.status


def _call_tool(folders: Folders, run: Run, call: Call, run_it: Callable[[], Outcome]) -> Outcome:
    """Have the pipeline judge, run and record a call that is planned already."""
    outcomes: list[Outcome] = []

    async def execute(_progress: ProgressCallback) -> ToolResult:
        outcomes.append(run_it())
        exit_status = outcomes[0][0]
        return ToolResult("", is_error=exit_status is None or exit_status.status != 0)

    async def plan(**_arguments: object) -> Plan:
        return Plan(execute, call.resolved_arguments, call.permissions)

    async def refuse(*_question: object) -> Decision:
        reason = f"This needs the user's approval, and this command was started by {run.agent}."
        return Decision(False, "nobody to ask", f"{reason} Call {call.tool}.")

    async def unchanged(result: ToolResult) -> ToolResult:
        return result

    def reraise(error: Exception) -> str:
        raise error

    policy, record = Policy(folders, run, ALL_SIGNATURES), partial(Audit(folders).record, run)
    tools = [Tool(signature, plan) for signature in (RUN_SKILL, RUN_COMMAND)]
    pipeline = Pipeline(tools, Stages(policy.decide, refuse, (), unchanged, record, reraise, validates=False))
    try:  # No stage waits, so one step finishes the call. An event loop would slow the start.
        pipeline.call(call.tool, call.arguments, id=call.id).send(None)
    except StopIteration as finished:
        if not outcomes:
            raise OrkasError(finished.value.code, finished.value.text) from None
    return outcomes[0]


def _run(
    folders: Folders, script: ScriptPlan, backend: Backend, seconds: float | None, *, yes: bool
) -> Outcome:
    builder = SandboxBuilder(folders, run := script.options.run)
    dependencies = SkillDependencies(run, builder)
    if script.status and (packages := dependencies.to_install(script.status, script.requirements, backend)):
        _install(build_arguments(script.status, packages, "--json", *(["--yes"] if yes else ())))
    command, request = script.prepare(
        builder, PackageSecrets(folders, Vault.for_command(folders)).for_package, backend
    )
    spec = builder.build(request, Grants(folders).folders_of(run))
    stderr = bytearray()

    def keep_tail(data: bytes) -> None:
        stderr[:] = (stderr + data)[-STDERR_TAIL_BYTES:]

    with ExitStack() as stack:
        network = None
        if script.options.network and backend is not UNCONFINED:
            from orkas_host.safety.network.in_command import network_of_script  # Slow to import.

            network = stack.enter_context(network_of_script(script.owner, command, spec, backend))
            command, spec = network.command, network.spec
        monitor = stack.enter_context(Monitor(spec, backend))
        exit_status = run_script(command, backend, monitor.spec, seconds, keep_tail)
    remarks = network.remarks(has_failed=bool(exit_status and exit_status.status)) if network else []
    if exit_status and (reason := monitor.why_stopped(exit_status)):
        exit_status = replace(exit_status, status=exit_status.status or 1)
        remarks += [f"Stopped, because {reason}."]
    elif exit_status:
        arguments, text = script.options.arguments, stderr.decode(errors="replace")
        completed = CompletedCommand(exit_status.status, arguments, "", text, exit_status.refusals)
        remarks += _diagnose(script, dependencies, spec, backend, completed, is_explained=bool(remarks))
        if exit_status.left_running:
            as_job = "" if script.status else " The tool run_command keeps them as a job."
            remarks.append(_LEFT_RUNNING + as_job)
    return exit_status, [*remarks, *monitor.remarks_after(exit_status)]


def _install(arguments: Sequence[str]) -> None:
    """Run `orkas-pkg`, which asks the user in the terminal or by a request."""
    match json.loads(run_pkg(arguments, os.environ) or "null"):
        case {"error": {"code": "consent_needed", "message": message}}:
            raise ConsentNeededError(message)
        case {"error": {"code": code, "message": message}}:
            raise OrkasError(code, message)


def _diagnose(
    script: ScriptPlan,
    dependencies: SkillDependencies,
    spec: SandboxSpec,
    backend: Backend,
    completed: CompletedCommand,
    *,
    is_explained: bool,
) -> list[str]:
    hints = SandboxHints(spec, backend, _SKILL_NETWORK_HINT if script.status else _COMMAND_NETWORK_HINT)
    advice = script.advise(dependencies, completed, backend)
    remarks = [*hints.explain(completed), *advice.remarks]
    if script.status is None:
        return remarks
    install = command_to_prepare(script.status.skill, *advice.missing)
    if advice.missing:
        remarks.append(f"To install what it lacks: {install}")
    # Nothing is known of the error if the script had the terminal for its stderr.
    is_unexplained = not (remarks or is_explained)
    if (
        is_unexplained
        and os.isatty(2)
        and backend is not UNCONFINED
        and 0 < completed.status <= MAX_OWN_STATUS
    ):
        remarks += [_PERHAPS_CONFINEMENT, f"If it lacks a module, `{install} [--add PKG]` installs that."]
    return remarks
