"""The connectors, as one run reaches them."""

from collections.abc import Mapping
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import CUSTOM
from orkas_host.connectors.connection import ServerConnection
from orkas_host.connectors.pool import Pool
from orkas_host.connectors.resolved import ResolvedConnector, target_for
from orkas_host.connectors.store import Connectors, ConnectorSummary, names_for
from orkas_host.engine.tools import Call, ResolvedArgument
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import Run

SEARCH, CALL = "search_connector_tools", "call_connector_tool"


class ConnectorAccess:
    def __init__(
        self, connectors: Connectors, pool: Pool, run: Run, environment: Mapping[str, str], policy: Policy
    ) -> None:
        self.connectors = connectors
        self.pool = pool
        self.run = run
        self._environment = environment
        self._policy = policy
        self._targets: dict[str, ResolvedConnector] = {}

    def searchable(self) -> list[ConnectorSummary]:
        return [each for each in self.connectors.all() if each.enabled and not self.search_denial(each.id)]

    def denial(
        self, tool: str, arguments: Mapping[str, Any], meanings: Mapping[str, ResolvedArgument]
    ) -> str | None:
        """A server that the rules deny is not even started, or asked what it has."""
        return self._policy.denial(Call("", tool, arguments, meanings))

    def search_denial(self, id: str) -> str | None:
        return self.denial(SEARCH, {"connector": id}, {"connector": meaning_of(id)})

    def find(self, name: str) -> ConnectorSummary:
        summary = self.connectors.find(name)
        if not summary.enabled:
            raise OrkasError(
                "disabled", f"{summary.id} is disabled. To enable it: orkas mcp enable {summary.id}"
            )
        return summary

    def ready_link(self, summary: ConnectorSummary) -> ServerConnection | None:
        """One that this run has used, and that needs neither a start nor a new list."""
        return self.pool.ready(known) if (known := self._current_target(summary)) else None

    async def target(self, summary: ConnectorSummary) -> ResolvedConnector:
        if (known := self._current_target(summary)) is None or not self.pool.runs(known):
            known = await run_sync(target_for, self.connectors, summary.id, self.run, self._environment)
            self._targets[summary.id] = known
        return known

    def _current_target(self, summary: ConnectorSummary) -> ResolvedConnector | None:
        known = self._targets.get(summary.id)
        return known if known and known.revision == summary.revision and known.is_in_place else None


def meaning_of(id: str) -> ResolvedArgument:
    return ResolvedArgument(names_for(id), (id.removeprefix(CUSTOM),))
