"""All that is settled about a script or a command before it may run, for an agent and for the user alike."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.dependencies.imports import imports_in
from orkas_host.dependencies.inference import read_source
from orkas_host.dependencies.status import SkillStatus
from orkas_host.engine.tools import Permission, ResolvedArgument
from orkas_host.safety.permissions.grants import Grant
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import Command, find_program
from orkas_host.safety.sandbox.builder import Fitted, SandboxBuilder
from orkas_host.safety.sandbox.package_variables import package_variables
from orkas_host.safety.sandbox.reach import OwnFiles
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_host.tools.agent_sandbox import usable_shelves
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.commands import find_command
from orkas_host.tools.skills.dependencies import NO_REQUIREMENTS, CallRequirements
from orkas_host.tools.skills.runtimes import with_own_prefix, with_python, with_runtime
from orkas_host.tools.skills.scripts import find_script, script_command
from orkas_skills.resolver import SkillSet
from orkas_skills.runtime import Runtime
from orkas_skills.skill import Skill, SkillSource, T, Tier

SecretsOf = Callable[[str, str], Mapping[str, str]]
"""Takes a package's name and source."""


@dataclass(frozen=True)
class ScriptOptions:
    run: Run
    folder: Path
    arguments: Sequence[str]
    network: bool


@dataclass(frozen=True)
class ScriptPlan:
    owner: str
    """What a grant of the network would name."""
    shelf: SkillSource[Tier]
    arguments: Sequence[str]
    command: Callable[[Runtime | None], Command]
    """The runtime comes last, since the skill's environment may be built in between."""
    meanings: Mapping[str, ResolvedArgument]
    own_files: OwnFiles
    network_need: Permission
    wants_network: bool
    status: SkillStatus | None = None
    """A package's command has none."""
    uses: CallRequirements = NO_REQUIREMENTS
    gets_secrets: bool = True

    def needs(self, backend: Backend) -> tuple[Permission, ...]:
        if backend is UNCONFINED:
            return (permissions.TO_RUN_UNCONFINED,)
        return (self.network_need,) if self.wants_network else ()

    def fit_out(
        self, cells: SandboxBuilder, grants: Sequence[Grant], secrets_of: SecretsOf
    ) -> tuple[Command, Fitted]:
        runtime = self.status.again().runtime if self.status else self.shelf.runtime
        owner, command = f"{self.network_need.subject} {self.network_need.origin}", self.command(runtime)
        own = with_runtime(self.own_files, runtime, find_program(command.argv[0], command) or command.argv[0])
        if self.status and not (runtime and runtime.virtualenvs):
            command, own = with_python(command, own, cells)
        secrets = (
            secrets_of(self.shelf.label, self.shelf.origin) if self.shelf.origin and self.gets_secrets else {}
        )
        fitted = cells.fit_out(owner, own, grants, network=self.wants_network)
        require_open(command.folder, fitted)
        command = replace(command, variables={**fitted.variables, **command.variables}, secrets=secrets)
        return with_own_prefix(command, fitted), fitted


def require_open(folder: Path, fitted: Fitted) -> None:
    if not (fitted.cell.sandbox.by_rules(str(folder)) or folder == fitted.run.workspace):
        grant = shlex.join(["orkas", "grants", "add", "--agent", fitted.run.agent, "--folder", str(folder)])
        message = (
            f"It cannot start in {folder}, which is outside the workspace. The user can allow that: {grant}"
        )
        raise OrkasError("outside_sandbox", message)


def plan_script(
    folders: Folders, skills: SkillSet[T], name: str, script: str, order: ScriptOptions
) -> ScriptPlan:
    named = skills.get(name)
    file = find_script(skills, named, script)
    skill, meanings = permissions.meanings(skills, named, "script", file)
    command = partial(script_command, skill, file, order.arguments, order.folder, order.run.environment)
    imports = [*imports_in(file.name, read_source(str(file)))]
    uses = CallRequirements(
        (file, *order.arguments), imports, [str(file.parent), os.path.dirname(file.parent)]
    )
    plan = plan_for_skill(folders, skills, skill, command, uses, order)
    plan.command(
        plan.status.runtime if plan.status else None
    )  # One that cannot start must not be asked about.
    return replace(plan, meanings=meanings)


def plan_for_skill(
    folders: Folders,
    skills: SkillSet[T],
    skill: Skill[T],
    command: Callable[[Runtime | None], Command],
    uses: CallRequirements,
    order: ScriptOptions,
) -> ScriptPlan:
    return ScriptPlan(
        skill.qualified_id,
        skill.shelf,
        order.arguments,
        command,
        permissions.meanings(skills, skill, "", None)[1],
        permissions.own_files(skills, skill),
        permissions.network_need(skill.shelf, skill.place),
        order.network,
        SkillStatus(folders, skill),
        uses,
    )


def plan_command(skills: SkillSet[T], name: str, order: ScriptOptions) -> ScriptPlan:
    found = find_command(skills.shelves, name)
    return ScriptPlan(
        found.shelf.label,
        found.shelf,
        order.arguments,
        lambda _runtime: Command(
            [str(found.launcher), *order.arguments], order.folder, order.run.environment
        ),
        {"command": found.meaning},
        OwnFiles(),
        permissions.network_need(found.shelf),
        order.network,
    )


def plan_program(skills: SkillSet[T], package: str, order: ScriptOptions) -> ScriptPlan:
    """This is for any program with a package's dependencies. The first of the arguments names it."""
    shelf = next((each for each in usable_shelves(skills) if each.label == package), None)
    if not (shelf and (runtime := shelf.runtime) and runtime.environment):
        raise OrkasError(
            "not_built", f"{package} has no dependencies that this agent may use. Call run_shell."
        )
    variables = package_variables(runtime, runtime.virtualenv_for(""), order.run.environment)
    environment = {**order.run.environment, **variables}
    command = Command(order.arguments, order.folder, environment, variables)
    usable = [each for each in skills.listed if each.shelf.label == package]
    own = permissions.own_files(skills, usable[0]) if usable else OwnFiles()
    meanings = {"command": ResolvedArgument((f"{package}:exec",), (package, order.arguments[0]))}
    need = permissions.network_need(shelf)
    return ScriptPlan(
        package,
        shelf,
        order.arguments,
        lambda _runtime: command,
        meanings,
        own,
        need,
        order.network,
        gets_secrets=False,
    )
