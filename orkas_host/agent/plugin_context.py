"""What the host's own plugins are given, beside their scope and config."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from orkas_host.engine.model import Provider
from orkas_host.groupchat.bus import ActorJournal
from orkas_host.groupchat.members import Member
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor

if TYPE_CHECKING:
    from orkas_host.app.host import Host

SHARE_OF_ONE_RESULT = 1 / 8
SHARE_OF_ONE_STEP = 0.4
MIN_RESULT_TOKENS = 200


@dataclass(frozen=True)
class PluginContext:
    host: "Host"
    workplace: AgentSandbox
    journal: ActorJournal
    executor: Executor
    provider: Provider
    member: Member | None

    async def room_for_a_result(self) -> int:
        share = min(SHARE_OF_ONE_RESULT, SHARE_OF_ONE_STEP / len(self.journal.state.calls))
        return max(int(share * await self.provider.window()), MIN_RESULT_TOKENS)
