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
from orkas_host.engine.tools import Meaning, Need
from orkas_host.safety.cells import Cells, Fitted
from orkas_host.safety.confinement.cell import UNCONFINED, Backend
from orkas_host.safety.grants import Grant
from orkas_host.safety.package_variables import package_variables
from orkas_host.safety.runs import Run
from orkas_host.safety.sandbox.reach import OwnFiles
from orkas_host.safety.spawn import Command, find_program
from orkas_host.tools import rights
from orkas_host.tools.commands import find_command
from orkas_host.tools.runtimes import with_own_prefix, with_python, with_runtime
from orkas_host.tools.scripts import find_script, script_command
from orkas_host.tools.skill_dependencies import NO_USES, Uses
from orkas_host.tools.workplace import usable_shelves
from orkas_skills.resolver import SkillSet
from orkas_skills.runtime import Runtime
from orkas_skills.skill import Shelf, Skill, T, Tier

SecretsOf = Callable[[str, str], Mapping[str, str]]
"""Takes a package's name and source."""


@dataclass(frozen=True)
class ScriptOrder:
    run: Run
    folder: Path
    arguments: Sequence[str]
    network: bool


@dataclass(frozen=True)
class ScriptPlan:
    owner: str
    """What a grant of the network would name."""
    shelf: Shelf[Tier]
    arguments: Sequence[str]
    command: Callable[[Runtime | None], Command]
    """The runtime comes last, since the skill's environment may be built in between."""
    meanings: Mapping[str, Meaning]
    own_files: OwnFiles
    network_need: Need
    wants_network: bool
    status: SkillStatus | None = None
    """A package's command has none."""
    uses: Uses = NO_USES
    gets_secrets: bool = True

    def needs(self, backend: Backend) -> tuple[Need, ...]:
        if backend is UNCONFINED:
            return (rights.TO_RUN_UNCONFINED,)
        return (self.network_need,) if self.wants_network else ()

    def fit_out(self, cells: Cells, grants: Sequence[Grant], secrets_of: SecretsOf) -> tuple[Command, Fitted]:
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
    folders: Folders, skills: SkillSet[T], name: str, script: str, order: ScriptOrder
) -> ScriptPlan:
    named = skills.get(name)
    file = find_script(skills, named, script)
    skill, meanings = rights.meanings(skills, named, "script", file)
    command = partial(script_command, skill, file, order.arguments, order.folder, order.run.environment)
    imports = [*imports_in(file.name, read_source(str(file)))]
    uses = Uses((file, *order.arguments), imports, [str(file.parent), os.path.dirname(file.parent)])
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
    uses: Uses,
    order: ScriptOrder,
) -> ScriptPlan:
    return ScriptPlan(
        skill.qualified_id,
        skill.shelf,
        order.arguments,
        command,
        rights.meanings(skills, skill, "", None)[1],
        rights.own_files(skills, skill),
        rights.network_need(skill.shelf, skill.place),
        order.network,
        SkillStatus(folders, skill),
        uses,
    )


def plan_command(skills: SkillSet[T], name: str, order: ScriptOrder) -> ScriptPlan:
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
        rights.network_need(found.shelf),
        order.network,
    )


def plan_program(skills: SkillSet[T], package: str, order: ScriptOrder) -> ScriptPlan:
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
    own = rights.own_files(skills, usable[0]) if usable else OwnFiles()
    meanings = {"command": Meaning((f"{package}:exec",), (package, order.arguments[0]))}
    need = rights.network_need(shelf)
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
