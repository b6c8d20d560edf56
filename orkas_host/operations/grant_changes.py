"""Granting rights ahead of any request, which only the user can, and revoking them, which anyone can."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.names import CUSTOM
from orkas_host.base.text import did_you_mean
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tool_list import cached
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
    connector_and_tool,
    connector_in,
    connector_subject,
)
from orkas_host.safety.permissions.runs import COMMANDER, EVERY_AGENT, USER, any_agent_name
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.skills.permissions import network_need
from orkas_skills.errors import SkillError

RECENT_CALLS = 10_000


def grant_folder(
    folders: Folders, environment: Mapping[str, str], folder: Path, agent: str | None, *, writable: bool
) -> Grant:
    require_user(folders, "grant a folder")
    real = os.path.realpath(as_typed := os.path.expanduser(folder))
    as_typed = os.path.abspath(as_typed)
    if reason := ProtectedPaths(folders, environment).why_closed(real):
        raise OrkasError("protected", f"{folder} can never be granted: {reason}.")
    if not os.path.isdir(real):
        advice = "Grant the folder that holds it." if os.path.exists(real) else "Create it first."
        raise OrkasError("no_such_folder", f"{folder} is not a folder. {advice}")
    return Grants(folders).add(
        Grant(FOLDER, real, _grantee(agent), "" if as_typed == real else as_typed, writable=writable)
    )


def grant_network(folders: Folders, name: str, agent: str) -> Grant:
    require_user(folders, "grant the network")
    need = network_need_of(folders, name)
    grant = Grants(folders).add(Grant(need.kind, need.subject, _grantee(agent), need.origin))
    Approvals(folders).release_granted()
    return grant


def grant_shell(folders: Folders, agent: str) -> Grant:
    require_user(folders, "grant a shell")
    grant = Grants(folders).add(Grant(SHELL, ANY_COMMAND, _grantee(agent)))
    Approvals(folders).release_granted()
    return grant


def grant_connector(folders: Folders, name: str, tool: str | None, agent: str) -> Grant:
    """It holds for the tools as they were last listed or, failing that, as they are at the first call."""
    require_user(folders, "grant a connector")
    connector = Connectors(folders, Vault(folders, {})).find(name)
    listing = cached(folders, connector.id, connector.revision)
    terms = listing.terms if listing else {}
    if tool and listing:
        if tool not in terms:
            message = (
                f"{connector.id} had no tool {tool!r} when it was last asked. See `orkas mcp tools {name}`."
            )
            raise OrkasError("unknown_tool", message)
        terms = {tool: terms[tool]}
    subject = connector_subject(connector.id, tool or "")
    grant = Grants(folders).add(Grant(CONNECTOR, subject, _grantee(agent), connector.revision, terms=terms))
    Approvals(folders).release_granted()
    return grant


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
    permission = network_need_of(folders, network) if network else None
    if unknown := ", ".join(sorted(set(ids) - {grant.id for grant in Grants(folders).all()})):
        message = f"No grant is called {unknown}, so none was revoked. See `orkas grants list`."
        raise OrkasError("unknown_grant", message)
    return Grants(folders).revoke(
        lambda grant: (
            (not ids or grant.id in ids)
            and (not agent or (grant.agent or "all").casefold() == agent.casefold())
            and (not paths or (grant.kind == FOLDER and grant.subject in paths))
            and (not connector or connector_in(grant) in (connector, CUSTOM + connector))
            and (not permission or grant.covers(permission))
        )
    )


def has_lapsed(folders: Folders, grant: Grant) -> bool:
    """Only a connector's can. This is as far as can be told without starting the server."""
    if grant.kind != CONNECTOR:
        return False
    id, tool = connector_and_tool(grant.subject)
    connector = Connectors(folders, Vault(folders, {})).summary(id)
    if connector is None or connector.revision != grant.origin:
        return True
    listing = cached(folders, id, connector.revision)
    return bool(listing and tool in grant.terms and listing.terms.get(tool) != grant.terms[tool])


def network_need_of(folders: Folders, name: str) -> Permission:
    """`name` is a package's, the end of its source, or a skill's."""
    skills = Library(folders, {}).for_agents()
    meant = [
        skill
        for skill in skills.everything
        if (source := skill.shelf.origin.removesuffix(".git"))
        and (name == skill.shelf.label or ("/" in name and f"/{source}".endswith(f"/{name}")))
    ]
    with suppress(SkillError):
        meant.append(skills.meant_by(name))
    needs = {network_need(skill.shelf, skill.place): skill.qualified_id for skill in meant}
    if len(needs) > 1:
        ids = " or ".join(needs.values())
        raise OrkasError("ambiguous", f"{name} names more than one package or skill. Give {ids}.")
    if not needs:
        raise OrkasError(
            "unknown_skill",
            f"No one package or skill is called {name!r}; see `orkas pkg list` and `orkas skill list`. "
            "The network is granted as a whole, and not by address.",
        )
    return next(iter(needs))


def doubt_about(folders: Folders, agent: str) -> str | None:
    """What to say of a name that no agent is known to have."""
    from orkas_host.external_agents.registry import AGENTS
    from orkas_host.groupchat.members import Members

    recent = islice(Audit(folders).entries(0, float("inf")), RECENT_CALLS)
    members = (member.name for member in Members(folders).all())
    known = {name.casefold() for name in (*AGENTS, COMMANDER, *members, *(each.agent for each in recent))}
    if agent.casefold() in known:
        return None
    hint = did_you_mean(agent, known, "It must be the bridge's --agent.")
    return f"No agent called {agent} has made a call so far. {hint}"


def _grantee(agent: str | None) -> str | None:
    if agent is None or agent.lower() in EVERY_AGENT:
        return None
    return agent if agent == USER else any_agent_name(agent)


def attachments(folders: Folders, environment: Mapping[str, str], paths: Iterable[Path]) -> tuple[str, ...]:
    """The absolute paths, which one run's scripts may read."""
    absolute = tuple(str(path.absolute()) for path in paths)
    if not absolute:
        return ()
    require_user(folders, "attach files")
    protected = ProtectedPaths(folders, environment)
    for real in map(os.path.realpath, absolute):
        if reason := protected.why_closed(real):
            raise OrkasError("protected", f"{real} can never be attached: {reason}.")
    return absolute
