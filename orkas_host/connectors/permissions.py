"""Says what a call of a connector's tool needs, and by which names rules match it."""

import re

from orkas_host.base.names import PROJECT_CONNECTOR_PREFIX, short_name, users_ids
from orkas_host.base.text import shorten
from orkas_host.connectors.store import names_for
from orkas_host.connectors.tool_list import ToolList, description_of
from orkas_host.engine.tools import Permission, ResolvedArgument
from orkas_host.safety.permissions.grants import CONNECTOR, connector_subject

MAX_DESCRIPTION = 400


def connector_argument(id: str) -> ResolvedArgument:
    """A rule that restricts the user's connector holds for a project's that takes its place."""
    short, is_projects = short_name(id), id.startswith(PROJECT_CONNECTOR_PREFIX)
    replaced = users_ids(short) if is_projects else ()
    return ResolvedArgument(names_for(id), (short, *replaced))


def tool_argument(tool: str) -> ResolvedArgument:
    """An imported rule names a tool as its agent does, which is with `_` for most punctuation."""
    return ResolvedArgument((tool,), (re.sub(r"[^\w-]", "_", tool),))


def tool_permission(id: str, revision: str, tool_list: ToolList, tool: str) -> Permission | None:
    """Return the permission to call the tool as `tool_list` defines it, or None if it has no such tool."""
    if tool not in tool_list.tools:
        return None
    is_destructive = tool_list.is_destructive(tool)
    risk = "declares itself destructive" if is_destructive else "runs with all of its server's access"
    description = shorten(description_of(tool_list.tools[tool]), MAX_DESCRIPTION)
    return Permission(
        CONNECTOR,
        f"{tool} {risk}.",
        connector_subject(id, tool),
        revision,
        details=[f"In its author's words: {description}"] if description else [],
        wider="" if is_destructive else connector_subject(id),
        terms={tool: tool_list.terms[tool]},
        tool_groups=tool_list.groups,
        tool_terms=tool_list.terms,
    )
