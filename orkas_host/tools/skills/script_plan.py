"""Planning a skill's script or a package's command before it may run, for agents and the user alike."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.installed_packages import InstalledPackages
from orkas_host.dependencies.imports import imports_in
from orkas_host.dependencies.inference import read_source
from orkas_host.dependencies.status import SkillStatus
from orkas_host.engine.tools import Permission, ResolvedArgument
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.network.secrets import GivenSecret
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import Command, find_program
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.package_variables import package_variables
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.commands import find_command, usable_sources
from orkas_host.tools.skills.dependencies import NO_REQUIREMENTS, Advice, CallRequirements, SkillDependencies
from orkas_host.tools.skills.package_environment import with_npm_prefix, with_python, with_runtime
from orkas_host.tools.skills.scripts import find_script, launch_words, skill_command
from orkas_skills.placeholders import Placeholders
from orkas_skills.resolver import SkillSet
from orkas_skills.runtime import Runtime
from orkas_skills.skill import Skill, SkillSource, T, Tier

SecretsOf = Callable[[str, str], Sequence[GivenSecret]]
"""This returns a package's secrets, given its name and its origin."""
MakeCommand = Callable[[Runtime | None], Command]
"""This takes the runtime at the last moment, since the skill's environment may be built after planning."""


@dataclass(frozen=True)
class ScriptOptions:
    run: Run
    folder: Path
    arguments: Sequence[str]
    network: bool


@dataclass(frozen=True)
class ScriptPlan:
    name: str
    source: SkillSource[Tier]
    options: ScriptOptions
    make_command: MakeCommand
    resolved: Mapping[str, ResolvedArgument]
    owner: NetworkOwner
    request: SandboxRequest = field(default_factory=SandboxRequest)
    status: SkillStatus | None = None
    """This is None for a package's command."""
    requirements: CallRequirements = NO_REQUIREMENTS
    gets_secrets: bool = True
    installed_packages: InstalledPackages | None = None
    """This is set for a project's own skill that has rights, and runs other code of the project."""

    def permissions_under(self, backend: Backend) -> tuple[Permission, ...]:
        return (permissions.TO_RUN_UNCONFINED,) if backend is UNCONFINED else ()

    def prepare(
        self, builder: SandboxBuilder, secrets_of: SecretsOf, backend: Backend
    ) -> tuple[Command, SandboxRequest]:
        """Return what to start and what it must reach, once its dependencies are installed."""
        runtime = self.status.refreshed().runtime if self.status else self.source.runtime
        command = self.make_command(runtime)
        owner = f"{self.owner.subject} {self.owner.origin}"
        request = replace(self.request, owner=owner, cwd=command.folder)
        request = with_runtime(request, runtime, find_program(command.argv[0], command) or command.argv[0])
        if self.status and not (runtime and runtime.virtualenvs):
            command, request = with_python(command, request, builder)
        if self.installed_packages:
            self.installed_packages.require_unchanged()
            command = _with_private_bytecode(command, builder.cache_folder(owner))
        if (self.source.origin or self.source.project) and self.gets_secrets:
            command = _with_secrets(command, secrets_of(self.source.owner, self.source.origin), backend)
        return with_npm_prefix(command, builder.cache_folder(owner)), request

    def advise(
        self, dependencies: SkillDependencies, completed: CompletedCommand, backend: Backend
    ) -> Advice:
        if self.status is None:
            return dependencies.advise_on_command(self.source, completed)
        return dependencies.advise_on_skill(self.status.refreshed(), self.requirements, completed, backend)


def _with_private_bytecode(command: Command, cache: str) -> Command:
    """Python would trust bytecode that another script has left in the project."""
    variables = {"PYTHONPYCACHEPREFIX": f"{cache}/bytecode", "PYTHONDONTWRITEBYTECODE": ""}
    return replace(command, variables={**command.variables, **variables})


def _with_secrets(command: Command, secrets: Sequence[GivenSecret], backend: Backend) -> Command:
    """Give the command stand-ins, unless it is unconfined and so has no proxy."""
    proxied = [secret for secret in secrets if secret.hosts is not None and backend is not UNCONFINED]
    plain = {secret.name: secret.value for secret in secrets if secret not in proxied}
    stand_ins = {secret.name: secret.stand_in for secret in proxied}
    return replace(command, variables={**stand_ins, **command.variables}, secrets=plain, proxied=proxied)


def plan_script(
    folders: Folders, skills: SkillSet[T], name: str, script: str, options: ScriptOptions
) -> ScriptPlan:
    named = skills.get(name)
    file = find_script(skills, named, script)
    skill, resolved = permissions.resolve_arguments(skills, named, "script", file)

    def command(runtime: Runtime | None) -> Command:
        base = skill_command(skill, file, options.folder, options.run.environment, runtime)
        words = launch_words(file, base, runtime)
        return replace(base, argv=[*words, *map(Placeholders(skill).in_path, options.arguments)])

    imports = [*imports_in(file.name, read_source(str(file)))]
    module_folders = [str(file.parent), os.path.dirname(file.parent)]
    requirements = CallRequirements((file, *options.arguments), imports, module_folders)
    plan = plan_for_skill(folders, skills, skill, command, requirements, options)
    command(plan.status.runtime if plan.status else None)  # Fail before asking about one that cannot start.
    return replace(plan, resolved=resolved)


def plan_for_skill(
    folders: Folders,
    skills: SkillSet[T],
    skill: Skill[T],
    make_command: MakeCommand,
    requirements: CallRequirements,
    options: ScriptOptions,
) -> ScriptPlan:
    loads = skill.source.project.loads.get(skill.place) if skill.source.project else None
    return ScriptPlan(
        skill.qualified_id,
        skill.source,
        options,
        make_command,
        permissions.resolve_arguments(skills, skill, "", None)[1],
        permissions.network_owner(skill.source, skill),
        replace(permissions.sandbox_request(skills, skill), data=skill.plugin.data if skill.plugin else None),
        SkillStatus(folders, skill),
        requirements,
        installed_packages=None if loads is None else InstalledPackages(folders, loads),
    )


def plan_command(skills: SkillSet[T], name: str, options: ScriptOptions) -> ScriptPlan:
    found = find_command(skills, name)
    command = Command([str(found.launcher), *options.arguments], options.folder, options.run.environment)
    source, owner = found.source, permissions.network_owner(found.source)
    return ScriptPlan(source.label, source, options, lambda _: command, {"command": found.resolved}, owner)


def plan_program(skills: SkillSet[T], package: str, options: ScriptOptions) -> ScriptPlan:
    """Plan to run any program, which the first argument names, with a package's dependencies."""
    source = next((each for each in usable_sources(skills) if each.label == package), None)
    if not (source and (runtime := source.runtime) and runtime.environment):
        message = f"{package} has no dependencies that this agent may use. Call run_shell."
        raise OrkasError("not_built", message)
    variables = package_variables(runtime, runtime.virtualenv_for(""), options.run.environment)
    command = Command(options.arguments, options.folder, {**options.run.environment, **variables}, variables)
    usable = [skill for skill in skills.listed if skill.source.label == package]
    request = permissions.sandbox_request(skills, usable[0]) if usable else SandboxRequest()
    resolved = {"command": ResolvedArgument((f"{package}:exec",), (package, options.arguments[0]))}
    owner = permissions.network_owner(source)
    return ScriptPlan(
        package, source, options, lambda _: command, resolved, owner, request, gets_secrets=False
    )
