"""Recording what a conversation's calls, jobs and external members change in its workspace."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.paths import is_within
from orkas_host.base.text import pluralize
from orkas_host.conversations.checkpoints.recording import ChangeRecorder
from orkas_host.conversations.checkpoints.workspace import Workspace
from orkas_host.engine.events import Checkpointed, Noted
from orkas_host.engine.jobs import JobWork
from orkas_host.engine.tools import REMOTE, Plan, ProgressCallback, Tool, ToolResult
from orkas_host.groupchat.bus import ActorJournal, Bus
from orkas_host.safety.gitignore import FolderEntry, IgnoreRules
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.changed_paths import change_log
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.rule_builder import path_rules_for
from orkas_host.tools import signatures

MAX_NAMED = 5

_FILE_TOOLS = (signatures.EDIT_FILE, signatures.WRITE_FILE)
_WRITING_NO_FILES = (signatures.STOP_JOB, signatures.HAND_BACK, signatures.REMEMBER, signatures.FORGET)


def open_workspace(folders: Folders, root: str, environment: Mapping[str, str]) -> Workspace:
    rules = path_rules_for(folders, root, environment, [(root, Access.WRITE)])

    @cache
    def rules_in(folder: str) -> IgnoreRules:
        return IgnoreRules.above(folder, environment.get("HOME", "/")).inside(folder)

    def is_ignored(path: str, is_folder: bool) -> bool:
        try:
            return rules_in(os.path.dirname(real := f"{root}/{path}")).ignores(FolderEntry(real, is_folder))
        except OrkasError:  # A pattern takes too long.
            return False

    return Workspace(root, rules, is_ignored)


class Checkpointer:
    """Takes the checkpoints of one conversation. A failure in it is shown to the user, and fails no turn."""

    def __init__(self, folders: Folders, bus: Bus, lead_run: Callable[[], Run]) -> None:
        self._folders = folders
        self._bus = bus
        self._lead_run = lead_run
        self._reported: set[str] = set()
        self._starting_jobs: set[anyio.Event] = set()

    def wrap(self, tool: Tool, journal: ActorJournal) -> Tool:
        """Return the tool with its changes recorded. That starts after the approval, which can take hours."""
        signature = tool.signature
        if signature.read_only or signature.delegates or signature in _WRITING_NO_FILES:
            return tool

        async def execute(plan: Plan, progress: ProgressCallback) -> ToolResult:
            file = plan.resolved_arguments["path"].names[-1] if signature in _FILE_TOOLS else ""
            async with self.recording(journal, file=file):
                result = await plan.execute(progress)
                for started in [*self._starting_jobs]:  # The result names the job's log, which must exist.
                    await started.wait()
            return result

        async def make_plan(**arguments: Any) -> Plan:
            plan = await tool.plan(**arguments)
            return (
                plan if REMOTE in plan.resolved_arguments else replace(plan, execute=partial(execute, plan))
            )

        return Tool(signature, make_plan)

    def wrap_job(self, work: JobWork, journal: ActorJournal) -> JobWork:
        started = anyio.Event()

        async def recorded(job: str) -> str:
            try:
                async with self.recording(journal):
                    started.set()
                    return await work(job)
            finally:
                started.set()
                self._starting_jobs.remove(started)

        self._starting_jobs.add(started)
        return recorded

    @asynccontextmanager
    async def recording(self, journal: ActorJournal, *, file: str = "") -> AsyncIterator[None]:
        """Record the changes to the workspace or, if there is a `file`, to that real path."""
        root = str(self._lead_run().workspace)
        recorder, outer_log = None, change_log.get()
        try:
            if not journal.actor.joined.worktree and (not file or is_within(file, root)):
                with anyio.CancelScope(shield=True):
                    recorder = await self._start(root, file[len(root) + 1 :])
            change_log.set(recorder.change_log if recorder else None)
            yield
        finally:
            change_log.set(outer_log)
            if recorder:
                with anyio.CancelScope(shield=True):
                    await self._finish(recorder)

    async def _start(self, root: str, file: str) -> ChangeRecorder | None:
        turns = self._bus.room.user_turns
        id, checkpoints = f"{self._bus.id}-{len(turns)}", turns[-1].checkpoints
        workspace = partial(open_workspace, self._folders, root, self._lead_run().environment)
        recorder, existed = ChangeRecorder(self._folders, workspace, id, file), id in checkpoints
        try:
            is_new, not_saved = await run_sync(recorder.start, self._bus.id)
        except (OrkasError, OSError) as error:
            self._warn(f"No checkpoint could be taken, so undo will miss changes. {describe_error(error)}")
            return None
        if id not in checkpoints:
            self._add(Checkpointed(id))
        if is_new and existed:
            self._warn("The checkpoint of this turn's earlier calls has expired, so undo will miss them.")
        self._report_unsaved(not_saved)
        return recorder

    async def _finish(self, recorder: ChangeRecorder) -> None:
        try:
            await run_sync(recorder.finish)
        except (OrkasError, OSError) as error:
            self._add(Noted(f"The checkpoint could not be brought up to date. {describe_error(error)}"))

    def _report_unsaved(self, not_saved: list[str]) -> None:
        if paths := [path for path in not_saved if path not in self._reported]:
            self._reported.update(paths)
            problem = f"Undo cannot restore these, which are too large or unreadable: {format_paths(paths)}."
            limits = "The limits are the settings checkpoints.size and checkpoints.file_size."
            self._add(Noted(f"{problem} {limits}"))

    def _warn(self, problem: str) -> None:
        if problem not in self._bus.room.user_turns[-1].problems:
            self._add(Checkpointed("", problem))

    def _add(self, event: Checkpointed | Noted) -> None:
        try:
            self._bus.add(event)
        except OSError:
            self._bus.show(event)


def format_paths(paths: list[str], most: int = MAX_NAMED) -> str:
    names = ", ".join(paths[:most])
    return f"{names} and {pluralize(len(paths) - most, 'other')}" if len(paths) > most else names
