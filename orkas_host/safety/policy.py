"""Whether a call may go ahead. Deny beats always-ask, which beats an allowing rule or a grant."""

from collections.abc import Sequence

from orkas_host.base.folders import Folders
from orkas_host.engine.tools import Call, Decision, Need, Question, Signature
from orkas_host.safety.grants import Grants
from orkas_host.safety.rules import ALLOW, ASK, DENY, Rule, read_rules
from orkas_host.safety.runs import Run


class Policy:
    def __init__(self, folders: Folders, run: Run, signatures: Sequence[Signature]) -> None:
        self._folders = folders
        self._run = run
        self._signatures = {signature.name: signature for signature in signatures}

    def rules(self) -> list[Rule]:
        return read_rules(self._folders, list(self._signatures.values()))

    def judge(self, call: Call, rules: Sequence[Rule] | None = None) -> Decision | Question:
        """A caller with many calls to judge can read the `rules` once."""
        first = {
            rule.action: f"rule {rule.number}"
            for rule in reversed(self.rules() if rules is None else rules)
            if rule.matches(self._run.agent, call, self._signatures[call.tool])
        }
        if rule := first.get(DENY):
            reason = (
                f"The user's {rule} denies this call. Only they can change it, in {self._folders.settings}."
            )
            return Decision(False, rule, reason)
        givers = self._givers(call.needs, first.get(ALLOW))
        unmet = [need for need in call.needs if need not in givers]
        if rule := first.get(ASK):
            return Question((Need("call", f"Your {rule} asks about every such call."), *unmet))
        if unmet:
            return Question(tuple(unmet))
        return Decision(True, ", ".join(dict.fromkeys(givers.values())) or first.get(ALLOW, "default"))

    def _givers(self, needs: Sequence[Need], allowing_rule: str | None) -> dict[Need, str]:
        """What meets each need. Nothing but the user meets one that has no subject."""
        grantable = [need for need in needs if need.subject]
        if allowing_rule or not grantable:
            return dict.fromkeys(grantable, allowing_rule or "")
        grants = Grants(self._folders).of(self._run.agent, self._run.id)
        return {need: f"grant {grant.id}" for need in grantable for grant in grants if grant.covers(need)}
