"""The Host holds the behaviour; files hold the state."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

from orkas_host.app.library import Library
from orkas_host.base.diagnostics import note
from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders
from orkas_host.base.text import inert
from orkas_host.engine.pipeline import Pipeline, Stages
from orkas_host.engine.tools import Call, Tool
from orkas_host.safety.asking import Asker
from orkas_host.safety.audit import Audit
from orkas_host.safety.policy import Policy
from orkas_host.safety.runs import Run, holding_open
from orkas_host.tools.running import ScriptRunner
from orkas_host.tools.signatures import READ_SKILL, RUN_COMMAND, RUN_SKILL, SEARCH_SKILLS, SIGNATURES
from orkas_host.tools.skills import SkillReader
from orkas_skills.errors import SkillError
from orkas_skills.live import LiveSkills
from orkas_skills.search import Index


class Host:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.skills = LiveSkills(Library(folders, {}).for_agents, Index(folders.search, "agents"))

    @contextmanager
    def open_run(self, run: Run) -> Iterator[Pipeline]:
        stages = Stages(
            policy=self.policy_for(run).judge,
            approver=Asker(self.folders, run).ask,
            guards=[partial(_workspace_is_gone, run)],
            post_process=inert,
            record=partial(Audit(self.folders).record, run),
            explain=self.explain,
        )
        with holding_open(self.folders, run):
            yield Pipeline(self._tools_for(run), stages)

    def policy_for(self, run: Run) -> Policy:
        return Policy(self.folders, run, SIGNATURES)

    def explain(self, error: Exception) -> str:
        if isinstance(error, OrkasError | SkillError | OSError):
            # Not its message, which may quote an argument.
            note(self.folders, "tools", f"a call failed: {getattr(error, 'code', type(error).__name__)}")
            return describe(error)
        note(self.folders, "tools", "".join(traceback.format_exception(error)))
        return "The host failed unexpectedly. `orkas service status` shows the user where its logs are."

    def _tools_for(self, run: Run) -> list[Tool]:
        runner = ScriptRunner(self.skills, run, self.folders)
        reader = SkillReader(self.skills, runner.saved_outputs)
        return [
            Tool(SEARCH_SKILLS, reader.plan_search),
            Tool(READ_SKILL, reader.plan_read),
            Tool(RUN_SKILL, runner.plan_skill),
            Tool(RUN_COMMAND, runner.plan_command),
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.skills.close()


def _workspace_is_gone(run: Run, call: Call) -> str | None:
    """The user was shown a path. A link in its place would make it another folder."""
    if call.tool in (RUN_SKILL.name, RUN_COMMAND.name) and not (
        run.workspace.is_dir() and run.workspace.resolve() == run.workspace
    ):
        return f"The workspace {run.workspace} was removed, or replaced by a link. Reconnect the agent."
    return None
