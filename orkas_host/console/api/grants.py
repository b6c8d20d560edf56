"""What each agent may use, and by which grant or rule."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import is_name
from orkas_host.connectors.tool_list import stored_tool_list
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.groupchat.members import Members
from orkas_host.operations import agent_connections, grant_changes
from orkas_host.operations.connector_rights import ToolRights, rights_of
from orkas_host.safety.network.hosts import describe_pattern
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.grants import (
    ANY_COMMAND,
    CONNECTOR,
    FOLDER,
    NETWORK,
    SECRET,
    SHELL,
    Grant,
    Grants,
    split_subject,
)
from orkas_host.safety.permissions.rules import project_rules, read_rules
from orkas_host.safety.permissions.runs import COMMANDER, USER, Run, open_runs
from orkas_host.tools.signatures import ALL_SIGNATURES

EVERY_AGENT = "all"


def grants(context: RequestContext) -> Fields:
    folders, summaries = context.folders, context.connectors.all()
    found, lists = Grants(folders).all(), AllowLists(folders).all()
    try:
        rules = [*read_rules(folders, ALL_SIGNATURES), *project_rules(folders, context.workspace)]
        problem = None
    except OrkasError as error:
        rules, problem = [], f"{error} Until that is mended, agents' calls are refused."
    named = (pattern for rule in rules for pattern in rule.agents if is_name(pattern))
    agents = _agents(context, [*lists, *named, *(each.agent or EVERY_AGENT for each in found)])
    tools = [(each, stored_tool_list(folders, each.id, each.revision)) for each in summaries]

    def describe() -> list[Fields]:
        return [_agent_fields(context, agent, found, has_rules=not problem) for agent in agents]

    ids = [each.id for each in found]
    return {
        "agents": context.cached("grants", (agents, found, ids, lists, rules, problem, tools), describe),
        "rules": [f"{rule.name}: {rule}" for rule in rules],
        "problem": problem,
        "workspace": context.workspace,
    }


def revoke(context: RequestContext, ids: tuple[str, ...]) -> Fields:
    revoked = grant_changes.revoke(context.folders, ids) if ids else []
    if len(revoked) != 1:
        return {"said": f"Revoked {len(revoked)} grants."}
    return {"said": f"Revoked from {revoked[0].agent or 'every agent'}: {revoked[0]}."}


def _agents(context: RequestContext, named: Sequence[str]) -> list[str]:
    known = [COMMANDER, *named, *(member.name for member in Members(context.folders).all())]
    known += [each.runs_as for each in agent_connections.connections(context.folders) if not each.fault]
    known += [run.agent for run in open_runs(context.folders) if run.agent != USER]
    return sorted({name.casefold() for name in known}, key=lambda name: (name != EVERY_AGENT, name))


def _agent_fields(context: RequestContext, agent: str, found: Sequence[Grant], *, has_rules: bool) -> Fields:
    is_decided = has_rules and agent not in (EVERY_AGENT, USER)
    rights = rights_of(context.connectors, Run(agent, context.workspace, {})) if is_decided else {}
    names = {f"grant {each.id}": "its grant" if each.agent else "a grant for every agent" for each in found}
    own = (each for each in found if (each.agent or EVERY_AGENT).casefold() == agent)
    return {
        "name": Name(agent),
        "grants": [_grant_fields(context, grant) for grant in own],
        "connectors": {Name(id): _verdicts(each, names) for id, each in rights.items()},
    }


def _verdicts(rights: Sequence[ToolRights], names: Mapping[str, str]) -> list[Fields]:
    """Join the tools that are decided alike, as by a grant for each. If that is all of several, name none."""
    joined: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in rights:
        joined[each.verdict, names.get(each.by, each.by)] += each.tools
    return [
        {"verdict": verdict, "by": by, "tools": sorted(tools) if len(joined) > 1 or len(tools) == 1 else []}
        for (verdict, by), tools in joined.items()
    ]


def _grant_fields(context: RequestContext, grant: Grant) -> Fields:
    kind, subject, label = grant.kind, grant.subject, "allowed"
    if grant.kind == CONNECTOR:
        subject, tool = split_subject(grant.subject)
        label = tool or "all but destructive tools"
    elif grant.kind == FOLDER:
        label = "read and write" if grant.writable else "read"
    elif grant.owner:
        secret = f"{grant.subject.rsplit(' ', 2)[1]} to " if grant.kind == SECRET else ""
        kind, subject, label = NETWORK, grant.owner, secret + describe_pattern(grant.host)
    elif grant.kind == SHELL:
        subject, label = "commands", "any confined command" if grant.subject == ANY_COMMAND else "one command"
    return {
        "id": grant.id,
        "kind": kind,
        "subject": Name(subject) if kind == CONNECTOR else subject,
        "label": label,
        "for_a_run": bool(grant.run),
        "lapsed": grant_changes.has_lapsed(context.folders, grant),
    }


ROUTES: Routes = {"GET /grants": grants, "POST /grants/revoke": revoke}
