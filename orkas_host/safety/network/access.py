"""Let a child reach a host or send it a secret, or refuse it: by the policy, or else by asking the user."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace

import anyio

from orkas_host.base.folders import Folders
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision, Permission, ResolvedArgument
from orkas_host.safety.network.host_policy import HostPolicy
from orkas_host.safety.network.hosts import LOCALHOST, Destination, covers, domain_pattern, is_local_address
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.network.questions import NOBODY_TO_ASK, OpenQuestions, Requester
from orkas_host.safety.network.secrets import GivenSecret
from orkas_host.safety.permissions.approver import NOBODY_ANSWERING
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.grants import HOST, SECRET, Grant
from orkas_host.safety.permissions.rules import ASK, CONNECT, DENY
from orkas_host.safety.permissions.runs import USER

MAX_REMARKS = 10

_CAUSES = {
    NOBODY_TO_ASK.by: "nobody could be asked",
    NOBODY_ANSWERING: "its request waits unseen. The user can answer it with `orkas approvals watch`",
    "timeout": "the user did not answer in time",
    "limit": "the request is too large, or too many are waiting",
    USER: "the user denied it",
}


class HostRefusedError(Exception):
    """The message says what was refused, and how the user can allow it."""


class HostAccess:
    def __init__(
        self,
        folders: Folders,
        owner: NetworkOwner,
        requester: Requester,
        questions: OpenQuestions | None = None,
        used_grants: list[Grant] | None = None,
    ) -> None:
        """Each grant by which the child connects is added to `used_grants`."""
        self.folders = folders
        self.owner = owner
        self._used_grants = [] if used_grants is None else used_grants
        self.has_connected = False
        self._questions = questions or OpenQuestions()
        self._waiting: set[anyio.Event] = set()
        self._remarks: dict[object, str] = {}
        self._has_given_up = False
        self._answers: dict[Permission, Decision] = {}
        self.work_for(requester)

    def work_for(self, requester: Requester) -> None:
        """Ask and record in another call's name from now on. Of the answers, only a denial lasts."""
        self._requester = requester
        self._policy = HostPolicy(
            self.folders, self.owner, requester.run, requester.running, self._used_grants
        )
        self._answers = {asked: answer for asked, answer in self._answers.items() if answer.by == USER}
        self._recorded: set[tuple[Permission, bool]] = set()

    def remark(self, subject: object, text: str) -> None:
        if len(self._remarks) < MAX_REMARKS:
            self._remarks[subject] = f"Network: {text}"

    def withdraw_remark(self, subject: object) -> None:
        self._remarks.pop(subject, None)

    def take_remarks(self) -> list[str]:
        remarks, self._remarks = self._remarks, {}
        return [*remarks.values()]

    async def wait_for_answers(self) -> None:
        """Keep the questions of a child that has given up open, so that the next call finds them answered."""
        self._has_given_up = True
        for answered in [*self._waiting]:
            await answered.wait()

    def local_ports(self) -> list[int]:
        """Return the ports of this machine that the child may always reach."""
        patterns = (*self.owner.hosts, *self.owner.indexes(), *self._policy.lasting_patterns(HOST))
        return sorted({int(each.rpartition(":")[2]) for each in patterns if each.startswith(f"{LOCALHOST}:")})

    def allows(self, destination: Destination) -> bool:
        return bool((decision := self._policy.decide(destination)) and decision.allowed)

    async def require(self, destination: Destination, name: str = "") -> None:
        """Raise unless the child may connect there. `name` is the host that has resolved to this address."""
        permission = self.owner.permission(HOST, pattern := destination.pattern)
        command = self.owner.grant_command(self._requester.run.agent, pattern)
        what = f"the connection to {pattern}{f', to which {name} leads,' if name else ''}"
        decision = self._policy.decide(destination) or self._answers.get(permission)
        if decision is None:
            decision = await self._ask(self._question_about(destination, name), what, command)
            if rule := self._policy.rule_with(DENY, destination):  # It was added during the wait.
                decision = Decision(False, rule)
        self._conclude(permission, destination, decision, what, command)
        self.has_connected = True

    async def checked_addresses(self, destination: Destination, addresses: Sequence[str]) -> Sequence[str]:
        """Return those of an allowed name's addresses to which the child may connect."""
        targets = [Destination(address, destination.port) for address in addresses]
        for target in targets:
            if self._policy.rule_with(DENY, target):
                await self.require(target, destination.host)
        public = [address for address in addresses if not is_local_address(address)]
        if public or destination.is_local or self._policy.is_index(destination):
            return public or addresses
        chosen = next(filter(self.allows, targets), targets[0])
        await self.require(chosen, destination.host)
        return [each.host for each in targets if each.label == chosen.label]

    def may_carry(self, secret: GivenSecret, destination: Destination) -> bool | None:
        """Return whether a secret goes to that host, or None if the user has named no host for it yet."""
        patterns = secret.hosts or self._policy.lasting_patterns(SECRET, secret.name)
        return any(covers(pattern, destination) for pattern in patterns) if patterns else None

    async def require_for_secret(self, secret: GivenSecret, destination: Destination) -> None:
        pattern, owner = destination.pattern, self.owner
        question = f"{owner.description} wants to send your secret {secret.name} to {pattern}."
        permission = owner.permission(SECRET, f"{secret.name} {pattern}")
        command = [*owner.secret_command(secret.name), "--host", pattern]
        what = f"sending {secret.name} to {pattern}"
        decision = Decision(True, "its own hosts") if secret.hosts else self._policy.granted(permission)
        decision = decision or self._answers.get(permission)
        if decision is None:
            decision = await self._ask(
                ApprovalQuestion((replace(permission, question=question),)), what, command
            )
        self._conclude(permission, destination, decision, what, command, secret=secret.name)

    def _question_about(self, destination: Destination, name: str) -> ApprovalQuestion:
        place = "this machine" if destination.label == LOCALHOST else "your own network"
        where = f"{destination} on {place}" if destination.is_local else destination.pattern
        where += f", to which {name} leads" if name else ""
        question = (
            f"{self.owner.description} wants to connect to {where}. It could send whatever it can read."
        )
        permission = self.owner.permission(HOST, destination.pattern, question)
        if rule := self._policy.rule_with(ASK, destination):
            return ApprovalQuestion(
                (permission, Permission("call", f"Your {rule} asks about it in each call."))
            )
        domain = domain_pattern(destination)
        return ApprovalQuestion(
            (replace(permission, wider=domain and self.owner.permission(HOST, domain).subject),)
        )

    async def _ask(self, shown: ApprovalQuestion, what: str, command: Sequence[str]) -> Decision:
        permission = replace(shown.permissions[0], question="", wider="")
        self.remark(permission, f"{what} was still waiting for the user's approval. {_advice(command)}")
        answers = self._answers
        self._waiting.add(answered := anyio.Event())
        try:
            answers[permission] = answer = await self._questions.ask(self.folders, self._requester, shown)
        finally:
            self._waiting.remove(answered)
            answered.set()
        self._remarks.pop(permission, None)
        if answer.allowed and self._has_given_up:
            self._questions.keep_for_next_call(shown, answer)
            self.remark(permission, f"the user has allowed {what} after the script had given up. Call again.")
        return answer

    def _conclude(
        self,
        permission: Permission,
        destination: Destination,
        decision: Decision,
        what: str,
        command: Sequence[str],
        **more: str,
    ) -> None:
        """Audit a decision once in each call, and raise if it is a refusal."""
        if self._requester.is_audited and (permission, decision.allowed) not in self._recorded:
            self._record(permission, decision, {"host": str(destination), "owner": self.owner.name, **more})
            self._recorded.add((permission, decision.allowed))
        if decision.allowed:
            return
        is_rule = decision.by.startswith("rule ")
        cause = f"the user's {decision.by} denies it" if is_rule else _CAUSES.get(decision.by)
        advice = f"Only they can change it, in {self.folders.settings}." if is_rule else _advice(command)
        message = f"{what} was refused, since {cause or f'{decision.by} denied it'}. {advice}"
        self.remark(permission, message)
        raise HostRefusedError(message)

    def _record(self, permission: Permission, decision: Decision, targets: dict[str, str]) -> None:
        if running := self._requester.running:
            targets["call"] = running.call.id
        resolved = {name: ResolvedArgument((text,)) for name, text in targets.items()}
        call = Call(os.urandom(4).hex(), CONNECT.name, {}, resolved, (permission,))
        Audit(self.folders).record(
            self._requester.run, call, decision, "done" if decision.allowed else "refused"
        )


def _advice(command: Sequence[str]) -> str:
    return f"The user can allow it: {shlex.join(command)}"
