"""Importing connectors from other agents' configs. Only the user can."""

from collections.abc import Sequence
from pathlib import Path

from orkas_host.connectors.importing.plan import ImportCandidate, ImportPlan, plan_import
from orkas_host.connectors.store import Connectors
from orkas_host.safety.permissions.callers import require_user


def plan(connectors: Connectors, files: Sequence[Path], only: Sequence[str]) -> ImportPlan:
    require_user(connectors.folders, "import connectors")
    return plan_import(connectors, files, only)


def apply(connectors: Connectors, candidates: Sequence[ImportCandidate]) -> None:
    require_user(connectors.folders, "import connectors")
    with connectors.vault.transaction() as transaction:
        for new in candidates:
            connectors.put(transaction, new.id, new.saved, enabled=None if new.enabled else False)
