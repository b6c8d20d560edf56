"""What the host gives its own agent."""

from dataclasses import dataclass, field

from orkas_host.agent.plugins import Plugins
from orkas_host.agent.tool_factory import ToolFactory
from orkas_host.base.folders import Folders
from orkas_host.groupchat.member_sessions import MemberSessions
from orkas_host.providers.fallback import Cooldowns
from orkas_host.providers.remote import EndpointInfo


@dataclass(frozen=True)
class AgentServices:
    """All turns and reflections of one host share these."""

    folders: Folders
    tools: ToolFactory
    plugins: Plugins
    member_sessions: MemberSessions = field(default_factory=MemberSessions)
    cooldowns: Cooldowns = field(default_factory=Cooldowns)
    known_endpoints: dict[str, EndpointInfo] = field(default_factory=dict)
