"""Working out what the policy would say to each agent's call of each of a connector's tools."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orkas_host.connectors.permissions import connector_argument, tool_argument, tool_permission
from orkas_host.connectors.store import Connectors, ConnectorSummary
from orkas_host.connectors.tool_list import ToolList, stored_tool_list
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision
from orkas_host.safety.permissions.grants import CONNECTOR, Grant, Grants, granted_connector, split_subject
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
    rules, grants, rights = policy.rules(), Grants(connectors.folders).all(), {}
    for summary in connectors.all():
        own = [each for each in grants if each.kind == CONNECTOR and granted_connector(each) == summary.id]
        stored = stored_tool_list(connectors.folders, summary.id, summary.revision)
        tools = stored or ToolList({name: {} for name in (*_named_by(own), UNLISTED)})
        if not summary.enabled:
            rights[summary.id] = [ToolRights("disabled", "", [*tools.tools])]
        elif summary.id not in listed or not policy.is_on_allow_list(CALL_CONNECTOR_TOOL.name):
            rights[summary.id] = [ToolRights("denied", "its allow-list", [*tools.tools])]
        else:
            rights[summary.id] = _decided(policy, rules, summary, tools, own)
    return rights


def _named_by(grants: Sequence[Grant]) -> list[str]:
    return [tool for each in grants if (tool := split_subject(each.subject)[1])]


def _decided(
    policy: Policy,
    rules: Sequence[PolicyRule],
    summary: ConnectorSummary,
    tools: ToolList,
    grants: Sequence[Grant],
) -> list[ToolRights]:
    """The policy is asked once for all tools that no rule or grant can tell apart."""
    is_about_tools = any("tool" in rule.arguments or "tool" in rule.unless for rule in rules)
    lapsed = (tool for each in grants for tool, text in each.terms.items() if tools.terms.get(tool) != text)
    named = {*tools.tools} if is_about_tools else {*_named_by(grants), *lapsed}
    alike = defaultdict[object, list[str]](list)
    for tool in tools.tools:
        alike[tool if tool in named else tools.is_destructive(tool)].append(tool)
    groups: dict[tuple[Verdict, str], list[str]] = defaultdict(list)
    for names in alike.values():
        groups[_verdict(policy.decide_under(rules, _call_of(summary, tools, names[0])))] += names
    return [ToolRights(*key, names) for key, names in sorted(groups.items())]


def _call_of(summary: ConnectorSummary, tools: ToolList, tool: str) -> Call:
    permission = tool_permission(summary.id, summary.revision, tools, tool)
    assert permission
    resolved = {"connector": connector_argument(summary.id), "tool": tool_argument(tool)}
    return Call(
        "", CALL_CONNECTOR_TOOL.name, {"connector": summary.id, "tool": tool}, resolved, (permission,)
    )


def _verdict(decision: Decision | ApprovalQuestion) -> tuple[Verdict, str]:
    if isinstance(decision, ApprovalQuestion):
        return "asks", "a rule" if decision.permissions[0].kind != CONNECTOR else ""
    return "allowed" if decision.allowed else "denied", decision.by
