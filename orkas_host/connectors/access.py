"""Gives one run its view of the connectors: those that it may use, resolved for its workspace."""

import shlex
from collections.abc import Mapping

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import (
    PROJECT_CONNECTOR_PREFIX,
    short_name,
)
from orkas_host.connectors.connection import ServerConnection
from orkas_host.connectors.health import ServerHealth
from orkas_host.connectors.permissions import connector_argument
from orkas_host.connectors.pool import Pool
from orkas_host.connectors.resolved import ResolvedConnector, resolve_connector
from orkas_host.connectors.store import Connectors, ConnectorSummary
from orkas_host.engine.tools import Call
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import USER, Run

_SEARCH_TOOL = "search_connector_tools"


class ConnectorAccess:
    def __init__(
        self, connectors: Connectors, pool: Pool, run: Run, environment: Mapping[str, str], policy: Policy
    ) -> None:
        self.connectors = connectors
        self.pool = pool
        self.run = run
        self._environment = environment
        self._policy = policy
        self._resolved: dict[str, ResolvedConnector] = {}

    def searchable(self) -> list[ConnectorSummary]:
        offered = (each for each in self.connectors.all() if each.enabled and self._is_in_scope(each))
        by_id = {each.id: each for each in offered}
        taken = {short_name(id) for id in by_id if id.startswith(PROJECT_CONNECTOR_PREFIX)}
        ids = (id for id in by_id if id.startswith(PROJECT_CONNECTOR_PREFIX) or short_name(id) not in taken)
        return [by_id[id] for id in ids if not self.search_denial(id)]

    def search_denial(self, id: str) -> str | None:
        """Return why the rules deny searching this connector, which is then not started or listed."""
        arguments = {"connector": id}
        return self._policy.denial_reason(
            Call("", _SEARCH_TOOL, arguments, {"connector": connector_argument(id)})
        )

    def find(self, name: str) -> ConnectorSummary:
        if not (found := self.connectors.find(name)).enabled:
            raise OrkasError("disabled", f"{found.id} is disabled. To enable it: orkas mcp enable {found.id}")
        if not self._is_in_scope(found):
            if found.id.startswith(PROJECT_CONNECTOR_PREFIX):
                raise OrkasError("not_allowed", f"{found.id} belongs to another project.")
            command = shlex.join(["orkas", "mcp", "edit", found.id, "--project", str(self.run.workspace)])
            raise OrkasError(
                "not_allowed", f"{found.id} is for other projects. The user can add this one: {command}"
            )
        return found

    def _is_in_scope(self, summary: ConnectorSummary) -> bool:
        return self.run.agent == USER or self.run.works_in(summary.projects)

    def open_connection(self, summary: ConnectorSummary) -> ServerConnection | None:
        """Return the connection that this run has used, if its server still runs. Nothing is started."""
        return self.pool.get_open(known) if (known := self._still_resolved(summary)) else None

    async def resolve(self, summary: ConnectorSummary) -> ResolvedConnector:
        if (known := self._still_resolved(summary)) is None or not self.pool.is_running(known):
            try:
                known = await run_sync(
                    resolve_connector, self.connectors, summary.id, self.run, self._environment
                )
            except OrkasError as error:
                if not self.connectors.vault.has_unknown_secrets:  # A locked vault is not the server's fault.
                    ServerHealth(self.connectors.folders, summary.id).record(summary.revision, error)
                raise
            self._resolved[summary.id] = known
        return known

    def _still_resolved(self, summary: ConnectorSummary) -> ResolvedConnector | None:
        known = self._resolved.get(summary.id)
        return known if known and known.revision == summary.revision and known.has_same_workspace else None
