"""Working out what the policy would say to each agent's call of each of a connector's tools."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orkas_host.connectors.permissions import connector_argument, tool_argument, tool_permission
from orkas_host.connectors.store import Connectors, ConnectorSummary
from orkas_host.connectors.tool_list import ToolList, stored_tool_list
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision
from orkas_host.safety.permissions.grants import CONNECTOR, Grants, granted_connector, split_subject
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.safety.permissions.runs import Run
from orkas_host.tools.signatures import ALL_SIGNATURES, CALL_CONNECTOR_TOOL

Verdict = Literal["allowed", "asks", "denied", "disabled"]

UNLISTED = "any tool that is not destructive"
"""This stands for the tools of a connector that has not listed them yet."""


@dataclass(frozen=True)
class ToolRights:
    verdict: Verdict
    by: str
    tools: list[str]


def rights_of(connectors: Connectors, run: Run) -> dict[str, list[ToolRights]]:
    """Return the rights to each connector, by its id, for a call that has no arguments."""
    policy = Policy(connectors.folders, run, ALL_SIGNATURES)
    listed = {
        each.id
        for each in Connectors(connectors.folders, connectors.vault, run.agent, workspace=run.workspace).all()
    }
    rules, rights = policy.rules(), {}
    for summary in connectors.all():
        tools = _tools_of(connectors, summary)
        if not summary.enabled:
            rights[summary.id] = [ToolRights("disabled", "", [*tools.tools])]
        elif summary.id not in listed or not policy.is_on_allow_list(CALL_CONNECTOR_TOOL.name):
            rights[summary.id] = [ToolRights("denied", "its allow-list", [*tools.tools])]
        else:
            rights[summary.id] = _decided(policy, rules, summary, tools)
    return rights


def _tools_of(connectors: Connectors, summary: ConnectorSummary) -> ToolList:
    if stored := stored_tool_list(connectors.folders, summary.id, summary.revision):
        return stored
    grants = (each for each in Grants(connectors.folders).all() if granted_connector(each) == summary.id)
    named = (split_subject(each.subject)[1] for each in grants if each.kind == CONNECTOR)
    return ToolList({name: {} for name in (*named, UNLISTED) if name})


def _decided(
    policy: Policy, rules: Sequence[PolicyRule], summary: ConnectorSummary, tools: ToolList
) -> list[ToolRights]:
    groups: dict[tuple[Verdict, str], list[str]] = defaultdict(list)
    connector = connector_argument(summary.id)
    for tool in tools.tools:
        permission = tool_permission(summary.id, summary.revision, tools, tool)
        assert permission
        arguments, resolved = {"connector": summary.id, "tool": tool}, {"tool": tool_argument(tool)}
        call = Call(
            "", CALL_CONNECTOR_TOOL.name, arguments, {"connector": connector, **resolved}, (permission,)
        )
        groups[_verdict(policy.decide_under(rules, call))].append(tool)
    return [ToolRights(*key, names) for key, names in sorted(groups.items())]


def _verdict(decision: Decision | ApprovalQuestion) -> tuple[Verdict, str]:
    if isinstance(decision, ApprovalQuestion):
        return "asks", "a rule" if decision.permissions[0].kind != CONNECTOR else ""
    return "allowed" if decision.allowed else "denied", decision.by
