"""Granting rights ahead of any request, which only the user can, and revoking them, which anyone can."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.names import is_called
from orkas_host.base.paths import real_path
from orkas_host.base.text import did_you_mean
from orkas_host.connectors.tool_list import ToolList, stored_tool_list
from orkas_host.operations.connector_requests import list_tools
from orkas_host.packages.library import NO_PROJECT, Library
from orkas_host.projects.current import current_folder, project_of
from orkas_host.safety.network.hosts import EVERY_PUBLIC_HOST, parse_host_pattern
from orkas_host.safety.network.owner import (
    BUILD_PREFIX,
    CONNECTOR_PREFIX,
    REMOTE_SHELL_PREFIX,
    SHELL_OWNER,
    NetworkOwner,
    build_owner,
    remote_shell_owner,
    server_owner,
)
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.grants import (
    ANY_COMMAND,
    CONNECTOR,
    FOLDER,
    HOST,
    NETWORK,
    SHELL,
    Grant,
    Grants,
    connector_subject,
    granted_connector,
    split_subject,
)
from orkas_host.safety.permissions.runs import COMMANDER, EVERY_AGENT, USER, parse_agent_or_commander
from orkas_host.safety.permissions.tool_sets import ALL, READ_ONLY, tools_in
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.skills.permissions import network_owner
from orkas_skills.errors import SkillError

RECENT_CALLS = 10_000


def grant_folder(folders: Folders, folder: Path, agent: str | None, *, writable: bool) -> Grant:
    require_user(folders, "grant a folder")
    real = real_path(as_typed := os.path.expanduser(folder))
    as_typed = os.path.abspath(as_typed)
    if reason := ProtectedPaths(folders, os.environ).why_not_grantable(real):
        raise OrkasError("protected", f"{folder} can never be granted: {reason}.")
    if not os.path.isdir(real):
        advice = "Grant the folder that holds it." if os.path.exists(real) else "Create it first."
        raise OrkasError("no_such_folder", f"{folder} is not a folder. {advice}")
    origin = "" if as_typed == real else as_typed
    return Grants(folders).add(Grant(FOLDER, real, _grantee(agent), origin, writable=writable))


def grant_network(folders: Folders, name: str, agent: str, hosts: Sequence[str]) -> list[Grant]:
    """Grant each of the hosts or, if none is given, every public host."""
    require_user(folders, "grant the network")
    owner, grantee = _network_owner(folders, name), _grantee(agent)
    grants = [
        Grant(NETWORK, owner.subject, grantee, owner.origin)
        if host == EVERY_PUBLIC_HOST
        else Grant(HOST, owner.permission(HOST, host).subject, grantee, owner.origin)
        for host in [*map(parse_host_pattern, hosts)] or [EVERY_PUBLIC_HOST]
    ]
    return _add(folders, grants)


def grant_shell(folders: Folders, agent: str) -> Grant:
    require_user(folders, "grant a shell")
    return _add(folders, [Grant(SHELL, ANY_COMMAND, _grantee(agent))])[0]


def grant_connector(folders: Folders, name: str, tools: Sequence[str], agent: str) -> list[Grant]:
    """Grant the tools as they were last listed or, if they never were, as they are at the first call.

    `tools` may name sets of tools too. If it is empty, the grant is for the whole connector.
    """
    from orkas_host.connectors.store import Connectors  # Slow to import.

    require_user(folders, "grant a connector")
    connector = (connectors := Connectors(folders, Vault(folders, {}), workspace=current_folder())).find(name)
    if {ALL, READ_ONLY} & {*tools} and not stored_tool_list(folders, connector.id, connector.revision):
        list_tools(connectors, connector.id, Path.cwd(), lambda _event: None, can_ask=False)
    tool_list = stored_tool_list(folders, connector.id, connector.revision)
    terms = tool_list.terms if tool_list else {}
    grants = [
        Grant(
            CONNECTOR,
            connector_subject(connector.id, tool),
            _grantee(agent),
            connector.revision,
            terms={tool: terms[tool]} if tool in terms else terms,
        )
        for tool in (_listed_tools(connector.id, tool_list, tools) if tool_list and tools else tools or [""])
    ]
    return _add(folders, grants)


def _listed_tools(id: str, tool_list: ToolList, wanted: Sequence[str]) -> list[str]:
    for tool in set(wanted) - {ALL, READ_ONLY, *tool_list.tools}:
        message = f"{id} had no tool {tool!r} when it was last asked. See `orkas mcp tools {id}`."
        raise OrkasError("unknown_tool", message)
    if not (tools := tools_in(tool_list.groups, wanted)):
        raise OrkasError("unknown_tool", f"{id} has no such tools. See `orkas mcp tools {id}`.")
    return tools


def revoke(
    folders: Folders,
    ids: Collection[str],
    agent: str | None = None,
    folder: Path | None = None,
    network: str | None = None,
    connector: str | None = None,
) -> list[Grant]:
    """Revoke and return the grants that match every filter that is given."""
    paths = folder and {
        spell(folder.expanduser()) for spell in (os.path.abspath, os.path.realpath, real_path)
    }
    owner = _network_owner(folders, network) if network else None
    if unknown := ", ".join(sorted(set(ids) - {grant.id for grant in Grants(folders).all()})):
        message = f"No grant is called {unknown}, so none was revoked. See `orkas grants list`."
        raise OrkasError("unknown_grant", message)
    return Grants(folders).revoke(
        lambda grant: (
            (not ids or grant.id in ids)
            and (not agent or (grant.agent or "all").casefold() == agent.casefold())
            and (not paths or (grant.kind == FOLDER and grant.subject in paths))
            and (not connector or is_called(granted_connector(grant), connector))
            and (not owner or grant.owner == owner.subject)
        )
    )


def has_lapsed(folders: Folders, grant: Grant) -> bool:
    """Return whether a connector has changed since its grant, as far as shows without starting it."""
    from orkas_host.connectors.store import Connectors  # Slow to import.

    if (id := granted_connector(grant)) is None:
        return False
    tool = split_subject(grant.subject)[1] if grant.kind == CONNECTOR else ""
    connector = Connectors(folders, Vault(folders, {}), workspace=current_folder()).summary(id)
    if connector is None or connector.revision != grant.origin:
        return True
    tool_list = stored_tool_list(folders, id, connector.revision)
    return bool(tool_list and tool in grant.terms and tool_list.terms.get(tool) != grant.terms[tool])


def _network_owner(folders: Folders, name: str) -> NetworkOwner:
    """Return what a name means: a package, a skill, a connector, a package's build, or the shell."""
    from orkas_host.connectors.store import Connectors  # Slow to import.

    if name.startswith(BUILD_PREFIX) and name != BUILD_PREFIX:
        return build_owner(name.removeprefix(BUILD_PREFIX))
    if name.startswith(REMOTE_SHELL_PREFIX) and name != REMOTE_SHELL_PREFIX:
        return remote_shell_owner(name.removeprefix(REMOTE_SHELL_PREFIX))
    owners = {*_skill_owners(folders, name), *([SHELL_OWNER] if name == SHELL_OWNER.name else [])}
    with suppress(OrkasError):
        connector = Connectors(folders, Vault(folders, {}), workspace=current_folder()).find(
            name.removeprefix(CONNECTOR_PREFIX)
        )
        owners.add(server_owner(connector.id, connector.revision))
    if len(owners := {each for each in owners if each.name == name} or owners) > 1:
        names = " or ".join(sorted(each.name for each in owners))
        raise OrkasError(
            "ambiguous", f"{name} names more than one package, skill or connector. Give {names}."
        )
    if not owners:
        raise OrkasError(
            "unknown_skill",
            f"No package, skill or connector is called {name!r}; see `orkas pkg list`, `orkas skill list` "
            "and `orkas mcp list`. An address goes after --host.",
        )
    return owners.pop()


def _skill_owners(folders: Folders, name: str) -> list[NetworkOwner]:
    """Match a package's name, the end of its source, or a skill's name."""
    project = project_of(folders, name, current_folder())
    skills = Library(folders, {}, project.skills if project else NO_PROJECT).for_agents()
    matches = [
        skill
        for skill in skills.everything
        if (source := skill.source.origin.removesuffix(".git")) or skill.source.project
        if name in (skill.source.label, skill.source.name, skill.source.owner)
        or ("/" in name and f"/{source}".endswith(f"/{name}"))
    ]
    with suppress(SkillError):
        matches.append(skills.find(name))
    return [network_owner(skill.source, skill) for skill in matches]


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


def _add(folders: Folders, grants: Sequence[Grant]) -> list[Grant]:
    """Store grants, and let the waiting calls that they cover go ahead."""
    added = Grants(folders).add_all(grants)
    Approvals(folders).release_granted()
    return added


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
