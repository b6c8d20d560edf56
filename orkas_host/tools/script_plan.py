"""All that is settled about a script or a command before it may run, for an agent and for the user alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from orkas_host.engine.tools import Meaning, Need
from orkas_host.safety.cells import Cells, Fitted
from orkas_host.safety.confinement.cell import UNCONFINED, Backend
from orkas_host.safety.grants import Grant
from orkas_host.safety.runs import Run
from orkas_host.safety.sandbox.reach import OwnFiles
from orkas_host.safety.spawn import Command
from orkas_host.tools import rights
from orkas_host.tools.commands import find_command
from orkas_host.tools.runtimes import with_runtime
from orkas_host.tools.scripts import find_script, script_command
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Shelf, T, Tier

SecretsOf = Callable[[str, str], Mapping[str, str]]
"""Takes a package's name and source."""


@dataclass(frozen=True)
class ScriptPlan:
    owner: str
    """What a grant of the network would name."""
    shelf: Shelf[Tier]
    arguments: Sequence[str]
    command: Command
    meanings: Mapping[str, Meaning]
    own_files: OwnFiles
    network_need: Need
    wants_network: bool

    def needs(self, backend: Backend) -> tuple[Need, ...]:
        if backend is UNCONFINED:
            return (rights.TO_RUN_UNCONFINED,)
        return (self.network_need,) if self.wants_network else ()

    def fit_out(self, cells: Cells, grants: Sequence[Grant], secrets_of: SecretsOf) -> tuple[Command, Fitted]:
        owner = f"{self.network_need.subject} {self.network_need.origin}"
        own = with_runtime(self.own_files, self.shelf.runtime, self.command.argv[0])
        secrets = secrets_of(self.shelf.label, self.shelf.origin) if self.shelf.origin else {}
        fitted = cells.fit_out(owner, own, grants, network=self.wants_network)
        variables = {**fitted.variables, **self.command.variables}
        return replace(self.command, variables=variables, secrets=secrets), fitted


def plan_script(
    skills: SkillSet[T], name: str, script: str, arguments: Sequence[str], run: Run, *, network: bool
) -> ScriptPlan:
    named = skills.get(name)
    file = find_script(skills, named, script)
    command = script_command(named, file, arguments, run.workspace, run.environment)
    skill, meanings = rights.meanings(skills, named, "script", file)
    return ScriptPlan(
        skill.qualified_id,
        skill.shelf,
        arguments,
        command,
        meanings,
        rights.own_files(skills, skill),
        rights.network_need(skill.shelf, skill.place),
        network,
    )


def plan_command(
    skills: SkillSet[T], name: str, arguments: Sequence[str], run: Run, *, network: bool
) -> ScriptPlan:
    found = find_command(skills.shelves, name)
    return ScriptPlan(
        found.shelf.label,
        found.shelf,
        arguments,
        Command([str(found.launcher), *arguments], run.workspace, run.environment),
        {"command": found.meaning},
        OwnFiles(),
        rights.network_need(found.shelf),
        network,
    )
