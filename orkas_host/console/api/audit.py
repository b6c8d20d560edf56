"""Who has called what, and who has decided."""

from dataclasses import asdict
from itertools import islice

from orkas_host.console.routing import Fields, RequestContext, Routes, file_versions
from orkas_host.safety.permissions.audit import Audit, AuditEntry

MAX_CALLS = 200


def audit(context: RequestContext, query: str = "") -> Fields:
    words = query.casefold().split()

    def matches(entry: AuditEntry) -> bool:
        text = f"{entry.agent} {entry.call} {entry.outcome} {entry.decided_by or ''}".casefold()
        return all(word in text for word in words)

    def read() -> Fields:
        found = filter(matches, Audit(context.folders).entries(0, float("inf")))
        newest = [{**asdict(each), "call": each.call} for each in islice(found, MAX_CALLS + 1)]
        return {"entries": newest[:MAX_CALLS], "more": len(newest) > MAX_CALLS}

    return context.cached("audit", (words, file_versions(context.folders.audit.glob("*.jsonl"))), read)


ROUTES: Routes = {"GET /audit": audit}
