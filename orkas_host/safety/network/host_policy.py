"""What rules, an owner's own hosts and grants say about a connection. Deny beats ask, and that the rest."""

from dataclasses import replace

from orkas_host.base.folders import Folders
from orkas_host.engine.pipeline import RunningCall
from orkas_host.engine.tools import REMOTE, Call, Decision, Permission, ResolvedArgument
from orkas_host.safety.network.hosts import Destination, covers
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.permissions.grants import HOST, SHELL, Grant, Grants
from orkas_host.safety.permissions.policy import is_specific_enough
from orkas_host.safety.permissions.rules import (
    ALLOW,
    ASK,
    CONNECT,
    DENY,
    SHELL_TOOLS,
    PolicyRule,
    project_rules,
    read_rules,
)
from orkas_host.safety.permissions.runs import Run


class HostPolicy:
    """It reads the rules and grants anew each time, so a change applies to the next connection."""

    def __init__(
        self, folders: Folders, owner: NetworkOwner, run: Run, running: RunningCall | None, used: list[Grant]
    ) -> None:
        """Each grant that allows something is added to `used`."""
        self._folders = folders
        self._owner = owner
        self._run = run
        self._running = running
        self._used = used

    def decide(self, destination: Destination) -> Decision | None:
        """Return the decision, or None if the user has to be asked."""
        if rule := self.rule_with(DENY, destination):
            return Decision(False, rule)
        if self.rule_with(ASK, destination):
            return None
        decisions = [self._allowance(agent, destination) for agent in self._run.agents]
        return decisions[0] if all(decisions) else None

    def rule_with(self, action: str, destination: Destination) -> str | None:
        """Name the first rule with that action, for the agent or for its parent."""
        return next(
            filter(None, (self._rule(action, agent, destination) for agent in self._run.agents)), None
        )

    def granted(self, permission: Permission) -> Decision | None:
        decisions = [self._granted(agent, permission) for agent in self._run.agents]
        return decisions[0] if all(decisions) else None

    def lasting_patterns(self, kind: str, detail: str = "") -> list[str]:
        """Return the hosts of the owner's grants of a kind that outlast the run."""
        start = self._owner.permission(kind, detail).subject.rstrip()
        grants = Grants(self._folders).for_agent(self._run.agent, None)
        subjects = (each.subject for each in grants if (each.kind, each.origin) == (kind, self._owner.origin))
        return [subject.rpartition(" ")[2] for subject in subjects if subject.rpartition(" ")[0] == start]

    def is_index(self, destination: Destination) -> bool:
        return any(covers(pattern, destination) for pattern in self._owner.indexes())

    def _allowance(self, agent: str, destination: Destination) -> Decision | None:
        if rule := self._rule(ALLOW, agent, destination):
            return Decision(True, rule)
        if any(covers(pattern, destination) for pattern in self._owner.hosts):
            return Decision(True, "its own hosts")
        granted = self._granted(agent, self._owner.permission(HOST, str(destination)))
        return granted or (Decision(True, "package index") if self.is_index(destination) else None)

    def _granted(self, agent: str, permission: Permission) -> Decision | None:
        for grant in Grants(self._folders).for_agent(agent, self._run.id):
            if grant.covers(permission):
                if grant not in self._used:
                    self._used.append(grant)
                return Decision(True, f"grant {grant.id}")
        return None

    def _rule(self, action: str, agent: str, destination: Destination) -> str | None:
        every = (*read_rules(self._folders, None), *project_rules(self._folders, self._run.workspace))
        rules = (rule for rule in every if rule.action == action)
        rules = (rule for rule in rules if self._run.works_in(rule.workspaces))
        return next((rule.name for rule in rules if self._matches(rule, agent, destination)), None)

    def _matches(self, rule: PolicyRule, agent: str, destination: Destination) -> bool:
        if "host" not in rule.arguments:
            applies = rule.action == DENY or (rule.action == ALLOW and not destination.is_local)
            return applies and self._matches_the_call(rule, agent)
        if rule.action == ALLOW and destination.is_local:
            with_address = (each for each in rule.arguments["host"] if ":" in each and each[0] not in "*?")
            rule = replace(rule, arguments={**rule.arguments, "host": (*with_address,)})
        host = ResolvedArgument((str(destination), destination.label), (destination.host,))
        resolved = {"host": host, "owner": ResolvedArgument((self._owner.name,), self._owner.aliases)}
        if self._running and (remote := self._running.call.resolved_arguments.get(REMOTE)):
            resolved[REMOTE] = remote
        return rule.matches(agent, Call("", CONNECT.name, {}, resolved), CONNECT)

    def _matches_the_call(self, rule: PolicyRule, agent: str) -> bool:
        """Return whether a rule is about a call that sets `network`, and so about its public hosts."""
        if not ((running := self._running) and running.call.arguments.get("network")):
            return False
        is_named = running.call.tool not in SHELL_TOOLS or is_specific_enough(rule, Permission(SHELL, ""))
        return is_named and rule.matches(agent, running.call, running.signature)
