"""Read the rules by which an agent denies a server's tools or always asks about them."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from orkas_host.base.agent_paths import AGENT_PATHS
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.untyped_json import as_strings, dict_at
from orkas_host.connectors.importing.config_files import ServerEntry, parse_config
from orkas_host.connectors.importing.discovery import existing_files
from orkas_host.safety.permissions.rules import ALLOW, ASK, DENY
from orkas_host.safety.permissions.runs import THAT_FOLDER_ALONE

_Rules = Iterator[tuple[str, str]]
"""Each rule is an action and a pattern for tools' names. A later rule beats an earlier one."""


@dataclass(frozen=True)
class Restriction:
    action: str
    tool: str
    unless: tuple[str, ...] = ()
    workspace: str = ""


class AgentRestrictions:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._read = cache(_read)
        self._scope = cache(self._scope_of)

    def of(self, entry: ServerEntry, agent: str) -> list[Restriction]:
        if agent not in _READERS:
            return []
        paths, reader = AGENT_PATHS[agent], _READERS[agent]
        users = [self._read(file) for file in existing_files(paths.rule_files, self._environment)]
        found = _restrictions([rule for document in users for rule in reader(document, entry.name)], "")
        for project, settings in self._projects(entry, agent).items():
            files = (file for name in paths.project_rule_files for file in sorted(Path(project).glob(name)))
            rules = [
                rule for each in (*map(self._read, files), settings) for rule in reader(each, entry.name)
            ]
            found += _restrictions(rules, self._scope(project))
        return [*dict.fromkeys(found)]

    def projects_of(self, entry: ServerEntry) -> tuple[str, ...]:
        return (self._scope(str(entry.project)),) if entry.is_for_project else ()

    def _projects(self, entry: ServerEntry, agent: str) -> dict[str, Any]:
        """Return the projects whose settings may restrict the server, with Claude Code's record of each."""
        listed = self._claude_projects if agent == "claude" else {}
        return {str(entry.project): listed.get(str(entry.project), {})} if entry.is_for_project else listed

    def _scope_of(self, project: str) -> str:
        """A folder that merely holds other projects, such as the home folder, does not stand for those."""
        inner = (*self._claude_projects, f"{self._environment.get('HOME')}/")
        holds_others = any(path.startswith(f"{project.rstrip('/')}/") for path in inner)
        is_exact = holds_others and (
            project == self._environment.get("HOME") or not os.path.exists(f"{project}/.git")
        )
        return os.path.realpath(project) + (THAT_FOLDER_ALONE if is_exact else "")

    @cached_property
    def _claude_projects(self) -> dict[str, Any]:
        for file in existing_files(AGENT_PATHS["claude"].mcp_configs, self._environment):
            with suppress(OrkasError):  # Importing that file says what is wrong with it.
                projects = dict_at(self._read(file), "projects")
                return {path: settings for path, settings in projects.items() if path.startswith("/")}
        return {}


def _read(file: Path) -> object:
    try:
        return parse_config(file)[0]
    except (OrkasError, OSError) as error:
        raise OrkasError(
            "bad_config", f"Its rules in {file} cannot be read. {describe_error(error)}"
        ) from error


def _restrictions(rules: Sequence[tuple[str, str]], workspace: str) -> list[Restriction]:
    found = []
    for at, (action, tool) in enumerate(rules):
        looser = (ALLOW, ASK) if action == DENY else (ALLOW,)
        unless = tuple(other for later, other in rules[at + 1 :] if later in looser)
        if action != ALLOW and not {"*", tool} & {*unless}:
            found.append(Restriction(action, tool, unless, workspace))
    return found


def _for_tools(action: str, pattern: str, prefix: str) -> _Rules:
    """Turn a pattern for names that start with a server's `prefix` into patterns for the rest.

    A rule that asks about everything is left out, since every call asks until it has a grant.
    """
    if action == ASK and not pattern.startswith(prefix):
        return
    pattern = pattern.replace("[", "[[]")
    for at in range(1, len(pattern) + 1):
        rest = f"*{pattern[at:]}" if pattern[at - 1] == "*" else pattern[at:]
        if rest and fnmatchcase(prefix, pattern[:at]):
            yield action, rest


def _normalized(server: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


def _claude(document: Any, server: str) -> _Rules:
    name = f"mcp__{_normalized(server)}"
    for action in (ASK, DENY):
        for pattern in as_strings(dict_at(document, "permissions").get(action)):
            pattern = pattern.strip().partition("(")[0]
            yield from _for_tools(action, f"{name}__*" if pattern == name else pattern, f"{name}__")
    if any(server in as_strings(dict_at(document).get(f"disabledMcp{each}Servers")) for each in ("", "json")):
        yield DENY, "*"


def _cursor(document: Any, server: str) -> _Rules:
    for pattern in as_strings(dict_at(document, "permissions").get(DENY)):
        yield from _for_tools(DENY, pattern.removesuffix(")"), f"Mcp({server}:")


def _gemini(document: Any, server: str) -> _Rules:
    prefix, policies = f"mcp_{server}_", dict_at(document).get("rule")
    rules = [dict_at(each) for each in policies] if isinstance(policies, list) else []
    for rule in sorted(rules, key=lambda each: each["priority"] if type(each.get("priority")) is int else 0):
        action = {"allow": ALLOW, "ask_user": ASK}.get(str(rule.get("decision")), DENY)
        if rule.keys() & {"argsPattern", "commandPrefix", "commandRegex", "modes", "toolAnnotations"}:
            if action == ALLOW:
                continue
            action = ASK  # The user judges a condition that no rule here can state.
        for tool in as_strings(rule.get("toolName")) or ("*",):
            if "mcpName" not in rule:
                yield from _for_tools(action, tool, prefix)
            elif fnmatchcase(server, str(rule["mcpName"])):
                yield action, tool.removeprefix(prefix)
    for name in as_strings(dict_at(document, "tools").get("exclude")):
        yield from _for_tools(DENY, name, prefix)
        yield from _for_tools(DENY, name, f"{server}__")


def _opencode(document: Any, server: str) -> _Rules:
    switches = {name: ALLOW if is_on else DENY for name, is_on in dict_at(document, "tools").items()}
    permission = dict_at(document).get("permission")
    actions = {"*": permission} if isinstance(permission, str) else dict_at(permission)
    for pattern, action in (*switches.items(), *actions.items()):
        if (action := action.get("*") if isinstance(action, dict) else action) in (ALLOW, ASK, DENY):
            yield from _for_tools(action, pattern, f"{_normalized(server)}_")


def _zed(document: Any, server: str) -> _Rules:
    for name, rule in dict_at(document, "agent", "tool_permissions", "tools").items():
        if dict_at(rule).get("default") == DENY and name.startswith(prefix := f"mcp:{server}:"):
            yield DENY, glob.escape(name.removeprefix(prefix))


_READERS: dict[str, Callable[[Any, str], _Rules]] = {
    "claude": _claude,
    "cursor": _cursor,
    "gemini": _gemini,
    "opencode": _opencode,
    "zed": _zed,
}
