"""Who may use what, and who has called what."""

from dataclasses import asdict
from itertools import islice

from orkas_host.console.routing import Fields, RequestContext, Routes
from orkas_host.groupchat.members import Members
from orkas_host.operations import agent_connections, grant_changes
from orkas_host.safety.network.hosts import describe_pattern
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.grants import (
    CONNECTOR,
    FOLDER,
    NETWORK,
    SECRET,
    Grant,
    Grants,
    split_subject,
)
from orkas_host.safety.permissions.rules import read_rules
from orkas_host.safety.permissions.runs import COMMANDER
from orkas_host.tools.signatures import ALL_SIGNATURES

MAX_CALLS = 200


def grants(context: RequestContext) -> Fields:
    found = [_grant_fields(context, grant) for grant in Grants(context.folders).all()]
    known = [COMMANDER, *(member.name for member in Members(context.folders).all())]
    known += [each.runs_as for each in agent_connections.connections(context.folders) if not each.fault]
    agents = {name.casefold() for name in known} | {str(each["agent"]) for each in found}
    columns = [(CONNECTOR, summary.id) for summary in context.connectors.all()]
    columns += sorted({(str(each["kind"]), str(each["column"])) for each in found} - set(columns))
    rules = [str(rule) for rule in read_rules(context.folders, ALL_SIGNATURES)]
    return {"agents": sorted(agents), "columns": columns, "grants": found, "rules": rules}


def revoke(context: RequestContext, id: str) -> Fields:
    revoked = grant_changes.revoke(context.folders, [id])
    return {"said": " ".join(f"Revoked from {grant.agent or 'every agent'}: {grant}." for grant in revoked)}


def audit(context: RequestContext, query: str = "") -> Fields:
    words = query.casefold().split()
    entries = Audit(context.folders).entries(0, float("inf"))
    described = ((entry, f"{entry.agent} {entry.call} {entry.outcome}".casefold()) for entry in entries)
    matches = (entry for entry, text in described if all(word in text for word in words))
    newest = [{**asdict(each), "call": each.call} for each in islice(matches, MAX_CALLS + 1)]
    return {"entries": newest[:MAX_CALLS], "more": len(newest) > MAX_CALLS}


def _grant_fields(context: RequestContext, grant: Grant) -> Fields:
    kind, column, label = grant.kind, grant.subject, "allowed"
    if grant.kind == CONNECTOR:
        column, tool = split_subject(grant.subject)
        label = tool or "all but destructive tools"
    elif grant.kind == FOLDER:
        label = "read and write" if grant.writable else "read"
    elif grant.owner:
        secret = f"{grant.subject.rsplit(' ', 2)[1]} to " if grant.kind == SECRET else ""
        kind, column, label = NETWORK, grant.owner, secret + describe_pattern(grant.host)
    elif grant.kind == "shell":
        column, label = "commands", "one command"
    return {
        "id": grant.id,
        "agent": (grant.agent or "all").casefold(),
        "kind": kind,
        "column": column,
        "label": label,
        "for_a_run": bool(grant.run),
        "lapsed": grant_changes.has_lapsed(context.folders, grant),
    }


ROUTES: Routes = {"GET /grants": grants, "POST /grants/revoke": revoke, "GET /audit": audit}
