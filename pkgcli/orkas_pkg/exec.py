"""Run the caller's own program with a package's dependencies, for `pkg exec`, or a project's command."""

import os
from collections.abc import Sequence
from pathlib import Path

from orkas_host.base.command_forwarding import refuse_if_forwarded
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.registry import Registry
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.projects.project import Project
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.spawn import Command, run_agent, run_orkas, run_with_secrets
from orkas_host.safety.sandbox.package_variables import package_variables
from orkas_host.safety.vault.keys import environment_without_passphrases
from orkas_host.safety.vault.store import Vault


def run_in_environment(folders: Folders, name: str, argv: Sequence[str]) -> int:
    refuse_if_forwarded()
    if caller(folders) != USER:
        return run_orkas(["confined", "--any-program", "--", name, *argv])
    variables = _variables_of_skill(folders, name) if ":" in name else _variables_of_package(folders, name)
    return run_agent(Command(argv, Path.cwd(), environment_without_passphrases() | variables))


def _variables_of_package(folders: Folders, name: str) -> dict[str, str]:
    package = Registry(folders).get(name)
    if not package.record.enabled:
        raise OrkasError("disabled", f"{name} is disabled. Enable it: orkas pkg enable {name}")
    if (runtime := package.runtime).environment is None:
        advice = f"For those of one skill, give {name}:SKILL. To install or add some: orkas pkg deps {name}"
        raise OrkasError("not_built", f"{name} has no dependencies installed. {advice}")
    return package_variables(runtime, runtime.virtualenv_for(""), os.environ)


def _variables_of_skill(folders: Folders, name: str) -> dict[str, str]:
    from orkas_host.dependencies.messages import command_to_prepare  # Slow to import.
    from orkas_host.dependencies.status import SkillStatus
    from orkas_host.packages.library import Library

    status = SkillStatus(folders, Library(folders, os.environ).for_user().get(name))
    if not ((runtime := status.runtime) and (runtime.environment or runtime.skill_environment)):
        advice = f"Install them: {command_to_prepare(status.skill)}"
        raise OrkasError("not_built", f"{name} has no dependencies installed. {advice}")
    return package_variables(runtime, status.virtualenv, os.environ)


def run_project_command(folders: Folders, project: Project, argv: Sequence[str]) -> int:
    refuse_if_forwarded()
    sources = (
        source for source in project.skill_sources if source.runtime and argv[0] in source.runtime.commands
    )
    if (source := next(sources, None)) is None or source.runtime is None:
        known = ", ".join(name for package in project.packages.values() for name in package.runtime.commands)
        message = f"The project has no command {argv[0]!r}. It has: {known or 'none'}."
        raise OrkasError("unknown_command", message)
    if caller(folders) != USER:
        return run_orkas(["confined", "--", source.label, *argv])
    given = PackageSecrets(folders, Vault.for_command(folders)).for_package(source.owner, source.origin)
    words, secrets = (
        [str(source.runtime.launchers / argv[0]), *argv[1:]],
        {each.name: each.value for each in given},
    )
    return run_with_secrets(Command(words, Path.cwd(), environment_without_passphrases(), secrets=secrets))
