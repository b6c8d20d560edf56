"""Getting a skill's packages when a call first needs them: one request, a build, and the call goes on."""

import os
import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import path_and_parents
from orkas_host.base.text import shorten
from orkas_host.dependencies import failures, messages
from orkas_host.dependencies.dependency import Dependency, canonical
from orkas_host.dependencies.environments import EnvironmentOwner
from orkas_host.dependencies.imports import Import
from orkas_host.dependencies.inference import DependencyInference, distinct
from orkas_host.dependencies.programs import absent_programs, how_to_install, programs_missed_in
from orkas_host.dependencies.status import SkillStatus
from orkas_host.engine.tools import Permission
from orkas_host.safety.permissions.grants import DEPENDENCIES
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import Command, find_program, try_confined
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand, folders_with_module
from orkas_host.safety.sandbox.messages import describe_build_sandbox
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_host.tools.skills.package_environment import advice_on_imports, with_runtime
from orkas_host.tools.skills.permissions import detailed_permission
from orkas_skills.skill import SkillSource, Tier

MAX_REASON = 1500
PROBE_SECONDS = 60

_IMPORT = "import sys; list(map(__import__, sys.argv[1:]))"
_PRINT_PRESENT = "import importlib.util as u, sys; print(*filter(u.find_spec, sys.argv[1:]))"


@dataclass(frozen=True)
class CallRequirements:
    """What one call's own text shows that it needs."""

    call: Hashable
    """This key is equal for equal calls."""
    imports: Sequence[Import] = ()
    """These are the imports of the skill's own scripts."""
    folders: Sequence[str] = ()
    """The imports may mean modules in these folders."""
    other_imports: Sequence[Import] = ()
    """These may be of the user's own modules, so no package is guessed for them before they have failed."""
    installs: Sequence[Dependency] = ()
    commands: Sequence[str] = ()
    upgrades: bool = False

    @property
    def all_imports(self) -> list[Import]:
        return [*self.imports, *self.other_imports]


NO_REQUIREMENTS = CallRequirements("")


@dataclass(frozen=True)
class Advice:
    remarks: Sequence[str] = ()
    missing: Sequence[Dependency] = ()
    """The same call's next plan asks to install these."""


class SkillDependencies:
    """Works out what the calls of one run lack, before they run and after they fail."""

    def __init__(self, run: Run, builder: SandboxBuilder) -> None:
        self._run = run
        self._builder = builder
        self._missed: dict[Hashable, Sequence[Dependency]] = {}
        self._in_users_python: set[str] = set()

    def to_install(
        self, status: SkillStatus, required: CallRequirements, backend: Backend
    ) -> list[Dependency]:
        """Return nothing if the call can run as things are, and otherwise all that the skill lacks."""
        needs = DependencyInference(status.skill)
        installs = (each for each in required.installs if required.upgrades or not status.has_exactly(each))
        asked = [status.requirement_to_build(each, upgrades=required.upgrades) for each in installs]
        asked += status.lacking(self._missed.get(required.call, ()))
        absent = (name for name in required.commands if not status.has_program(name, self._path))
        if commands := set(map(canonical, absent)):
            providers = (each for each in needs.all() if each.is_package and each.key[1] in commands)
            asked += status.lacking(providers)
        others = needs.needed_by(required.other_imports, *required.folders)
        certain = (each for each in others if not each.is_guess)
        imported = status.lacking([*needs.needed_by(required.imports, *required.folders), *certain])
        imported = [each for each in imported if not self._is_in_node_modules(each, required)]
        imported = [each for each in imported if not (each.is_guess and self._is_users_own(each.module))]
        if not (asked or status.virtualenv or status.is_pinned) and self._users_python_has(
            imported, status, backend
        ):
            return []
        return status.to_install(distinct([*asked, *imported]), needs.all()) if asked or imported else []

    def advise_on_command(self, source: SkillSource[Tier], completed: CompletedCommand) -> Advice:
        """Say what a package's failed command lacks. Its dependencies are those of the whole package."""
        if not completed.status:
            return Advice()
        programs = absent_programs(completed.output, self._path)
        to_provide = (f"The user must provide {how_to_install(program)}" for program in programs)
        return Advice([*advice_on_imports(source, completed.output), *to_provide])

    def advise_on_skill(
        self, status: SkillStatus, required: CallRequirements, completed: CompletedCommand, backend: Backend
    ) -> Advice:
        output = completed.output
        # A script may skip a part of its job and succeed, or a pipe may hide its status.
        if not (completed.status or (required.all_imports and any(failures.imports_missed_in(output)))):
            return Advice()
        needs = DependencyInference(status.skill)
        output += self._hidden_import_errors(output, needs, status, required, backend)
        missed = distinct(self._missed_in(output, needs, status, required))
        failed = [(each, why) for each in missed if (why := status.why_failed(each))]
        remarks = [
            f"{each.requirement} could not be installed: {shorten(why, MAX_REASON)}\n"
            f"To try again, the user can run: {messages.command_to_prepare(status.skill, each)}"
            for each, why in failed
        ]
        remarks += _advice_on_versions(output, needs, status)
        if missing := [each for each in status.lacking(missed) if not status.why_failed(each)]:
            self._missed[required.call] = missing
        return Advice([*remarks, *self._what_the_user_must_provide(output, needs, status)], missing)

    @property
    def _path(self) -> str:
        return self._run.environment.get("PATH", os.defpath)

    def _missed_in(
        self, output: str, needs: DependencyInference, status: SkillStatus, required: CallRequirements
    ) -> Iterator[Dependency]:
        imported = [*needs.packages_for(failures.imports_missed_in(output), *required.folders)]
        yield from (each for each in imported if not (each.is_guess and self._is_users_own(each.module)))
        yield from filter(None, [failures.newer_python_for(output, str(status.skill.folder))])
        if not imported and (named := failures.packages_named_in(output)):
            known = {each.key: each for each in needs.all()}
            yield from (known.get(each.key) or needs.mark_if_guess(each) for each in named)
        if failures.commands_missed_in(output) and not any(programs_missed_in(output)):
            yield from (each for each in needs.all() if each.is_package and not each.module)

    def _is_users_own(self, module: str) -> bool:
        """Return whether the user has a module of this name. An index would then give a stranger's code."""
        patterns = (
            f"{above}{module}{end}" for above in ("", "*/", "*/*/") for end in (".py", "/__init__.py")
        )
        is_in_workspace = any(next(self._run.workspace.glob(each), None) for each in patterns)
        return is_in_workspace or bool(folders_with_module(module, self._run))

    def _hidden_import_errors(
        self,
        output: str,
        needs: DependencyInference,
        status: SkillStatus,
        required: CallRequirements,
        backend: Backend,
    ) -> str:
        """Import the installed packages that a script calls missing, and return the error that it hid."""
        named = {each.key for each in failures.packages_named_in(output)}
        packages = needs.packages_for(required.all_imports, *required.folders)
        modules = sorted({each.module for each in packages if each.key in named and status.has(each)})
        if modules and status.virtualenv and backend is not UNCONFINED:
            try:
                self._run_python(str(status.virtualenv / "bin/python"), status, backend, _IMPORT, modules)
            except OrkasError as error:
                return f"\n{error}"
        return ""

    def _run_python(
        self, python: str, status: SkillStatus, backend: Backend, code: str, modules: Sequence[str]
    ) -> str:
        spec = self._builder.build(with_runtime(SandboxRequest("probe"), status.runtime, python))
        command = Command([python, "-c", code, *modules], Path(spec.temp), self._run.environment)
        return try_confined(command, backend, spec, seconds=PROBE_SECONDS).decode(errors="replace")

    def _what_the_user_must_provide(
        self, output: str, needs: DependencyInference, status: SkillStatus
    ) -> list[str]:
        programs = [Dependency("program", name) for name in absent_programs(output, self._path)]
        secrets = [each for each in needs.all() if each.kind == "secret" and each.name in output]
        lines = messages.manual_setup_steps(status.skill, [*programs, *secrets])
        return [f"The user must provide {line}" for line in lines]

    def _is_in_node_modules(self, package: Dependency, required: CallRequirements) -> bool:
        folders = [
            f"{above}/node_modules" for folder in required.folders for above in path_and_parents(folder)
        ]
        folders += self._run.environment.get("NODE_PATH", "").split(os.pathsep)
        paths = (f"{folder}/{package.name}" for folder in folders if folder)
        return package.kind == "node" and any(map(os.path.exists, paths))

    def _users_python_has(
        self, packages: Sequence[Dependency], status: SkillStatus, backend: Backend
    ) -> bool:
        """Ask the user's Python, confined, for the packages. A skill without a virtualenv runs with it."""
        if any(each.kind != "python" for each in packages):
            return False
        if unknown := sorted({each.module for each in packages} - self._in_users_python):
            if backend is UNCONFINED:
                return True
            command = Command((), self._run.workspace, self._run.environment)
            python = find_program("python3", command) or sys.executable
            with suppress(OrkasError):
                present = self._run_python(python, status, backend, _PRINT_PRESENT, unknown)
                self._in_users_python.update(present.split())
        return self._in_users_python.issuperset(unknown)


def _advice_on_versions(output: str, needs: DependencyInference, status: SkillStatus) -> list[str]:
    if known := [each for each in failures.older_releases_for(output) if not status.was_asked_for(each)]:
        return [*map(messages.breaking_release_advice, known)]
    outdated = needs.packages_for(failures.imports_outdated_in(output, str(status.skill.folder)))
    versions = {each: status.version_of(each) for each in distinct(outdated)}
    return [messages.missing_name_advice(each, version) for each, version in versions.items() if version]


def install_permission(status: SkillStatus, packages: Sequence[Dependency], backend: Backend) -> Permission:
    """Return the permission to install. The approval lapses if the list changes while it waits."""
    skill = status.skill
    source = f", from {skill.source.origin}," if skill.source.origin else ""
    heading = f"The skill {skill.id}{source} needs:"
    details = (heading, *messages.describe_packages(packages), describe_build_sandbox(backend))
    return detailed_permission(DEPENDENCIES, f"Install the dependencies of the skill {skill.id}?", details)


def build_arguments(status: SkillStatus, packages: Sequence[Dependency], *options: str) -> list[str]:
    """Return what to give `orkas-pkg`."""
    words = [
        *EnvironmentOwner.for_skill(status.skill),
        status.skill.id,
        *(each.requirement for each in packages),
    ]
    guesses = [f"--guess={each.name}" for each in packages if each.is_guess]
    is_upgrade = all(map(status.was_asked_for, packages))
    return ["build-skill", *options, *([] if is_upgrade else ["--if-missing"]), *guesses, "--", *words]
