"""Granting rights ahead of any request, which only the user can, and revoking them, which anyone can."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.names import CUSTOM_CONNECTOR_PREFIX
from orkas_host.base.text import did_you_mean
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tool_list import stored_tool_list
from orkas_host.engine.tools import Permission
from orkas_host.packages.library import Library
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.grants import (
    ANY_COMMAND,
    CONNECTOR,
    FOLDER,
    SHELL,
    Grant,
    Grants,
    connector_subject,
    granted_connector,
    split_subject,
)
from orkas_host.safety.permissions.runs import COMMANDER, EVERY_AGENT, USER, parse_agent_or_commander
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.skills.permissions import network_permission_for
from orkas_skills.errors import SkillError

RECENT_CALLS = 10_000


def grant_folder(folders: Folders, folder: Path, agent: str | None, *, writable: bool) -> Grant:
    require_user(folders, "grant a folder")
    real = os.path.realpath(as_typed := os.path.expanduser(folder))
    as_typed = os.path.abspath(as_typed)
    if reason := ProtectedPaths(folders, os.environ).why_not_grantable(real):
        raise OrkasError("protected", f"{folder} can never be granted: {reason}.")
    if not os.path.isdir(real):
        advice = "Grant the folder that holds it." if os.path.exists(real) else "Create it first."
        raise OrkasError("no_such_folder", f"{folder} is not a folder. {advice}")
    origin = "" if as_typed == real else as_typed
    return Grants(folders).add(Grant(FOLDER, real, _grantee(agent), origin, writable=writable))


def grant_network(folders: Folders, name: str, agent: str) -> Grant:
    require_user(folders, "grant the network")
    permission = _network_permission(folders, name)
    return _add(folders, Grant(permission.kind, permission.subject, _grantee(agent), permission.origin))


def grant_shell(folders: Folders, agent: str) -> Grant:
    require_user(folders, "grant a shell")
    return _add(folders, Grant(SHELL, ANY_COMMAND, _grantee(agent)))


def grant_connector(folders: Folders, name: str, tool: str | None, agent: str) -> Grant:
    """Grant the tools as they were last listed or, if they never were, as they are at the first call."""
    require_user(folders, "grant a connector")
    connector = Connectors(folders, Vault(folders, {})).find(name)
    tool_list = stored_tool_list(folders, connector.id, connector.revision)
    terms = tool_list.terms if tool_list else {}
    if tool and tool_list:
        if tool not in terms:
            advice = f"See `orkas mcp tools {name}`."
            message = f"{connector.id} had no tool {tool!r} when it was last asked. {advice}"
            raise OrkasError("unknown_tool", message)
        terms = {tool: terms[tool]}
    subject = connector_subject(connector.id, tool or "")
    return _add(folders, Grant(CONNECTOR, subject, _grantee(agent), connector.revision, terms=terms))


def revoke(
    folders: Folders,
    ids: Collection[str],
    agent: str | None = None,
    folder: Path | None = None,
    network: str | None = None,
    connector: str | None = None,
) -> list[Grant]:
    """Revoke and return the grants that match every filter that is given."""
    paths = folder and {spell(folder.expanduser()) for spell in (os.path.abspath, os.path.realpath)}
    permission = _network_permission(folders, network) if network else None
    if unknown := ", ".join(sorted(set(ids) - {grant.id for grant in Grants(folders).all()})):
        message = f"No grant is called {unknown}, so none was revoked. See `orkas grants list`."
        raise OrkasError("unknown_grant", message)
    return Grants(folders).revoke(
        lambda grant: (
            (not ids or grant.id in ids)
            and (not agent or (grant.agent or "all").casefold() == agent.casefold())
            and (not paths or (grant.kind == FOLDER and grant.subject in paths))
            and (
                not connector or granted_connector(grant) in (connector, CUSTOM_CONNECTOR_PREFIX + connector)
            )
            and (not permission or grant.covers(permission))
        )
    )


def has_lapsed(folders: Folders, grant: Grant) -> bool:
    """Return whether a connector has changed since its grant, as far as shows without starting it."""
    if grant.kind != CONNECTOR:
        return False
    id, tool = split_subject(grant.subject)
    connector = Connectors(folders, Vault(folders, {})).summary(id)
    if connector is None or connector.revision != grant.origin:
        return True
    tool_list = stored_tool_list(folders, id, connector.revision)
    return bool(tool_list and tool in grant.terms and tool_list.terms.get(tool) != grant.terms[tool])


def _network_permission(folders: Folders, name: str) -> Permission:
    """Return the network permission for a package's name, the end of its source, or a skill's name."""
    skills = Library(folders, {}).for_agents()
    matches = [
        skill
        for skill in skills.everything
        if (source := skill.source.origin.removesuffix(".git"))
        and (name == skill.source.label or ("/" in name and f"/{source}".endswith(f"/{name}")))
    ]
    with suppress(SkillError):
        matches.append(skills.find(name))
    permissions = {network_permission_for(skill.source, skill.place): skill.qualified_id for skill in matches}
    if len(permissions) > 1:
        ids = " or ".join(permissions.values())
        raise OrkasError("ambiguous", f"{name} names more than one package or skill. Give {ids}.")
    if not permissions:
        raise OrkasError(
            "unknown_skill",
            f"No one package or skill is called {name!r}; see `orkas pkg list` and `orkas skill list`. "
            "The network is granted as a whole, and not by address.",
        )
    return next(iter(permissions))


def unknown_agent_warning(folders: Folders, agent: str) -> str | None:
    """Return a warning if no agent is known to have this name."""
    from orkas_host.external_agents.registry import AGENTS
    from orkas_host.groupchat.members import Members

    recent = islice(Audit(folders).entries(0, float("inf")), RECENT_CALLS)
    members = (member.name for member in Members(folders).all())
    known = {name.casefold() for name in (*AGENTS, COMMANDER, *members, *(entry.agent for entry in recent))}
    if agent.casefold() in known:
        return None
    hint = did_you_mean(agent, known, "It must be the bridge's --agent.")
    return f"No agent called {agent} has made a call so far. {hint}"


def _add(folders: Folders, grant: Grant) -> Grant:
    """Store a grant, and let the waiting calls that it covers go ahead."""
    grant = Grants(folders).add(grant)
    Approvals(folders).release_granted()
    return grant


def _grantee(agent: str | None) -> str | None:
    if agent is None or agent.lower() in EVERY_AGENT:
        return None
    return agent if agent == USER else parse_agent_or_commander(agent)


def checked_attachments(
    folders: Folders, environment: Mapping[str, str], paths: Iterable[Path]
) -> tuple[str, ...]:
    """Return the absolute paths, for one run's scripts to read. Only the user can attach files."""
    absolute = tuple(str(path.absolute()) for path in paths)
    if not absolute:
        return ()
    require_user(folders, "attach files")
    protected = ProtectedPaths(folders, environment)
    for real in map(os.path.realpath, absolute):
        if reason := protected.why_not_grantable(real):
            raise OrkasError("protected", f"{real} can never be attached: {reason}.")
    return absolute
