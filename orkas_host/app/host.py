"""The Host holds the behaviour; files hold the state."""

import math
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from orkas_host.agent.conversations import Conversations
from orkas_host.agent.plugins import Plugins
from orkas_host.agent.reflection import Reflector
from orkas_host.base.diagnostics import note
from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders
from orkas_host.connectors.access import ConnectorAccess
from orkas_host.connectors.call_tool import CallConnectorTool
from orkas_host.connectors.pool import Pool
from orkas_host.connectors.search_tool import SearchConnectorTools
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tool_index import ToolIndex
from orkas_host.conversations.approver import LoggedApprover
from orkas_host.engine.hooks import HaltError
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.model import ProviderError
from orkas_host.engine.pipeline import Approver, Guard, Pipeline, Stages
from orkas_host.engine.scopes import Plugin, Scope
from orkas_host.engine.tools import Call, Plan, Planner, Signature, Tool
from orkas_host.groupchat.member_sessions import MemberSessions
from orkas_host.knowledge.index import KnowledgeBase
from orkas_host.knowledge.tools import KnowledgeTools
from orkas_host.memory.paths import MemoryPaths
from orkas_host.packages.library import Library
from orkas_host.packages.readiness import readiness_for
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.providers.embeddings.choice import embedder_for
from orkas_host.providers.fallback import Cooldowns
from orkas_host.providers.remote import EndpointInfo
from orkas_host.safety.key_files.guard import why_it_writes_a_mask
from orkas_host.safety.key_files.workspace import KeyFilesByWorkspace
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.callers import environment_behind
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import COMMANDER, Run, holding_open
from orkas_host.safety.sanitize import cleaned
from orkas_host.safety.vault.store import Vault
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.skills import SkillIndex
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor
from orkas_host.tools.execution.jobs import RunJobs
from orkas_host.tools.execution.outputs import SavedOutputs
from orkas_host.tools.shell import Shell
from orkas_host.tools.signatures import (
    ALL_SIGNATURES,
    BASH,
    CALL_CONNECTOR_TOOL,
    READ_JOB,
    READ_KNOWLEDGE,
    READ_SKILL,
    RUN_COMMAND,
    RUN_SHELL,
    RUN_SKILL,
    SEARCH_CONNECTOR_TOOLS,
    SEARCH_KNOWLEDGE,
    SEARCH_SKILLS,
    STOP_JOB,
)
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_host.tools.skills.cache import SkillCache
from orkas_host.tools.skills.read_tools import SkillReader
from orkas_host.tools.skills.run_tools import ScriptRunner
from orkas_host.tools.skills.script_plan import SecretsOf
from orkas_skills.errors import SkillError
from orkas_skills.skill import HostedTier, Tier

INDEXING_SECONDS = 10
"""That an agent's search waits for files to be read, and again for vectors."""

Planners = list[tuple[Signature, Planner]]


class Host:
    """Enter it with `async with`, since the servers and the turns that it starts live in its tasks."""

    pool: Pool
    tasks: TaskGroup

    def __init__(self, folders: Folders | None = None) -> None:
        self.folders = folders = folders or Folders.of_user()
        self.skills = SkillCache(Library(folders, {}).for_agents, SkillIndex(folders.search, "agents"))
        self.conversations = Conversations(self)
        self.plugins = Plugins(self.explain)
        self.knowledge = KnowledgeBase(folders)
        self.key_files = KeyFilesByWorkspace(folders)
        self.reflector = Reflector(self)
        self.seats = MemberSessions()
        self.cooling = Cooldowns()
        self.known_endpoints: dict[str, EndpointInfo] = {}
        self._tool_index = ToolIndex(folders)
        self._with_private: dict[str, SkillCache[HostedTier]] = {}
        self._commanders_skills: dict[object, SkillCache[Tier]] = {}

    async def use(self, plugin: Plugin, config: Mapping[str, Any] = {}, name: str = "") -> Scope:
        """Add a plugin for every agent, from the next turn until its scope or the host is closed."""
        self.plugins.embedded.append(
            mounted := await self.plugins.mount(name or plugin.__name__, plugin, config, None)
        )
        mounted.scope.on_close(lambda: self.plugins.embedded.remove(mounted))
        return mounted.scope

    @contextmanager
    def open_run(self, run: Run, *, may_ask: bool = True) -> Iterator[Pipeline]:
        """For an agent from outside, which may be a member in one of the conversations."""
        if seat := self.seats.of(run.pid):
            run = replace(run, conversation=seat.line.bus.id, actor=seat.line.actor.id)
        executor, skills = self.executor_for(run, self.folders.outputs), self.skills_for(run)
        shell = self.shell_for(
            AgentSandbox(self.folders, run, skills, ()), executor, math.inf, asks_first=True
        )
        planners = self.skill_planners(run, skills, executor, math.inf)
        planners += [
            (RUN_SHELL, shell.plan),
            (READ_JOB, executor.jobs.plan_read),
            (STOP_JOB, executor.jobs.plan_stop),
        ]
        planners += [*self.connector_planners(self.access_for(run)), *self.knowledge_planners(run)]
        tools = [Tool(*each) for each in planners]
        with holding_open(self.folders, run), closing(executor.jobs):
            if seat:
                with seat.holding_a_run():
                    approver = LoggedApprover(self.folders, run, seat.line).ask
                    yield self.pipeline_for(run, [*tools, *seat.tools], approver, seat.guards)
            else:
                yield self.pipeline_for(run, tools, UserApprover(self.folders, run).ask if may_ask else None)

    def pipeline_for(
        self, run: Run, tools: Sequence[Tool], approver: Approver | None, guards: Sequence[Guard] = ()
    ) -> Pipeline:
        stages = Stages(
            policy=self.policy_for(run, [tool.signature for tool in tools]).judge,
            approver=approver,
            guards=[partial(_workspace_is_gone, run), why_it_writes_a_mask, *guards],
            post_process=cleaned,
            record=partial(Audit(self.folders).record, run),
            explain=self.explain,
            around=self.key_files.of(run).masking,
        )
        vault = self._vault_for(run)
        return Pipeline(
            (Tool(each.signature, partial(_knowing_secrets, vault, each.plan)) for each in tools), stages
        )

    def executor_for(self, run: Run, folder: Path, reported: Jobs | None = None) -> Executor:
        outputs = SavedOutputs(self.folders, folder)
        jobs = RunJobs(self.tasks, outputs, self.explain, os.urandom(4).hex(), reported)
        return Executor(self.folders, run, outputs, jobs)

    def shell_for(
        self, workplace: AgentSandbox, executor: Executor, job_seconds: float, *, asks_first: bool
    ) -> Shell:
        secrets_of = self._secrets_for(workplace.run)
        return Shell(workplace, executor, secrets_of, job_seconds, asks_first=asks_first)

    def skill_planners(
        self, run: Run, skills: AllowedSkills[Tier], executor: Executor, job_seconds: float
    ) -> Planners:
        runner = ScriptRunner(skills, run, self.folders, self._secrets_for(run), executor, job_seconds)
        reader = SkillReader(
            skills,
            executor.saved_outputs,
            self.means_for(run),
            partial(readiness_for, self.folders, run.environment),
        )
        return [
            (SEARCH_SKILLS, reader.plan_search),
            (READ_SKILL, reader.plan_read),
            (RUN_SKILL, runner.plan_skill),
            (RUN_COMMAND, runner.plan_command),
        ]

    def connector_planners(self, access: ConnectorAccess) -> Planners:
        searcher = SearchConnectorTools(access, self._tool_index, self.means_for(access.run))
        return [
            (SEARCH_CONNECTOR_TOOLS, searcher.plan),
            (CALL_CONNECTOR_TOOL, CallConnectorTool(access).plan),
        ]

    def knowledge_planners(self, run: Run) -> Planners:
        policy, means = self.policy_for(run), self.means_for(run)
        librarian = KnowledgeTools(self.folders, self.knowledge, policy, environment_behind(run), means)
        return [(SEARCH_KNOWLEDGE, librarian.plan_search), (READ_KNOWLEDGE, librarian.plan_read)]

    def access_for(self, run: Run) -> ConnectorAccess:
        environment = environment_behind(run)
        return ConnectorAccess(
            Connectors(self.folders, Vault(self.folders, environment), *run.agents),
            self.pool,
            run,
            environment,
            self.policy_for(run),
        )

    def skills_for(self, run: Run, invoked: Callable[[], Set[str]] = frozenset) -> AllowedSkills[HostedTier]:
        """With the agent's private ones, which its parent would not have."""
        mind, live = MemoryPaths(self.folders, run.agent), self.skills
        if not run.parent and (shelves := mind.shelves):
            if (name := mind.folder.name) not in self._with_private:
                load = partial(Library(self.folders, {}).for_agents, private=shelves)
                self._with_private[name] = SkillCache(
                    load, SkillIndex(self.folders.search, f"private-{name}")
                )
            live = self._with_private[name]
        return AllowedSkills(live, self.folders, run.agents, invoked)

    def own_skills_for(self, run: Run, invoked: Callable[[], Set[str]] = frozenset) -> AllowedSkills[Tier]:
        """For an agent on the host's engine. The commander has the global tier too."""
        if run.agent != COMMANDER:
            return self.skills_for(run, invoked)
        library = Library(self.folders, run.environment)
        if (key := tuple(library.global_shelves())) not in self._commanders_skills:
            self._commanders_skills[key] = SkillCache(
                library.for_commander, SkillIndex(self.folders.search, COMMANDER)
            )
        return AllowedSkills(self._commanders_skills[key], self.folders, run.agents, invoked)

    def means_for(self, run: Run) -> Callable[[], SearchOptions]:
        """Of each of its searches."""
        environment = environment_behind(run)
        return lambda: SearchOptions(embedder_for(self.folders, environment), INDEXING_SECONDS)

    def policy_for(self, run: Run, more: Sequence[Signature] = ()) -> Policy:
        return Policy(self.folders, run, (*ALL_SIGNATURES, *more))

    def explain(self, error: Exception) -> str:
        if isinstance(error, HaltError | ProviderError):
            return str(error)
        if isinstance(error, OrkasError | SkillError | OSError):
            # Not its message, which may quote an argument.
            note(self.folders, "tools", f"a call failed: {getattr(error, 'code', type(error).__name__)}")
            return describe(error)
        note(self.folders, "tools", "".join(traceback.format_exception(error)))
        return "The host failed unexpectedly. `orkas service status` shows the user where its logs are."

    def _secrets_for(self, run: Run) -> SecretsOf:
        return PackageSecrets(self.folders, self._vault_for(run)).of

    def _vault_for(self, run: Run) -> Vault:
        return Vault(self.folders, environment_behind(run))

    async def __aenter__(self) -> Self:
        self.tasks = await anyio.create_task_group().__aenter__()
        self.pool = Pool(self.tasks)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.tasks.cancel_scope.cancel()
        try:
            await self.tasks.__aexit__(None, None, None)
        finally:
            await self.plugins.close_all()
            for skills in (self.skills, *self._commanders_skills.values(), *self._with_private.values()):
                skills.close()
            self._tool_index.close()
            self.knowledge.close()


async def _knowing_secrets(vault: Vault, plan: Planner, /, **arguments: Any) -> Plan:
    """Any tool's result may hold a secret that has been stored since the last call."""
    if vault.has_unknown_secrets:
        await run_sync(vault.learn_secrets)
    return await plan(**arguments)


def _workspace_is_gone(run: Run, call: Call) -> str | None:
    """The user was shown a path. A link in its place would make it another folder."""
    if call.tool in (RUN_SKILL.name, RUN_COMMAND.name, RUN_SHELL.name, BASH.name) and not (
        run.workspace.is_dir() and run.workspace.resolve() == run.workspace
    ):
        return f"The workspace {run.workspace} was removed, or replaced by a link. Reconnect the agent."
    return None
