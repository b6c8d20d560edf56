"""Decide whether a call may go ahead. Deny beats always-ask, which beats an allowing rule or a grant."""

from collections.abc import Sequence

from orkas_host.base.folders import Folders
from orkas_host.base.project_root import MANIFEST
from orkas_host.base.settings import read_rule_entries
from orkas_host.engine.tools import (
    PLUGIN,
    PLUGIN_SEPARATOR,
    ApprovalQuestion,
    Call,
    Decision,
    Permission,
    Signature,
)
from orkas_host.safety.permissions.allow_lists import AllowLists, list_allows
from orkas_host.safety.permissions.grants import CONNECTOR, KEY_FILE, SHELL, Grants, split_subject
from orkas_host.safety.permissions.rules import (
    ALLOW,
    ASK,
    DENY,
    SHELL_TOOLS,
    PolicyRule,
    parse_rules,
    project_rules,
)
from orkas_host.safety.permissions.runs import USER, Run

HAND_BACK = "hand_back"


class Policy:
    def __init__(self, folders: Folders, run: Run, signatures: Sequence[Signature]) -> None:
        self._folders = folders
        self._run = run
        self._lists = AllowLists(folders)
        self._signatures = {signature.name: signature for signature in signatures}
        self._parsed: tuple[object, list[PolicyRule]] = ([], [])

    def rules(self) -> list[PolicyRule]:
        return [
            *read_rule_entries(self._folders, self._parse),
            *project_rules(self._folders, self._run.workspace),
        ]

    def _parse(self, entries: object) -> list[PolicyRule]:
        if entries != (last := self._parsed)[0]:
            rules = parse_rules(entries, list(self._signatures.values()))
            last = self._parsed = (entries, [rule for rule in rules if self._run.works_in(rule.workspaces)])
        return last[1]

    def is_on_allow_list(self, tool: str) -> bool:
        """Return whether the allow-lists admit a tool. They always admit `hand_back`."""
        lists = (self._lists.for_agent(agent).tools for agent in self._run.agents)
        return tool == HAND_BACK or all(list_allows(patterns, [tool]) for patterns in lists)

    def decide(self, call: Call) -> Decision | ApprovalQuestion:
        if self._run.agent == USER:  # Typing the command is the consent.
            return Decision(True, USER)
        if not self.is_on_allow_list(call.tool):
            reason = f"{call.tool} is not on this agent's allow-list, which the user sets with `orkas agent`."
            return Decision(False, "allow-list", reason)
        return self.decide_under(self.rules(), call)

    def decide_under(self, rules: Sequence[PolicyRule], call: Call) -> Decision | ApprovalQuestion:
        """Return the strictest of the decisions for the agent and for its parent."""
        decisions = [self._decide_for(agent, rules, call) for agent in self._run.agents]
        if refusals := [each for each in decisions if isinstance(each, Decision) and not each.allowed]:
            return refusals[0]
        needs = [
            need for each in decisions if isinstance(each, ApprovalQuestion) for need in each.permissions
        ]
        return ApprovalQuestion(tuple(dict.fromkeys(needs))) if needs else decisions[0]

    def allows_without_asking(self, rules: Sequence[PolicyRule], call: Call) -> bool:
        decision = self.decide_under(rules, call)
        return isinstance(decision, Decision) and decision.allowed

    def _decide_for(self, agent: str, rules: Sequence[PolicyRule], call: Call) -> Decision | ApprovalQuestion:
        first_rule = {
            rule.action: rule.name
            for rule in reversed(rules)
            if rule.matches(agent, call, self._signatures[call.tool])
            and all(is_specific_enough(rule, need) for need in call.permissions)
        }
        if rule := first_rule.get(DENY):
            file = MANIFEST if rule.startswith("project") else self._folders.settings
            advice = f"Only they can change it, in {file}."
            return Decision(False, rule, f"The user's {rule} denies this call. {advice}")
        granted_by = self._granted_by(agent, call.permissions, first_rule.get(ALLOW))
        unmet = [need for need in call.permissions if need not in granted_by]
        if rule := first_rule.get(ASK):
            return ApprovalQuestion((Permission("call", f"Your {rule} asks about every such call."), *unmet))
        if unmet:
            return ApprovalQuestion(tuple(unmet))
        by = ", ".join(dict.fromkeys(granted_by.values()))
        return Decision(True, by or first_rule.get(ALLOW, "default"))

    def denial_reason(self, call: Call) -> str | None:
        """Return why `call` would be refused, whichever permissions it turns out to need."""
        decision = self.decide(call)
        return decision.reason if isinstance(decision, Decision) and not decision.allowed else None

    def _granted_by(
        self, agent: str, needs: Sequence[Permission], rule_name: str | None
    ) -> dict[Permission, str]:
        """Map permissions to the rule or grant that gives each. Only the user gives one with no subject."""
        grantable = [need for need in needs if need.subject]
        if rule_name or not grantable:
            return dict.fromkeys(grantable, rule_name or "")
        grants = Grants(self._folders).for_agent(agent, self._run.id)
        return {need: f"grant {grant.id}" for need in grantable for grant in grants if grant.covers(need)}


def is_specific_enough(rule: PolicyRule, permission: Permission) -> bool:
    """Return whether a rule applies. A blanket allow is for confined scripts, so the rest must be named."""
    if rule.action != ALLOW or permission.kind not in (CONNECTOR, KEY_FILE, PLUGIN, SHELL):
        return True
    if permission.kind == KEY_FILE:
        return "path" in rule.arguments
    if permission.kind != CONNECTOR:
        return any(pattern in SHELL_TOOLS or PLUGIN_SEPARATOR in pattern for pattern in rule.tools)
    _, tool = split_subject(permission.subject)
    is_about_connectors = "connector" in rule.arguments or "call_connector_tool" in rule.tools
    return is_about_connectors and (bool(permission.wider) or tool in rule.arguments.get("tool", ()))
