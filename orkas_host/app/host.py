"""The Host holds the behaviour; files hold the state."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import anyio
from anyio.to_thread import run_sync

from orkas_host.app.library import Library
from orkas_host.base.diagnostics import note
from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders
from orkas_host.connectors.access import Access
from orkas_host.connectors.calling import Caller
from orkas_host.connectors.pool import Pool
from orkas_host.connectors.searching import Searcher
from orkas_host.connectors.store import Connectors
from orkas_host.engine.pipeline import Pipeline, Stages
from orkas_host.engine.tools import Call, Plan, Planner, Tool
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.safety.asking import Asker
from orkas_host.safety.audit import Audit
from orkas_host.safety.callers import environment_behind
from orkas_host.safety.policy import Policy
from orkas_host.safety.results import cleaned
from orkas_host.safety.runs import Run, holding_open
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.allowed import AllowedSkills
from orkas_host.tools.running import ScriptRunner
from orkas_host.tools.signatures import (
    CALL_CONNECTOR_TOOL,
    READ_SKILL,
    RUN_COMMAND,
    RUN_SKILL,
    SEARCH_CONNECTOR_TOOLS,
    SEARCH_SKILLS,
    SIGNATURES,
)
from orkas_host.tools.skills import SkillReader
from orkas_skills.errors import SkillError
from orkas_skills.live import LiveSkills
from orkas_skills.search import Index


class Host:
    """Enter it with `async with`, since the servers that it starts live in its tasks."""

    pool: Pool

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.skills = LiveSkills(Library(folders, {}).for_agents, Index(folders.search, "agents"))

    @contextmanager
    def open_run(self, run: Run, *, may_ask: bool = True) -> Iterator[Pipeline]:
        stages = Stages(
            policy=self.policy_for(run).judge,
            approver=Asker(self.folders, run).ask if may_ask else None,
            guards=[partial(_workspace_is_gone, run)],
            post_process=cleaned,
            record=partial(Audit(self.folders).record, run),
            explain=self.explain,
        )
        with holding_open(self.folders, run):
            yield Pipeline(self._tools_for(run), stages)

    def access_for(self, run: Run) -> Access:
        environment = environment_behind(run)
        return Access(
            Connectors(self.folders, Vault(self.folders, environment), run.agent),
            self.pool,
            run,
            environment,
            self.policy_for(run),
        )

    def skills_for(self, run: Run) -> AllowedSkills:
        return AllowedSkills(self.skills, self.folders, run.agent)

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
        access = self.access_for(run)
        vault = access.connectors.vault
        skills = self.skills_for(run)
        runner = ScriptRunner(skills, run, self.folders, PackageSecrets(self.folders, vault).of)
        reader = SkillReader(skills, runner.saved_outputs)
        plans: dict[str, Planner] = {
            SEARCH_SKILLS.name: reader.plan_search,
            READ_SKILL.name: reader.plan_read,
            RUN_SKILL.name: runner.plan_skill,
            RUN_COMMAND.name: runner.plan_command,
            SEARCH_CONNECTOR_TOOLS.name: Searcher(access).plan,
            CALL_CONNECTOR_TOOL.name: Caller(access).plan,
        }
        return [Tool(each, partial(_knowing_secrets, vault, plans[each.name])) for each in SIGNATURES]

    async def __aenter__(self) -> Self:
        self._tasks = await anyio.create_task_group().__aenter__()
        self.pool = Pool(self._tasks)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.skills.close()
        self._tasks.cancel_scope.cancel()
        await self._tasks.__aexit__(None, None, None)


async def _knowing_secrets(vault: Vault, plan: Planner, /, **arguments: Any) -> Plan:
    """Any tool's result may hold a secret that has been stored since the last call."""
    if vault.has_unknown_secrets:
        await run_sync(vault.learn_secrets)
    return await plan(**arguments)


def _workspace_is_gone(run: Run, call: Call) -> str | None:
    """The user was shown a path. A link in its place would make it another folder."""
    if call.tool in (RUN_SKILL.name, RUN_COMMAND.name) and not (
        run.workspace.is_dir() and run.workspace.resolve() == run.workspace
    ):
        return f"The workspace {run.workspace} was removed, or replaced by a link. Reconnect the agent."
    return None
