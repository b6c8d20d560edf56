"""Watching over one confined child, and reporting on its limits and guarded files once it has ended."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from orkas_host.safety.permissions import file_requests
from orkas_host.safety.process.keeper.limits import DISK, TEMP
from orkas_host.safety.process.skills_record import recording_skills
from orkas_host.safety.process.tree import ExitStatus
from orkas_host.safety.process.unsupervised import comparing
from orkas_host.safety.sandbox.backends.seatbelt import Seatbelt
from orkas_host.safety.sandbox.checkout import outdated_files
from orkas_host.safety.sandbox.comparison import Comparison
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.spec import Backend, SandboxSpec
from orkas_host.safety.sandbox.temp_folders import clear_largest, using


class Monitor:
    """Enter it, start the child with its `spec`, and leave it once the child has ended."""

    def __init__(self, spec: SandboxSpec, backend: Backend) -> None:
        self._remarks: list[str] = []
        self._asked_about: set[str] = set()
        self.spec = spec
        self._origin = file_requests.ChangeOrigin.of(spec.run)
        self._backend = backend
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if (guard := self.spec.guard) and not self._backend.supervises:
            comparison = Comparison.begin(guard, are_listed_paths_denied=isinstance(self._backend, Seatbelt))
            around_child = comparing(self.spec.folders, self._origin, self.spec.rules, comparison)
            self._remarks = self._stack.enter_context(around_child)
        elif guard:
            record = recording_skills(self.spec.folders, self._origin, self._remarks)
            self.spec = replace(self.spec, skills_record=self._stack.enter_context(record))
        if limits := self.spec.limits:
            self._stack.enter_context(using(limits.folders))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def remarks_after(self, exit_status: ExitStatus | None) -> list[str]:
        folders, origin = self.spec.folders, self._origin
        if exit_status is None:
            return [*self._remarks]
        outdated = outdated_files(path for path, _ in exit_status.refusals)
        writable = (each for each in outdated if self.spec.rules.access_to(each.path) == Access.WRITE)
        asked = [file_requests.ask_to_update(folders, origin, each) for each in writable]
        held = [folder for folder in exit_status.held_skills if folder not in self._asked_about]
        for folder in filter(file_requests.is_held_skills_folder, held):
            self._asked_about.add(folder)
            asked.append(file_requests.ask_to_use_skills(folders, origin, folder))
        return [*self._remarks, *asked]

    def why_stopped(self, exit_status: ExitStatus) -> str | None:
        """Return which limit the child has reached. A folder that has grown too large is emptied."""
        if not (exit_status.exceeded and (limits := self.spec.limits)):
            return None
        reason = limits.explain(exit_status.exceeded)
        if exit_status.exceeded not in (TEMP, DISK):
            return reason
        cleared = clear_largest(limits.folders if exit_status.exceeded == DISK else limits.folders[:1])
        return f"{reason}. {cleared} has been emptied" if cleared else reason
