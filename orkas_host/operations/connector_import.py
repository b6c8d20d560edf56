"""Importing connectors from other agents' configs. Only the user can."""

from collections.abc import Sequence
from pathlib import Path

from orkas_host.base.settings import add_rule_entries
from orkas_host.connectors.importing.plan import ImportPlan, plan_import
from orkas_host.connectors.store import Connectors
from orkas_host.operations.agent_connections import connections
from orkas_host.safety.permissions.callers import require_user


def plan(
    connectors: Connectors, files: Sequence[Path], only: Sequence[str], *, allow_http: bool
) -> ImportPlan:
    require_user(connectors.folders, "import connectors")
    renamed = (each for each in connections(connectors.folders) if each.runs_as != each.agent)
    agent_names = {each.agent: [each.agent, each.runs_as] for each in renamed}
    return plan_import(connectors, files, only, agent_names, allow_http=allow_http)


def apply(connectors: Connectors, plan: ImportPlan) -> None:
    require_user(connectors.folders, "import connectors")
    if plan.rules:  # They come first, so that no connector is ever there without them.
        add_rule_entries(connectors.folders, plan.rules)
    if plan.candidates:
        with connectors.vault.transaction() as transaction:
            for new in plan.candidates:
                connectors.put(transaction, new.id, new.saved, enabled=None if new.enabled else False)
