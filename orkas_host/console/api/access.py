"""Who may use what, and who has called what."""

from dataclasses import asdict
from itertools import islice

from orkas_host.console.routing import Fields, RequestContext, Routes
from orkas_host.groupchat.members import Members
from orkas_host.operations import agent_connections, grant_changes
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.grants import CONNECTOR, FOLDER, Grant, Grants, connector_and_tool
from orkas_host.safety.permissions.rules import read_rules
from orkas_host.safety.permissions.runs import COMMANDER
from orkas_host.tools.signatures import ALL_SIGNATURES

CALLS = 200


def grants(desk: RequestContext) -> Fields:
    found = [_cell(desk, each) for each in Grants(desk.folders).all()]
    known = [COMMANDER, *(each.name for each in Members(desk.folders).all())]
    known += [each.runs_as for each in agent_connections.connections(desk.folders) if not each.fault]
    agents = {name.casefold() for name in known} | {str(each["agent"]) for each in found}
    columns = [(CONNECTOR, each.id) for each in desk.connectors.all()]
    columns += sorted({(str(each["kind"]), str(each["column"])) for each in found} - set(columns))
    rules = [str(rule) for rule in read_rules(desk.folders, ALL_SIGNATURES)]
    return {"agents": sorted(agents), "columns": columns, "grants": found, "rules": rules}


def revoke(desk: RequestContext, id: str) -> Fields:
    revoked = grant_changes.revoke(desk.folders, [id])
    return {"said": " ".join(f"Revoked from {grant.agent or 'every agent'}: {grant}." for grant in revoked)}


def audit(desk: RequestContext, query: str = "") -> Fields:
    words = query.casefold().split()
    entries = Audit(desk.folders).entries(0, float("inf"))
    meant = (
        each
        for each in entries
        if all(word in f"{each.agent} {each.call} {each.outcome}".casefold() for word in words)
    )
    newest = [{**asdict(each), "call": each.call} for each in islice(meant, CALLS + 1)]
    return {"entries": newest[:CALLS], "more": len(newest) > CALLS}


def _cell(desk: RequestContext, grant: Grant) -> Fields:
    column, label = grant.subject, "allowed"
    if grant.kind == CONNECTOR:
        column, tool = connector_and_tool(grant.subject)
        label = tool or "all but destructive tools"
    elif grant.kind == FOLDER:
        label = "read and write" if grant.writable else "read"
    elif grant.kind == "shell":
        column, label = "commands", "one command"
    return {
        "id": grant.id,
        "agent": (grant.agent or "all").casefold(),
        "kind": grant.kind,
        "column": column,
        "label": label,
        "for_a_run": bool(grant.run),
        "lapsed": grant_changes.has_lapsed(desk.folders, grant),
    }


ROUTES: Routes = {"GET /grants": grants, "POST /grants/revoke": revoke, "GET /audit": audit}
