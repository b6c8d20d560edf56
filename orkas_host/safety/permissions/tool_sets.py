"""Group a connector's tools by what they declare, so that the user can grant several at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.engine.tools import Permission
from orkas_host.safety.permissions.forms import Schema
from orkas_host.safety.permissions.grants import connector_subject, split_subject

READ_ONLY, DESTRUCTIVE, OTHER = "read-only", "destructive", "other"
ALL = "all"


def tool_set_form(permission: Permission, agent: str) -> Schema:
    """Return the form in which the user chooses tools, and who gets them."""
    sets = {READ_ONLY: "the read-only tools"} if READ_ONLY in permission.tool_groups.values() else {}
    sets[ALL] = "all tools, the destructive ones too"
    options = sets | {name: name for name in permission.tool_groups if name not in (ALL, READ_ONLY)}
    tools = {"type": "array", "items": {"anyOf": _titled(options)}, "minItems": 1}
    agents = {"oneOf": _titled({agent: agent, ALL: "every agent"}), "default": agent}
    return {
        "properties": {
            "tools": {"title": "Which tools", **tools},
            "agents": {"title": "For whom", **agents},
        }
    }


def chosen_tools(names: Sequence[str], *, read_only: bool, all_tools: bool) -> list[str]:
    """Return a command's options as one list, in which no tool's name can pass for a set's."""
    if {ALL, READ_ONLY} & {*names}:
        raise OrkasError("usage", "--tool takes a tool's name. For a set, give --read-only or --all-tools.")
    return [*([READ_ONLY] if read_only else ()), *([ALL] if all_tools else ()), *names]


def tools_in(groups: Mapping[str, str], chosen: Sequence[str]) -> list[str]:
    """Return the names of the tools that were chosen, alone or as a set."""
    return [
        name
        for name, group in groups.items()
        if ALL in chosen or (group == READ_ONLY and READ_ONLY in chosen) or name in set(chosen) - {READ_ONLY}
    ]


def chosen_permissions(asked: Permission, chosen: Sequence[str]) -> list[Permission]:
    """Return a permission for each chosen tool, as it was defined when the user was `asked` about one."""
    connector = split_subject(asked.subject)[0]
    return [
        replace(asked, subject=connector_subject(connector, name), terms={name: asked.tool_terms[name]})
        for name in tools_in(asked.tool_groups, chosen)
    ]


def describe_groups(groups: Mapping[str, str]) -> list[str]:
    labels = {READ_ONLY: "Declared read-only", OTHER: "Declared neither", DESTRUCTIVE: "Declared destructive"}
    members = {label: [name for name in groups if groups[name] == group] for group, label in labels.items()}
    return [f"  {label}: {', '.join(names)}" for label, names in members.items() if names]


def _titled(options: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"const": value, "title": title} for value, title in options.items()]
