"""What an agent's shell reaches. On the host's engine, its file tools share that sandbox."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orkas_host.base.folders import Folders, private
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.builder import Fitted, SandboxBuilder
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.reach import OwnFiles
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_host.tools.skills.commands import commands_on
from orkas_host.tools.skills.runtimes import with_runtime
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import SkillSource, Tier


class AgentSandbox:
    def __init__(
        self, folders: Folders, run: Run, skills: AllowedSkills[Tier], outputs: Sequence[Path]
    ) -> None:
        """It may read `outputs`. The last is a conversation's own, and the others are its ancestors'."""
        self.folders = folders
        self.run = run
        self.skills = skills
        self.outputs = private(outputs[-1]) if outputs else folders.outputs
        self._readable = [*map(str, outputs)]
        self._cells = SandboxBuilder(folders, run)
        self._last: tuple[SkillSet[Tier], OwnFiles, str] | None = None

    def protected(self) -> ProtectedPaths:
        opened = (path for path, access in self._own_files()[0].paths.items() if access)
        return self._cells.surroundings().protected.excepting(opened)

    def _own_files(self) -> tuple[OwnFiles, str]:
        """With the folder of its shims."""
        skills = self.skills.current()
        if (last := self._last) is None or last[0] is not skills:
            commands = (each for each in commands_on(skills.shelves) if each.shelf.enabled)
            shims = self._cells.folder_of_links({each.shim: each.launcher for each in commands if each.shim})
            own = _files_of(skills)
            paths = {**own.paths, **dict.fromkeys([*self._readable, shims], Access.READ)}
            last = self._last = skills, replace(own, paths=paths), shims
        return last[1:]

    def fit_out(self, *, network: bool = False) -> Fitted:
        own, shims = self._own_files()
        grants = Grants(self.folders).folders_of(self.run)
        owner = f"shell {self.run.workspace}"
        fitted = self._cells.fit_out(owner, own, grants, network=network)
        # Last, so that no package can stand in for a program whose risk has been judged by its name.
        path = os.pathsep.join([self.run.environment.get("PATH", os.defpath), shims])
        return replace(fitted, variables={**fitted.variables, "PATH": path})


def usable_shelves(skills: SkillSet[Tier]) -> list[SkillSource[Tier]]:
    with_skills = {skill.shelf.label for skill in skills.listed}
    return [
        shelf
        for shelf in skills.shelves
        if shelf.enabled and (shelf.label in with_skills or (shelf.runtime and shelf.runtime.commands))
    ]


def _files_of(skills: SkillSet[Tier]) -> OwnFiles:
    """A skill's own files are those of its whole shelf, so one skill stands for each."""
    one_each = {id(skill.shelf): skill for skill in skills.everything if skills.may_use(skill)}
    parts = [permissions.own_files(skills, skill) for skill in one_each.values()]
    parts += [
        with_runtime(OwnFiles(), each.runtime, "/bin/sh") for each in usable_shelves(skills) if each.runtime
    ]
    barred = {str(skill.folder): Access.NONE for skill in skills.everything if not skills.admits(skill)}
    return OwnFiles(
        {path: access for part in parts for path, access in part.paths.items()} | barred,
        sorted({path for part in parts for path in part.never_writable}),
        [path for part in parts for path in part.listable],
        sorted({path for part in parts for path in part.interpreters}),
        sorted({path for part in parts for path in part.toolchain}),
    )
