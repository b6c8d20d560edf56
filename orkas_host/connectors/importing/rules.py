"""Turn what agents' configs deny into the rules of the settings, so that an import widens no right."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.importing.found_servers import FoundServer
from orkas_host.connectors.importing.restrictions import Restriction
from orkas_host.safety.permissions.rules import DENY

RuleEntry = dict[str, Any]


def rules_for(
    id: str, config: ConnectorConfig, servers: Sequence[FoundServer], *, has_other_users: bool
) -> list[RuleEntry]:
    """A restriction binds every agent, unless another agent has had the server without it."""
    restrictions = [[*each.restrictions, *_filter_beyond(config, each.config)] for each in servers]
    tools: dict[tuple[str, Restriction], list[str]] = {}
    for server, own in zip(servers, restrictions, strict=True):
        for each in own:
            is_common = not has_other_users and all(each in others for others in restrictions)
            tools.setdefault(("" if is_common else server.agent, replace(each, tool="")), []).append(
                each.tool
            )
    return [_entry(id, agent, each, [*dict.fromkeys(names)]) for (agent, each), names in tools.items()]


def _filter_beyond(connector: ConnectorConfig, own: ConnectorConfig) -> Iterator[Restriction]:
    """Yield the part of one agent's tool filter that the connector's filter lacks."""
    yield from (
        Restriction(DENY, glob.escape(tool)) for tool in own.except_tools if connector.allows_tool(tool)
    )
    if own.only_tools is not None and own.only_tools != connector.only_tools:
        yield Restriction(DENY, "*", tuple(map(glob.escape, own.only_tools)))


def _entry(id: str, agent: str, restriction: Restriction, tools: list[str]) -> RuleEntry:
    is_whole = (
        "*" in tools and not restriction.unless and restriction.action == DENY
    )  # It hides the tools too.
    fields = {
        "action": restriction.action,
        "agent": agent,
        "workspace": restriction.workspace,
        "tool": "" if is_whole else "call_connector_tool",
        "arguments": {"connector": id} if is_whole else {"connector": id, "tool": tools},
        "unless": restriction.unless and {"tool": [*restriction.unless]},
    }
    return {name: value for name, value in fields.items() if value}
