"""Parse and match the `[[rules]]` of the settings, which allow, ask or deny by agent, tool and argument."""

import glob
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.settings import read_rule_entries
from orkas_host.engine.tools import PLUGIN_SEPARATOR, REMOTE, Call, Signature
from orkas_host.safety.permissions.runs import EVERY_AGENT, parse_project

ALLOW, ASK, DENY = "allow", "ask", "deny"
SHELL_TOOLS = ("bash", "run_shell")
"""These are the engine's and the bridge's names of one tool. A rule that restricts holds for both."""
CONNECT = Signature("connect", "A confined child connects to a host.", {"host": {}, "owner": {}})
"""This is no tool that an agent calls. Rules and the audit treat a connection as a call of it."""

_FIELDS = ("action", "agent", "workspace", "tool", "arguments", "unless")
_ANY = ("*",)

Patterns = tuple[str, ...]


@dataclass(frozen=True)
class PolicyRule:
    number: int
    action: str
    agents: Patterns
    tools: Patterns
    arguments: Mapping[str, Patterns]
    unless: Mapping[str, Patterns]
    """A call is exempt if one of these arguments matches."""
    workspaces: Patterns
    """If there are any, the rule holds only within these folders."""

    is_projects: bool = False

    @property
    def name(self) -> str:
        return f"{'project ' if self.is_projects else ''}rule {self.number}"

    def __str__(self) -> str:
        parts = {"agent": self.agents, "tool": self.tools, **self.arguments}
        conditions = [f"{name} is {' or '.join(globs)}" for name, globs in parts.items() if globs != _ANY]
        scope = f"if {', and '.join(conditions)}" if conditions else "for every call"
        exempt = "".join(f", unless {name} is {' or '.join(globs)}" for name, globs in self.unless.items())
        where = f", in {' or '.join(self.workspaces)}" if self.workspaces else ""
        return f"{self.action} {scope}{exempt}{where}"

    def matches(self, agent: str, call: Call, signature: Signature) -> bool:
        if self.action == ALLOW and self.workspaces and REMOTE in call.resolved_arguments:
            return False  # It allows work in a folder of this machine.
        covers_both_shells = call.tool in SHELL_TOOLS and self.action != ALLOW
        return (
            _any_match([agent.casefold()], self.agents)
            and _any_match(SHELL_TOOLS if covers_both_shells else [call.tool.casefold()], self.tools)
            and all(self._call_matches(name, call, signature) for name in self.arguments)
            and not any(self._is_exempt(name, call, signature) for name in self.unless)
        )

    def _is_exempt(self, name: str, call: Call, signature: Signature) -> bool:
        """A doubt counts against the call, so only an exact name lifts a restriction."""
        opposite = replace(self, action=DENY if self.action == ALLOW else ALLOW, arguments=self.unless)
        return opposite._call_matches(name, call, signature)

    def _call_matches(self, name: str, call: Call, signature: Signature) -> bool:
        if name not in signature.parameters:
            return False
        value = call.arguments.get(name, False if signature.parameters[name].get("type") == "boolean" else "")
        items = [*map(_text, value if isinstance(value, list) else [value])]
        resolved = call.resolved_arguments.get(name)
        exact = resolved.names if resolved else (" ".join(items),)
        return self.matches_argument(name, exact, (*items, *(resolved.aliases if resolved else ())))

    def matches_argument(self, name: str, exact: Sequence[str], aliases: Sequence[str]) -> bool:
        """Match an argument. A rule that allows needs an exact name, and one that restricts any spelling."""
        if self.action == ALLOW:
            return _any_match(exact, self.arguments[name])
        return _any_match(map(_folded, (*exact, *aliases)), [*map(_folded, self.arguments[name])])


def read_rules(folders: Folders, signatures: Sequence[Signature] | None) -> list[PolicyRule]:
    """Read the rules. One that can match no call is an error, since a mistyped `deny` would allow."""
    return read_rule_entries(folders, lambda entries: parse_rules(entries, signatures))


def project_rules(folders: Folders, workspace: Path) -> list[PolicyRule]:
    from orkas_host.safety.permissions.project_trust import agreed_rules  # Slow to import.

    return [
        rule
        for entries in agreed_rules(folders, str(workspace))
        for rule in parse_project_rules(entries, None)
    ]


def parse_project_rules(
    entries: Sequence[object], signatures: Sequence[Signature] | None
) -> list[PolicyRule]:
    rules = parse_rules([*entries], signatures)
    for rule in rules:
        if rule.action == ALLOW or rule.workspaces:
            fault = (
                "has a workspace, and holds in the project"
                if rule.workspaces
                else "allows, and a project grants nothing"
            )
            raise ValueError(f"rule {rule.number} {fault}. It can deny or ask")
    return [replace(rule, is_projects=True) for rule in rules]


def parse_rules(entries: object, signatures: Sequence[Signature] | None) -> list[PolicyRule]:
    """Without `signatures`, only the rules about hosts are checked against what they could match."""
    rules = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        try:
            rule = _parse_rule(number, entry)
            is_about_hosts = rule.arguments.keys() & CONNECT.parameters or rule.tools == (CONNECT.name,)
            if is_about_hosts and _any_match([CONNECT.name], rule.tools):
                rules.append(_validated(_about_hosts(rule), [CONNECT]))
            else:
                rules.append(_validated(rule, signatures) if signatures else rule)
        except ValueError as error:
            raise ValueError(f"rule {number} {error}") from error
    return rules


def _parse_rule(number: int, entry: object) -> PolicyRule:
    if not isinstance(entry, dict):
        raise ValueError("is not a table; start each rule with [[rules]]")
    if unknown := sorted(entry.keys() - _FIELDS):
        raise ValueError(f"has the field {unknown[0]!r}, and a rule's fields are {', '.join(_FIELDS)}")
    action = str(entry.get("action", "")).strip().lower()
    if action not in (ALLOW, ASK, DENY):
        raise ValueError(f'needs action = "{ALLOW}", "{ASK}" or "{DENY}"')
    agents, tools = (
        tuple(pattern.strip().casefold() for pattern in _patterns(name, entry.get(name, _ANY)))
        for name in ("agent", "tool")
    )
    for pattern in agents:
        if not pattern or any(mark in pattern for mark in " ,|"):
            raise ValueError(f'names the agent {pattern!r}; give several as a list, such as ["a", "b"]')
    agents = _ANY if EVERY_AGENT.intersection(agents) else agents
    workspaces = _patterns("workspace", entry["workspace"]) if "workspace" in entry else ()
    if not all(path.startswith(("/", "~/")) for path in workspaces):
        raise ValueError("needs a workspace that starts with / or ~/")
    real = tuple(map(parse_project, workspaces))
    arguments, unless = (_argument_patterns(name, entry.get(name, {})) for name in ("arguments", "unless"))
    return PolicyRule(number, action, agents, tools, arguments, unless, real)


def _argument_patterns(field: str, table: object) -> dict[str, Patterns]:
    if not isinstance(table, dict):
        raise ValueError(f'needs a table of arguments, such as {field} = {{ skill = "pdf" }}')
    return {name: _patterns(name, value) for name, value in table.items()}


def _about_hosts(rule: PolicyRule) -> PolicyRule:
    """Read a host as people paste it, and let `*.example.com` cover `example.com`, as it does in a grant."""
    pasted = (
        each.strip().lower().rpartition("://")[2].removesuffix("/")
        for each in rule.arguments.get("host", _ANY)
    )
    hosts = [
        re.sub(r"^(127\.0\.0\.1|\[::1\])(?=:|$)", "localhost", each).removesuffix(".") for each in pasted
    ]
    if any("/" in host for host in hosts):
        raise ValueError("has a path or a range for its host. Give a name or an address, such as 10.0.*")
    hosts = [glob.escape(host) if re.match(r"\[\w*:", host) else host for host in hosts]  # IPv6 has brackets.
    domains = (host.removeprefix("*.") for host in hosts)
    return replace(rule, arguments={**rule.arguments, "host": (*dict.fromkeys((*hosts, *domains)),)})


def _patterns(name: str, value: object) -> Patterns:
    values = value if isinstance(value, list | tuple) else [value]
    if not values or not all(isinstance(item, str | int) for item in values):
        raise ValueError(f"needs a pattern or a list of patterns for {name}")
    return tuple(map(_text, values))


def _validated(rule: PolicyRule, signatures: Sequence[Signature]) -> PolicyRule:
    plugin_tools = [
        pattern for pattern in rule.tools if PLUGIN_SEPARATOR in pattern
    ]  # Only a turn knows them.
    names = [tool.name for tool in signatures]
    for pattern in rule.tools:
        if pattern not in plugin_tools and not _any_match(names, [pattern]):
            raise ValueError(f"names the tool {pattern!r}, and the tools are {', '.join(names)}")
    matched = [tool for tool in signatures if _any_match([tool.name], rule.tools)]
    named = {**rule.arguments, **rule.unless}
    if not plugin_tools and not any(named.keys() <= tool.parameters.keys() for tool in matched):
        takes = "; ".join(f"{tool.name} takes {', '.join(tool.parameters)}" for tool in matched)
        raise ValueError(f"names the arguments {', '.join(named)}, but {takes}")
    for name, patterns in rule.arguments.items():
        is_boolean = any(tool.parameters.get(name, {}).get("type") == "boolean" for tool in matched)
        if is_boolean and not all(_any_match(["true", "false"], [pattern]) for pattern in patterns):
            raise ValueError(f"needs true or false for {name}")
    return rule


def _any_match(texts: Iterable[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(text, pattern) for text in texts for pattern in patterns)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
