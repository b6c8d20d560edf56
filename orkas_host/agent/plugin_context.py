"""What the built-in plugins get, beside their scope and config."""

from dataclasses import dataclass

from orkas_host.agent.services import AgentServices
from orkas_host.engine.model import Provider
from orkas_host.groupchat.bus import ActorJournal
from orkas_host.groupchat.members import Member
from orkas_host.safety.permissions.policy import Policy
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor

SHARE_OF_ONE_RESULT = 1 / 8
SHARE_OF_ONE_STEP = 0.4
MIN_RESULT_TOKENS = 200


@dataclass(frozen=True)
class PluginContext:
    services: AgentServices
    sandbox: AgentSandbox
    journal: ActorJournal
    executor: Executor
    provider: Provider
    member: Member | None

    @property
    def policy(self) -> Policy:
        return self.services.tools.policy_for(self.sandbox.run)

    async def result_token_limit(self) -> int:
        share = min(SHARE_OF_ONE_RESULT, SHARE_OF_ONE_STEP / len(self.journal.state.calls))
        return max(int(share * await self.provider.window()), MIN_RESULT_TOKENS)
