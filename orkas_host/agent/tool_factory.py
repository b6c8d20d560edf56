"""Putting together the tools that a run gets, and the pipeline that their calls go through."""

import math
import os
import traceback
from collections.abc import Callable, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.connectors.access import ConnectorAccess
from orkas_host.connectors.call_tool import CallConnectorTool
from orkas_host.connectors.pool import Pool
from orkas_host.connectors.search_tool import SearchConnectorTools
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tool_index import ToolIndex
from orkas_host.engine.hooks import HaltError
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.model import ProviderError
from orkas_host.engine.pipeline import Approver, Guard, Pipeline, Stages
from orkas_host.engine.tools import Call, Plan, Planner, Signature, Tool
from orkas_host.knowledge.index import KnowledgeBase
from orkas_host.knowledge.tools import KnowledgeTools
from orkas_host.memory.paths import MemoryPaths
from orkas_host.packages.library import Library
from orkas_host.packages.readiness import readiness_for
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.projects.current import advice_on
from orkas_host.providers.embeddings.choice import embedder_for
from orkas_host.safety.key_files.guard import mask_overwrite_refusal
from orkas_host.safety.key_files.workspace import KeyFilesByWorkspace
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.callers import agent_environment
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import COMMANDER, Run
from orkas_host.safety.sanitize import sanitize_result
from orkas_host.safety.vault.store import Vault
from orkas_host.search.embedding import SearchOptions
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
from orkas_host.tools.skills.cache import SkillCaches
from orkas_host.tools.skills.read_tools import SkillReader
from orkas_host.tools.skills.run_tools import ScriptRunner
from orkas_host.tools.skills.script_plan import SecretsOf
from orkas_skills.errors import SkillError
from orkas_skills.skill import HostedTier, Tier

INDEXING_SECONDS = 10
"""An agent's search waits this long for files to be read, and as long again for vectors."""

Planners = list[tuple[Signature, Planner]]


class ToolFactory:
    """A factory holds what the tools of all runs share: caches, indexes and running servers."""

    pool: Pool
    tasks: TaskGroup

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.key_files = KeyFilesByWorkspace(folders)
        self._knowledge = KnowledgeBase(folders)
        self._tool_index = ToolIndex(folders)
        self._skills = SkillCaches(folders)
        self._jobs = WeakKeyDictionary[RunJobs, Run]()
        self.invoked_skills: dict[str, frozenset[str]] = {}
        """For each open run of an external agent, these are the skills that its user has invoked."""

    def start(self, tasks: TaskGroup) -> None:
        self.tasks, self.pool = tasks, Pool(tasks)

    def close(self) -> None:
        self._skills.close()
        self._tool_index.close()
        self._knowledge.close()

    def bridge_tools(self, run: Run, executor: Executor) -> list[Tool]:
        skills = self.skills_for(run, lambda: self.invoked_skills.get(run.id, frozenset()))
        shell = self.shell_for(
            AgentSandbox(self.folders, run, skills, ()), executor, math.inf, asks_first=True
        )
        planners: Planners = [
            *self.skill_planners(run, skills, executor, math.inf),
            (RUN_SHELL, shell.plan),
            (READ_JOB, executor.jobs.plan_read),
            (STOP_JOB, executor.jobs.plan_stop),
            *self.connector_planners(self.connectors_for(run)),
            *self.knowledge_planners(run),
        ]
        return [Tool(*each) for each in planners]

    def note_invoked(self, run: Run, key: str) -> None:
        self.invoked_skills[run.id] = self.invoked_skills.get(run.id, frozenset()) | {key}

    def pipeline_for(
        self, run: Run, tools: Sequence[Tool], approver: Approver | None, guards: Sequence[Guard] = ()
    ) -> Pipeline:
        stages = Stages(
            policy=self.policy_for(run, [tool.signature for tool in tools]).decide,
            approver=approver,
            guards=[
                partial(_deny_if_workspace_is_gone, run),
                mask_overwrite_refusal,
                *guards,
            ],
            post_process=sanitize_result,
            record=partial(Audit(self.folders).record, run),
            describe_error=partial(self._describe_failure_in, run),
            call_context=self.key_files.for_run(run).masking,
        )
        vault = self._vault_for(run)
        return Pipeline(
            (Tool(each.signature, partial(_with_known_secrets, vault, each.plan)) for each in tools), stages
        )

    def executor_for(self, run: Run, folder: Path, engine_jobs: Jobs | None = None) -> Executor:
        outputs = SavedOutputs(self.folders, folder)
        jobs = RunJobs(self.tasks, outputs, self.describe_failure, os.urandom(4).hex(), engine_jobs)
        self._jobs[jobs] = run
        return Executor(self.folders, run, outputs, jobs)

    def running_jobs(self) -> list[dict[str, object]]:
        return [
            {"key": job.key, "id": job.id, "of": job.owner, "started_at": job.started_at}
            | {"agent": run.agent, "workspace": str(run.workspace)}
            for jobs, run in self._jobs.items()
            for job in jobs.running
        ]

    async def stop_job(self, key: str) -> None:
        found = [(each, job) for each in self._jobs for job in each.running if job.key == key]
        for jobs, job in found:
            await jobs.stop(job.id)

    def shell_for(
        self, sandbox: AgentSandbox, executor: Executor, job_seconds: float, *, asks_first: bool
    ) -> Shell:
        secrets_of = self._secrets_for(sandbox.run)
        return Shell(sandbox, executor, secrets_of, job_seconds, asks_first=asks_first)

    def skill_planners(
        self, run: Run, skills: AllowedSkills[Tier], executor: Executor, job_seconds: float
    ) -> Planners:
        runner = ScriptRunner(skills, self._secrets_for(run), executor, job_seconds)
        reader = SkillReader(
            skills,
            executor.saved_outputs,
            self.search_options_for(run),
            partial(readiness_for, self.folders, run.environment),
        )
        return [
            (SEARCH_SKILLS, reader.plan_search),
            (READ_SKILL, reader.plan_read),
            (RUN_SKILL, runner.plan_skill),
            (RUN_COMMAND, runner.plan_command),
        ]

    def connector_planners(self, access: ConnectorAccess) -> Planners:
        searcher = SearchConnectorTools(access, self._tool_index, self.search_options_for(access.run))
        return [
            (SEARCH_CONNECTOR_TOOLS, searcher.plan),
            (CALL_CONNECTOR_TOOL, CallConnectorTool(access).plan),
        ]

    def knowledge_planners(self, run: Run) -> Planners:
        policy, options = self.policy_for(run), self.search_options_for(run)
        tools = KnowledgeTools(self.folders, self._knowledge, policy, agent_environment(run), options)
        return [(SEARCH_KNOWLEDGE, tools.plan_search), (READ_KNOWLEDGE, tools.plan_read)]

    def connectors_for(self, run: Run) -> ConnectorAccess:
        environment = agent_environment(run)
        return ConnectorAccess(
            Connectors(self.folders, Vault(self.folders, environment), *run.agents, workspace=run.workspace),
            self.pool,
            run,
            environment,
            self.policy_for(run),
        )

    def skills_for(self, run: Run, invoked: Callable[[], Set[str]] = frozenset) -> AllowedSkills[HostedTier]:
        """Include the agent's private skills, unless it works for a parent that would not have those."""
        paths = MemoryPaths(self.folders, run.agent)
        private = () if run.parent else paths.skill_sources
        audience = f"private-{paths.folder.name}" if private else "agents"
        load = partial(Library.for_agents, private=private)
        cache = partial(self._skills.cache_for, audience, {}, run.workspace, load)
        return AllowedSkills(cache, self.folders, run.agents, invoked)

    def engine_skills_for(self, run: Run, invoked: Callable[[], Set[str]] = frozenset) -> AllowedSkills[Tier]:
        """Return the skills of an agent on the host's engine. The commander has the global tier too."""
        if run.agent != COMMANDER:
            return self.skills_for(run, invoked)
        variant = tuple(Library(self.folders, run.environment).global_sources())
        cache = partial(
            self._skills.cache_for, COMMANDER, run.environment, run.workspace, Library.for_commander, variant
        )
        return AllowedSkills(cache, self.folders, run.agents, invoked)

    def search_options_for(self, run: Run) -> Callable[[], SearchOptions]:
        """Return a function that gives the embedder and the time limit for each of the run's searches."""
        environment = agent_environment(run)
        return lambda: SearchOptions(embedder_for(self.folders, environment), INDEXING_SECONDS)

    def policy_for(self, run: Run, extra: Sequence[Signature] = ()) -> Policy:
        return Policy(self.folders, run, (*ALL_SIGNATURES, *extra))

    def describe_failure(self, error: Exception) -> str:
        """Log an error, and return the message that an agent or the user may see."""
        if isinstance(error, HaltError | ProviderError):
            return str(error)
        if isinstance(error, OrkasError | SkillError | OSError):
            # The message is not logged, since it may quote an argument.
            write_diagnostic(
                self.folders, "tools", f"a call failed: {getattr(error, 'code', type(error).__name__)}"
            )
            return describe_error(error)
        write_diagnostic(self.folders, "tools", "".join(traceback.format_exception(error)))
        return "The host failed unexpectedly. `orkas service status` shows the user where its logs are."

    def _describe_failure_in(self, run: Run, error: Exception) -> str:
        notice = advice_on(getattr(error, "code", ""), self.folders, run.workspace)
        return f"{self.describe_failure(error)} {notice}".strip()

    def _secrets_for(self, run: Run) -> SecretsOf:
        return PackageSecrets(self.folders, self._vault_for(run)).for_package

    def _vault_for(self, run: Run) -> Vault:
        return Vault(self.folders, agent_environment(run))


async def _with_known_secrets(vault: Vault, plan: Planner, /, **arguments: Any) -> Plan:
    """Learn the vault's secrets first, since a result may hold one that was stored after the last call."""
    if vault.has_unknown_secrets:
        await run_sync(vault.learn_secrets)
    return await plan(**arguments)


def _deny_if_workspace_is_gone(run: Run, call: Call) -> str | None:
    """The user has approved the workspace by its path, and a link in its place would lead elsewhere."""
    if call.tool in (RUN_SKILL.name, RUN_COMMAND.name, RUN_SHELL.name, BASH.name) and not (
        run.workspace.is_dir() and run.workspace.resolve() == run.workspace
    ):
        return f"The workspace {run.workspace} was removed, or replaced by a link. Reconnect the agent."
    return None
