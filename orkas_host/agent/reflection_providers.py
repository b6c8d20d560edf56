"""Which provider a reflection may go to: the one that has seen its turns, unless the user names another."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from orkas_host.agent.actor_config import chosen_endpoints, rows_for
from orkas_host.agent.plugin_configs import ProvidersConfig
from orkas_host.agent.profiles import ProfileRow
from orkas_host.base.folders import Folders
from orkas_host.base.typed_json import parse_as
from orkas_host.engine.events import Joined
from orkas_host.engine.model import Candidate
from orkas_host.engine.scopes import AgentInfo, Registrations
from orkas_host.evolution.pending_turns import PendingTurns
from orkas_host.evolution.schedule import read_schedule
from orkas_host.groupchat.members import Members
from orkas_host.providers.endpoints import Endpoint, Endpoints, cheap_model
from orkas_host.providers.remote import RemoteProvider
from orkas_host.safety.vault.store import Vault

if TYPE_CHECKING:
    from orkas_host.app.host import Host


@dataclass(frozen=True)
class ReflectionProvider:
    rows: Sequence[ProfileRow]
    endpoint: str | None
    """The only one that may be asked. None if the user has named a provider to reflect with."""


def route_of(folders: Folders, agent: str, stretch: PendingTurns) -> ReflectionProvider:
    """Its last turn's rows alone would not do, since they may mean other providers today."""
    if provider := read_schedule(folders).provider:
        return ReflectionProvider([ProfileRow("providers", "providers", {"use": [provider]}, "")], None)
    member = Members(folders).find(agent)
    own = None if member and member.cli else member
    rows = rows_for(folders, stretch.turns[-1][0].began, Joined(agent, "member"), own)
    needed = [replace(row, origin="") for row in rows if row.plugin == "providers" or not row.is_own]
    return ReflectionProvider(needed, stretch.endpoint)


async def candidates_on(
    host: "Host",
    agent: AgentInfo,
    route: ReflectionProvider,
    environment: Mapping[str, str],
    stack: AsyncExitStack,
) -> list[Candidate]:
    others = await stack.enter_async_context(
        host.plugins.for_turn([row for row in route.rows if not row.is_own], agent)
    )
    candidates, model = Registrations.joined(others).candidates, read_schedule(host.folders).model
    for endpoint in await run_sync(_endpoints_of, route, Vault(host.folders, environment), environment):
        cheap = replace(endpoint, model=model or cheap_model(endpoint))
        remote = RemoteProvider(cheap, environment, host.known_endpoints)
        stack.push_async_callback(remote.aclose)
        candidates.append(remote.candidate)
    return [each for each in candidates if route.endpoint in (None, each.endpoint)]


def _endpoints_of(route: ReflectionProvider, vault: Vault, environment: Mapping[str, str]) -> list[Endpoint]:
    """A provider that is gone is an error only if the user has named it to reflect with."""
    known = Endpoints(vault).listed(environment).keys()
    configs = (parse_as(ProvidersConfig, row.config) for row in route.rows if row.is_own)
    usable = (each for each in configs if route.endpoint is None or known >= {*each.use})
    return [endpoint for each in usable for endpoint in chosen_endpoints(vault, each, environment)]
