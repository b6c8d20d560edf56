"""One actor's turn, put together from the profile and the member as they are at that moment."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from orkas_host.agent import builtin_plugins
from orkas_host.agent.actor_config import no_provider, rows_for, run_for
from orkas_host.agent.plugin_configs import CONFIGS
from orkas_host.agent.plugin_context import PluginContext
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.typed_json import parse_as
from orkas_host.client import requests
from orkas_host.conversations.approver import LoggedApprover
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Began, Briefed, Finished, Noted, ToolCard
from orkas_host.engine.hooks import settled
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
from orkas_host.groupchat.members import Member, Members, known_name
from orkas_host.groupchat.worktrees import Worktree
from orkas_host.providers.fallback import FallbackProvider
from orkas_host.safety.permissions import file_requests
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.unsupervised import ask_about_interrupted
from orkas_host.safety.sanitize import cleaned_text
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.signatures import HAND_BACK

if TYPE_CHECKING:
    from orkas_host.agent.conversation import Conversation
    from orkas_host.app.host import Host


class Turn:
    def __init__(
        self, host: "Host", conversation: "Conversation", line: ActorJournal, run: Run, began: Began
    ) -> None:
        """`run` is the lead's."""
        self.line = line
        self.remarks: list[str] = []
        """For its report."""
        self._host = host
        self._conversation = conversation
        self._leads_run = run
        self._began = began

    async def play(self, scopes: AsyncExitStack) -> Finished:
        actor, members = self.line.actor, Members(self._host.folders)
        if actor.id and not actor.is_hidden:
            members.get(actor.joined.agent)
        member, worktree = members.find(known_name(self._host.folders, actor.joined.agent)), self._worktree()
        on_start = await worktree.make() if worktree else []
        run = run_for(actor, self._leads_run, self._began, worktree.path if worktree else None)
        await scopes.enter_async_context(self._host.key_files.of(run).masking())
        guards = [partial(_is_removed, members, run.agent)] * bool(member)
        if member and member.cli:
            external = await self._external(member, run, guards, worktree)
            async with self._conversation.checkpointer.recording(self.line):  # Its calls are seen too late.
                ending = await external.run()
        else:
            ending = await (await self._loop(member, run, guards, scopes)).run()
        if worktree and not actor.state.jobs:
            self.remarks = [*on_start, await worktree.save()]
            self.line.bus.add(Noted(f"{actor.id}: {' '.join(self.remarks)}"))
        return ending

    async def _loop(
        self, member: Member | None, run: Run, guards: Sequence[Guard], scopes: AsyncExitStack
    ) -> Loop:
        host, line = self._host, self.line
        rows = rows_for(host.folders, self._began, line.actor.joined, member)
        agent = AgentInfo(run.agent, run.workspace, self._conversation.id)
        candidates: list[Candidate] = []
        rotation = FallbackProvider(candidates, host.cooling, lambda text: line.add(Noted(text)))
        jobs = self._conversation.jobs_of(line.actor.id)
        workplace = self._workplace(run)
        executor = host.executor_for(run, workplace.outputs, jobs)
        scopes.callback(executor.jobs.close)
        kit = PluginContext(host, workplace, line, executor, rotation, member)

        own = Registrations()
        for row in (each for each in rows if each.is_own):
            scopes.push_async_callback(host.plugins.close, scope := BuiltinScope(row.id, own, agent))
            await settled(
                builtin_plugins.PLUGINS[row.plugin](scope, parse_as(CONFIGS[row.plugin], row.config), kit)
            )
        others = await scopes.enter_async_context(
            host.plugins.for_turn([row for row in rows if not row.is_own], agent)
        )
        added = Registrations.joined([own, *others])

        candidates += [*Registrations.joined(others).candidates, *own.candidates]
        if not candidates:
            raise no_provider()
        line.bus.observers[line.actor.id] = added.observers
        tools = [each for each in added.tools if host.policy_for(run).offers(each.signature.name)]
        self._brief(added.sections, [tool.signature for tool in tools])
        tools = [self._conversation.checkpointer.wrap(tool, line) for tool in tools]
        approver = LoggedApprover(host.folders, run, line).ask
        return Loop(
            line, rotation, host.pipeline_for(run, tools, approver, [*guards, *added.guards]), added.hooks
        )

    async def _external(
        self, member: Member, run: Run, guards: Sequence[Guard], worktree: Worktree | None
    ) -> ExternalTurn:
        host, line, folders = self._host, self.line, self._host.folders
        if line.actor.joined.role == "worker":
            check_can_be_worker(member)
        place = [("role", roles.for_other(line.actor, self._conversation.id))] * bool(line.actor.id)
        own = {"cli": f"You run as {member.cli}.", "member": member.instructions}
        self._brief(
            [*place, *own.items(), ("competence", builtin_plugins.what_was_learned(folders, run, line))], ()
        )
        await run_sync(Vault(folders, run.environment).learn_secrets)
        await run_sync(requests.start, folders)  # One that the agent started would end with the agent.
        await run_sync(ask_about_interrupted, folders)
        file_requests.require_none_in(folders, self._leads_run.workspace)
        if worktree:
            await run_sync(worktree.check_for_unconfined_use)
        tools = [Tool(HAND_BACK, partial(plan_hand_back, line))] * line.actor.can_hold_floor
        home = (
            {"ORKAS_HOME": str(folders.data.parent)} if folders == Folders.under(folders.data.parent) else {}
        )
        run = replace(run, environment={**run.environment, **home})
        return ExternalTurn(member, run, MemberSession(line, tools, guards), host.seats)

    def _worktree(self) -> Worktree | None:
        actor = self.line.actor
        if not (name := actor.joined.worktree):
            return None
        return Worktree(name, actor, self._workplace(self._leads_run), self._conversation.git)

    def _workplace(self, run: Run) -> AgentSandbox:
        host, room = self._host, self._conversation.room
        state, store = room.actors[run.actor].state, ConversationStore(host.folders)
        outputs = [store.outputs_of(id, run.actor) for id in (*room.opened.ancestors, self._conversation.id)]
        return AgentSandbox(host.folders, run, host.own_skills_for(run, lambda: state.invoked), outputs)

    def _brief(self, sections: Sequence[tuple[str, str]], signatures: Sequence[Signature]) -> None:
        """While nothing changes, each request extends the last, which is what providers cache."""
        if len({each.name for each in signatures}) < len(signatures):
            raise OrkasError("bad_profile", "Two rows give the same tool. See `orkas config`.")
        briefing = Briefed(
            {name: cleaned_text(text) for name, text in sections if text},
            tuple(ToolCard(each.name, each.description, each.schema) for each in signatures),
            actor=self.line.actor.id,
        )
        if briefing != self.line.state.briefing:
            self.line.add(briefing)


def _is_removed(members: Members, name: str, _call: Call) -> str | None:
    """Its allow-lists have gone with it."""
    return None if members.find(name) else f"The user has removed the agent {name}."
