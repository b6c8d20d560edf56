"""Running a script from the command line, confined like an agent's."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import one_line
from orkas_host.dependencies.messages import command_to_prepare
from orkas_host.engine.tools import Call, Decision
from orkas_host.operations.grant_changes import attachments
from orkas_host.packages.library import Library
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.callers import caller, calling_run
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.monitor import Monitor
from orkas_host.safety.process.spawn import run_pkg, run_script
from orkas_host.safety.process.tree import ExitStatus
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.execution.sandbox_hints import SandboxHints
from orkas_host.tools.signatures import ALL_SIGNATURES, RUN_COMMAND, RUN_SKILL
from orkas_host.tools.skills.dependencies import SkillDependencies, build_arguments
from orkas_host.tools.skills.permissions import TO_RUN_UNCONFINED
from orkas_host.tools.skills.runtimes import advice_on_imports
from orkas_host.tools.skills.script_plan import (
    ScriptOptions,
    ScriptPlan,
    plan_command,
    plan_program,
    plan_script,
)

OVERHEARD_BYTES = 16_000
MAX_OWN_STATUS = 128
"""A higher one stands for a signal."""

_FOR_NETWORK = "To allow it, add --network before the script's arguments."
_FOR_AGENTS_NETWORK = 'Call the tool run_command or run_shell with "network": true, which asks the user.'
_FOR_IMPORTS = "If it lacks a module, `{} [--add PKG]` installs that."
_LEFT_RUNNING = "The script left processes running, which were ended with it."
_UNHEARD = (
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


def run_by_command(
    folders: Folders, order: SkillRunOptions, confirm: Callable[[str], None]
) -> tuple[ExitStatus | None, list[str]]:
    """Returns how it ended, or None if it timed out, and what the user should know.

    If an agent has typed the command, its skills, rules and grants count, as they do over the bridge.
    """
    attached = attachments(folders, os.environ, order.attached)
    run = Run(caller(folders), order.workspace, os.environ, attachments=attached)
    library = Library(folders, os.environ)
    skills = library.for_user() if run.agent == USER else library.for_agent(run.agent)
    script = ScriptOptions(run, run.workspace, order.arguments, order.network)
    plan = plan_script(folders, skills, order.skill, order.script, script)
    backend = choose_backend(folders).backend
    arguments = {
        "skill": order.skill,
        "script": order.script,
        "args": [*order.arguments],
        "network": order.network,
    }
    call = Call(run.id, RUN_SKILL.name, arguments, plan.meanings, plan.needs(backend))
    if run.agent == USER and backend is UNCONFINED:
        confirm(f"{TO_RUN_UNCONFINED.question} Run it?")
    return _judge_and_run(folders, run, call, plan, backend, order.seconds, yes=order.yes)


def run_for_agent(folders: Folders, package: str, words: Sequence[str], *, is_any_program: bool) -> int:
    """Run what an agent's shell has started by a shim or `pkg exec`, and return its exit status.

    Its command line cannot ask for the network, so it has that if `run_command` would get it unasked.
    """
    folder, opened = Path.cwd(), calling_run(folders)
    run = Run(caller(folders), Path(opened.workspace) if opened and opened.workspace else folder, os.environ)
    run = replace(run, id=opened.id) if opened else run
    skills, backend = Library(folders, os.environ).for_agent(run.agent), choose_backend(folders).backend

    def planned(network: bool) -> tuple[Call, ScriptPlan]:
        if is_any_program:
            plan = plan_program(skills, package, ScriptOptions(run, folder, words, network))
        else:
            plan = plan_command(
                skills, f"{package}:{words[0]}", ScriptOptions(run, folder, words[1:], network)
            )
        arguments = {"command": words[0], "args": [*words[1:]], "network": network}
        return Call(
            os.urandom(4).hex(), RUN_COMMAND.name, arguments, plan.meanings, plan.needs(backend)
        ), plan

    call, plan = planned(network=True)
    if not _for_agent(folders, run, call).allowed:
        call, plan = planned(network=False)
    ending, remarks = _judge_and_run(folders, run, call, plan, backend, None, yes=False)
    for remark in remarks:
        print(one_line(remark), file=sys.stderr)
    assert ending
    return ending.status


def _judge_and_run(
    folders: Folders,
    run: Run,
    call: Call,
    plan: ScriptPlan,
    backend: Backend,
    seconds: float | None,
    *,
    yes: bool,
) -> tuple[ExitStatus | None, list[str]]:
    decision = Decision(True, USER) if run.agent == USER else _for_agent(folders, run, call)
    record = partial(Audit(folders).record, run, call, decision)
    if not decision.allowed:
        record("refused")
        raise OrkasError("refused", decision.reason)
    cells = SandboxBuilder(folders, run)
    _prepare(SkillDependencies(folders, run, cells), plan, backend, yes=yes)
    record("started")
    ending = None
    try:
        ending, remarks = _run(folders, run, cells, plan, backend, seconds)
    finally:
        record("done" if ending and not ending.status else "failed")
    return ending, remarks


def _prepare(dependencies: SkillDependencies, plan: ScriptPlan, backend: Backend, *, yes: bool) -> None:
    """`orkas-pkg` asks the user, in the terminal or by a request."""
    if plan.status and (packages := dependencies.to_install(plan.status, plan.uses, backend)):
        said = run_pkg(
            build_arguments(plan.status, packages, "--json", *(["--yes"] if yes else ())), os.environ
        )
        match json.loads(said or "null"):
            case {"error": {"code": "consent_needed", "message": message}}:
                raise ConsentNeededError(message)
            case {"error": {"code": code, "message": message}}:
                raise OrkasError(code, message)


def _for_agent(folders: Folders, run: Run, call: Call) -> Decision:
    ruling = Policy(folders, run, ALL_SIGNATURES).judge(call)
    if isinstance(ruling, Decision):
        return ruling
    reason = f"This needs the user's approval, and this command was started by {run.agent}."
    return Decision(False, "nobody to ask", f"{reason} Call {call.tool}.")


def _run(
    folders: Folders,
    run: Run,
    cells: SandboxBuilder,
    plan: ScriptPlan,
    backend: Backend,
    seconds: float | None,
) -> tuple[ExitStatus | None, list[str]]:
    secrets = PackageSecrets(folders, Vault.of_command(folders))
    command, fitted = plan.fit_out(cells, Grants(folders).folders_of(run), secrets.of)
    heard = bytearray()

    def overhear(data: bytes) -> None:
        heard[:] = (heard + data)[-OVERHEARD_BYTES:]

    with Monitor(fitted, backend) as monitor:
        ending = run_script(command, backend, fitted.cell, seconds, overhear)
    if ending is None:
        return None, monitor.remarks_on(ending)
    if reason := monitor.why_stopped(ending):
        return replace(ending, status=ending.status or 1), [
            f"Stopped, because {reason}.",
            *monitor.remarks_on(ending),
        ]
    ran = CompletedCommand(ending.status, plan.arguments, "", heard.decode(errors="replace"), ending.refusals)
    if plan.status is None:
        remarks = [
            *SandboxHints(fitted, backend, run, _FOR_AGENTS_NETWORK).after(ran),
            *advice_on_imports(plan.shelf, ran),
        ]
        remarks += [f"{_LEFT_RUNNING} The tool run_command keeps them as a job."] * ending.left_running
        return ending, [*remarks, *monitor.remarks_on(ending)]
    remarks = SandboxHints(fitted, backend, run, _FOR_NETWORK).after(ran)
    advice = SkillDependencies(folders, run, cells).advise(plan.status.again(), plan.uses, ran, backend)
    remarks += advice.remarks
    if advice.missing:
        remarks.append(f"To install what it lacks: {command_to_prepare(plan.status.skill, *advice.missing)}")
    if not remarks and os.isatty(2) and backend is not UNCONFINED and 0 < ending.status <= MAX_OWN_STATUS:
        remarks += [_UNHEARD, _FOR_IMPORTS.format(command_to_prepare(plan.status.skill))]
    if ending.left_running:
        remarks.append(_LEFT_RUNNING)
    return ending, [*remarks, *monitor.remarks_on(ending)]
