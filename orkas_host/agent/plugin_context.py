"""What the built-in plugins get, beside their scope and config."""

from dataclasses import dataclass

from orkas_host.agent.services import AgentServices
from orkas_host.engine.model import Provider
from orkas_host.groupchat.bus import ActorJournal
from orkas_host.groupchat.members import Member
from orkas_host.safety.permissions.policy import Policy
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor
from orkas_host.tools.workspace import AgentWorkspace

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
    workspace: AgentWorkspace

    @property
    def policy(self) -> Policy:
        return self.services.tools.policy_for(self.sandbox.run)


async def result_token_limit(journal: ActorJournal, provider: Provider) -> int:
    share = min(SHARE_OF_ONE_RESULT, SHARE_OF_ONE_STEP / len(journal.state.calls))
    return max(int(share * await provider.window()), MIN_RESULT_TOKENS)
