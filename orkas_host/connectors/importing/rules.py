"""Turn what agents' configs deny into the rules of the settings, so that an import widens no right."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.importing.entries import is_enabled
from orkas_host.connectors.importing.found_servers import FoundServer
from orkas_host.connectors.importing.restrictions import Restriction
from orkas_host.safety.permissions.rules import DENY

RuleEntry = dict[str, Any]


def rules_for(
    id: str, config: ConnectorConfig, servers: Sequence[FoundServer], *, has_other_users: bool
) -> list[RuleEntry]:
    """A restriction binds every agent, unless another agent has had the server there without it."""
    is_in_use = has_other_users or any(is_enabled(server.entry) for server in servers)
    limits = [(server, [*_restrictions(server, config, is_in_use)]) for server in servers]
    tools: dict[tuple[str, Restriction], list[str]] = {}
    for server, own in limits:
        for each in own:
            others = (
                theirs for other, theirs in limits if other.agent != server.agent and _overlaps(other, each)
            )
            is_common = not has_other_users and all(each in theirs for theirs in others)
            tools.setdefault(("" if is_common else server.agent, replace(each, tool="")), []).append(
                each.tool
            )
    return [_entry(id, agent, each, [*dict.fromkeys(names)]) for (agent, each), names in tools.items()]


def _overlaps(server: FoundServer, restriction: Restriction) -> bool:
    return not (server.project and restriction.workspace) or server.project == restriction.workspace


def _restrictions(server: FoundServer, connector: ConnectorConfig, is_in_use: bool) -> Iterator[Restriction]:
    """Yield the agent's rules, and those limits of its entry that the connector as a whole lacks."""
    yield from server.restrictions
    own, deny = server.config, partial(Restriction, DENY, workspace=server.project)
    yield from (deny(glob.escape(tool)) for tool in own.except_tools if connector.allows_tool(tool))
    if own.only_tools is not None and own.only_tools != connector.only_tools:
        yield deny("*", tuple(map(glob.escape, own.only_tools)))
    if is_in_use and not is_enabled(server.entry):
        yield deny("*")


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
