"""One actor's turn, put together from the profile and the member as they are at that moment."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent import builtin_plugins
from orkas_host.agent.actor_config import no_provider_error, profile_rows_for, run_for
from orkas_host.agent.checkpointing import Checkpointer
from orkas_host.agent.plugin_configs import CONFIGS, ShellConfig
from orkas_host.agent.plugin_context import PluginContext
from orkas_host.agent.profiles import ProfileRow
from orkas_host.agent.services import AgentServices
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.typed_json import parse_as
from orkas_host.client import requests
from orkas_host.conversations.approver import LoggedApprover
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Began, Briefed, Finished, Noted, ToolCard
from orkas_host.engine.hooks import maybe_await
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.loop import Loop
from orkas_host.engine.model import Candidate
from orkas_host.engine.pipeline import Guard
from orkas_host.engine.scopes import AgentInfo, BuiltinScope, Registrations
from orkas_host.engine.tools import Call, Signature, Tool
from orkas_host.groupchat import roles
from orkas_host.groupchat.bus import ActorJournal
from orkas_host.groupchat.dispatch_tools import check_can_be_worker, plan_hand_back
from orkas_host.groupchat.external_turn import ExternalTurn
from orkas_host.groupchat.member_sessions import MemberSession
from orkas_host.groupchat.members import Member, Members, resolve_agent_name
from orkas_host.groupchat.worktrees import Worktree
from orkas_host.providers.fallback import FallbackProvider
from orkas_host.remote.connection import RemoteConnection
from orkas_host.remote.workspace import RemoteWorkspace
from orkas_host.safety.permissions import file_requests
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.unsupervised import ask_about_interrupted
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor
from orkas_host.tools.signatures import HAND_BACK
from orkas_host.tools.workspace import AgentWorkspace, LocalWorkspace


@dataclass
class Turn:
    services: AgentServices
    journal: ActorJournal
    lead_run: Run
    began: Began
    jobs: Jobs
    checkpointer: Checkpointer
    git_lock: anyio.Lock
    remote: RemoteConnection | None
    notes: list[str] = field(default_factory=list)
    """These go into the actor's report."""

    async def run(self, scopes: AsyncExitStack) -> Finished:
        actor, members = self.journal.actor, Members(self.services.folders)
        if actor.id and not actor.is_hidden:
            members.get(actor.joined.agent)
        member = members.find(resolve_agent_name(self.services.folders, actor.joined.agent))
        worktree = self._worktree()
        start_notes = await worktree.create() if worktree else []
        run = run_for(actor, self.lead_run, self.began, worktree.path if worktree else None)
        await scopes.enter_async_context(self.services.tools.key_files.for_run(run).masking())
        guards = [partial(_deny_if_removed, members, run.agent)] if member else []
        if member and member.cli:
            external = await self._build_external_turn(member, run, guards, worktree)
            async with self.checkpointer.recording(self.journal):  # Its calls are seen too late.
                finished = await external.run()
        else:
            finished = await (await self._build_loop(member, run, guards, scopes)).run()
        if worktree and not actor.state.jobs:
            self.notes = [*start_notes, await worktree.save()]
            self.journal.bus.add(Noted(f"{actor.id}: {' '.join(self.notes)}"))
        return finished

    async def _build_loop(
        self, member: Member | None, run: Run, guards: Sequence[Guard], scopes: AsyncExitStack
    ) -> Loop:
        services, journal = self.services, self.journal
        rows = profile_rows_for(services.folders, self.began, journal.actor.joined, member)
        agent = AgentInfo(run.agent, run.workspace, self.journal.bus.id)
        candidates: list[Candidate] = []
        provider = FallbackProvider(candidates, services.cooldowns, lambda text: journal.add(Noted(text)))
        sandbox = self._sandbox_for(run)
        executor = services.tools.executor_for(run, sandbox.outputs, self.jobs)
        workspace = self._open_workspace(sandbox, executor, rows, scopes)
        context = PluginContext(services, sandbox, journal, executor, provider, member, workspace)

        builtin = Registrations()
        for row in (each for each in rows if each.is_builtin):
            scopes.push_async_callback(services.plugins.close, scope := BuiltinScope(row.id, builtin, agent))
            await maybe_await(
                builtin_plugins.PLUGINS[row.plugin](scope, parse_as(CONFIGS[row.plugin], row.config), context)
            )
        third_party = await scopes.enter_async_context(
            services.plugins.for_turn([row for row in rows if not row.is_builtin], agent)
        )
        registrations = Registrations.merged([builtin, *third_party])

        candidates += [*Registrations.merged(third_party).candidates, *builtin.candidates]
        if not candidates:
            raise no_provider_error()
        journal.bus.observers[journal.actor.id] = registrations.observers
        policy = services.tools.policy_for(run)
        tools = [each for each in registrations.tools if policy.is_on_allow_list(each.signature.name)]
        self._log_briefing(registrations.sections, [tool.signature for tool in tools])
        tools = [self.checkpointer.wrap(tool, journal) for tool in tools]
        approver = LoggedApprover(services.folders, run, journal).ask
        pipeline = services.tools.pipeline_for(run, tools, approver, [*guards, *registrations.guards])
        return Loop(journal, provider, pipeline, registrations)

    def _open_workspace(
        self,
        sandbox: AgentSandbox,
        executor: Executor,
        rows: Sequence[ProfileRow],
        scopes: AsyncExitStack,
    ) -> AgentWorkspace:
        tools, config = self.services.tools, next((row.config for row in rows if row.plugin == "shell"), {})
        seconds = parse_as(ShellConfig, config).job_seconds
        shell = tools.shell_for(sandbox, executor, seconds, asks_first=False)
        local = LocalWorkspace(sandbox, executor, shell)
        scopes.push_async_callback(local.close)
        if not self.remote:
            return local
        scopes.push_async_callback((remote := RemoteWorkspace(self.remote, local, self.jobs, seconds)).close)
        return remote

    async def _build_external_turn(
        self, member: Member, run: Run, guards: Sequence[Guard], worktree: Worktree | None
    ) -> ExternalTurn:
        services, journal, folders = self.services, self.journal, self.services.folders
        if journal.actor.joined.role == "worker":
            check_can_be_worker(member)
        sections = [
            ("role", roles.member_prompt(journal.actor, journal.bus.id) if journal.actor.id else ""),
            ("cli", f"You run as {member.cli}."),
            ("member", member.instructions),
            ("competence", builtin_plugins.competence_section(folders, run, journal)),
        ]
        self._log_briefing(sections, ())
        await run_sync(Vault(folders, run.environment).learn_secrets)
        await run_sync(requests.start, folders)  # A service that the agent started would end with it.
        await run_sync(ask_about_interrupted, folders)
        file_requests.require_no_pending_change(folders, self.lead_run.workspace)
        if worktree:
            await run_sync(worktree.check_for_unconfined_use)
        tools = [Tool(HAND_BACK, partial(plan_hand_back, journal))] if journal.actor.can_hold_floor else []
        home = (
            {"ORKAS_HOME": str(folders.data.parent)} if folders == Folders.under(folders.data.parent) else {}
        )
        run = replace(run, environment={**run.environment, **home})
        return ExternalTurn(member, run, MemberSession(journal, tools, guards), services.member_sessions)

    def _worktree(self) -> Worktree | None:
        actor = self.journal.actor
        if not (name := actor.joined.worktree):
            return None
        return Worktree(name, actor, self._sandbox_for(self.lead_run), self.git_lock)

    def _sandbox_for(self, run: Run) -> AgentSandbox:
        services, room = self.services, self.journal.bus.room
        state, store = room.actors[run.actor].state, ConversationStore(services.folders)
        outputs = [
            store.outputs_folder(id, run.actor) for id in (*room.opened.ancestors, self.journal.bus.id)
        ]
        return AgentSandbox(
            services.folders,
            run,
            services.tools.engine_skills_for(run, lambda: state.invoked_skills),
            outputs,
        )

    def _log_briefing(self, sections: Sequence[tuple[str, str]], signatures: Sequence[Signature]) -> None:
        """Log a new briefing only if it differs, so that providers can cache the start of each request."""
        if len({each.name for each in signatures}) < len(signatures):
            raise OrkasError("bad_profile", "Two rows give the same tool. See `orkas config`.")
        briefing = Briefed(
            {name: sanitize_text(text) for name, text in sections if text},
            tuple(ToolCard(each.name, each.description, each.schema) for each in signatures),
            actor=self.journal.actor.id,
        )
        if briefing != self.journal.state.briefing:
            self.journal.add(briefing)


def _deny_if_removed(members: Members, name: str, _call: Call) -> str | None:
    """A removed member has no allow-lists any more, and so would have every right."""
    return None if members.find(name) else f"The user has removed the agent {name}."
