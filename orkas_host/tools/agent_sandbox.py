"""What an agent's shell reaches. On the host's engine, its file tools share that sandbox."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import SandboxSpec
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_host.tools.skills.commands import commands_on, usable_sources
from orkas_host.tools.skills.package_environment import with_runtime
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Tier


class AgentSandbox:
    def __init__(
        self, folders: Folders, run: Run, skills: AllowedSkills[Tier], outputs: Sequence[Path]
    ) -> None:
        """The agent may read `outputs`. The last is its conversation's, and the others its ancestors'."""
        self.folders = folders
        self.run = run
        self.skills = skills
        self.outputs = ensure_private_folder(outputs[-1]) if outputs else folders.outputs
        self.readable = [*map(str, outputs)]
        self.builder = SandboxBuilder(folders, run)
        self._cached: tuple[SkillSet[Tier], SandboxRequest] | None = None

    def protected(self) -> ProtectedPaths:
        opened = (path for path, access in self.request().paths.items() if access)
        return self.builder.protected().excepting(opened)

    def request(self) -> SandboxRequest:
        """Return the request for the files and commands of all the skills that the agent may use."""
        skills = self.skills.current()
        if (cached := self._cached) is None or cached[0] is not skills:
            cached = self._cached = skills, self._request_for(skills)
        return cached[1]

    def build(self) -> SandboxSpec:
        return self.builder.build(self.request(), Grants(self.folders).folders_of(self.run))

    def _request_for(self, skills: SkillSet[Tier]) -> SandboxRequest:
        before, after = self._shim_folders(skills)
        # A skill's request covers its whole source, so one skill stands for each source.
        one_each = {id(skill.source): skill for skill in skills.everything if skills.may_use(skill)}
        parts = [permissions.sandbox_request(skills, skill) for skill in one_each.values()]
        runtimes = (source.runtime for source in usable_sources(skills) if source.runtime)
        parts += [with_runtime(SandboxRequest(), runtime, "/bin/sh") for runtime in runtimes]
        paths = {path: access for part in parts for path, access in part.paths.items()}
        paths |= {str(skill.path): Access.NONE for skill in skills.everything if not skills.admits(skill)}
        return SandboxRequest(
            f"shell {self.run.workspace}",
            paths | dict.fromkeys([*self.readable, *before, *after], Access.READ),
            never_writable=sorted({path for part in parts for path in part.never_writable}),
            listable=[path for part in parts for path in part.listable],
            interpreters=sorted({path for part in parts for path in part.interpreters}),
            toolchain=sorted({path for part in parts for path in part.toolchain}),
            variables={
                "PATH": os.pathsep.join([*before, self.run.environment.get("PATH", os.defpath), *after])
            },
        )

    def _shim_folders(self, skills: SkillSet[Tier]) -> tuple[list[str], list[str]]:
        """Return what goes before the PATH and after it.

        A project's commands win over the user's. No package replaces a system program, whose risk was judged
        by its name.
        """
        commands = [
            each
            for each in reversed(commands_on(skills.sources))
            if each.source.enabled and (each.source.project or ("command", each.shim) not in skills.withdrawn)
        ]
        links = {each.shim: each.launcher for each in commands if each.shim}
        first = {
            each.name: each.launcher
            for each in commands
            if each.source.project and not shutil.which(each.name, path=os.defpath)
        }
        return [self.builder.folder_of_links(first)] if first else [], [self.builder.folder_of_links(links)]
