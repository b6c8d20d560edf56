"""The Host, which the service wraps and a program can embed. Its state is stored in files."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any, Self

import anyio

from orkas_host.agent.conversations import Conversations
from orkas_host.agent.plugins import Plugins
from orkas_host.agent.reflection import Reflector
from orkas_host.agent.services import AgentServices
from orkas_host.agent.tool_factory import ToolFactory
from orkas_host.base.folders import Folders
from orkas_host.conversations.approver import LoggedApprover
from orkas_host.engine.pipeline import Pipeline
from orkas_host.engine.scopes import Plugin, Scope
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.runs import Run, keep_run_open


class Host:
    """Enter a host with `async with`, since the servers and the turns that it starts live in its tasks."""

    def __init__(self, folders: Folders | None = None) -> None:
        self.folders = folders or Folders.for_user()
        self.tools = ToolFactory(self.folders)
        self.services = AgentServices(self.folders, self.tools, Plugins(self.tools.describe_failure))
        self.reflector = Reflector(self.services)
        self.conversations = Conversations(self.services, self.reflector)

    async def use(self, plugin: Plugin, config: Mapping[str, Any] = {}, name: str = "") -> Scope:
        """Add a plugin for every agent, from the next turn until its scope or the host is closed."""
        return await self.services.plugins.embed(name or plugin.__name__, plugin, config)

    @contextmanager
    def open_run(self, run: Run, *, may_ask: bool = True) -> Iterator[Pipeline]:
        """Open a run for an external agent, which may be a member of one of the conversations."""
        if session := self.services.member_sessions.find_by_pid(run.pid):
            run = replace(run, conversation=session.journal.bus.id, actor=session.journal.actor.id)
        executor = self.tools.executor_for(run, self.folders.outputs)
        tools = self.tools.bridge_tools(run, executor)
        with keep_run_open(self.folders, run), closing(executor.jobs), ExitStack() as stack:
            stack.callback(self.tools.invoked_skills.pop, run.id, None)
            if session:
                with session.track_run():
                    approver = LoggedApprover(self.folders, run, session.journal).ask
                    yield self.tools.pipeline_for(run, [*tools, *session.tools], approver, session.guards)
            else:
                with UserApprover(self.folders, run, needs_a_viewer=bool(run.pid)) as user:
                    yield self.tools.pipeline_for(run, tools, user.ask if may_ask else None)

    async def __aenter__(self) -> Self:
        self.tools.start(await anyio.create_task_group().__aenter__())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.tools.tasks.cancel_scope.cancel()
        try:
            await self.tools.tasks.__aexit__(None, None, None)
        finally:
            await self.services.plugins.close_all()
            self.tools.close()
