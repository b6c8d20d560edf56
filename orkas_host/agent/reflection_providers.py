"""Which provider a reflection may go to: the one that has seen its turns, unless the user names another."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from anyio.to_thread import run_sync

from orkas_host.agent.actor_config import chosen_endpoints, profile_rows_for
from orkas_host.agent.plugin_configs import ProvidersConfig
from orkas_host.agent.profiles import ProfileRow
from orkas_host.agent.services import AgentServices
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


@dataclass(frozen=True)
class ReflectionProvider:
    rows: Sequence[ProfileRow]
    endpoint: str | None
    """Only this endpoint may be asked. It is None if the user has named a provider for reflection."""


def reflection_provider_for(folders: Folders, agent: str, pending: PendingTurns) -> ReflectionProvider:
    """Pin the endpoint as well as the last turn's rows, since those may mean other providers today."""
    if name := read_schedule(folders).provider:
        return ReflectionProvider([ProfileRow("providers", "providers", {"use": [name]}, "")], None)
    member = Members(folders).find(agent)
    engine_member = None if member and member.cli else member
    rows = profile_rows_for(folders, pending.turns[-1][0].began, Joined(agent, "member"), engine_member)
    needed = [replace(row, origin="") for row in rows if row.plugin == "providers" or not row.is_builtin]
    return ReflectionProvider(needed, pending.endpoint)


async def candidates_for(
    services: AgentServices,
    agent: AgentInfo,
    provider: ReflectionProvider,
    environment: Mapping[str, str],
    stack: AsyncExitStack,
) -> list[Candidate]:
    third_party = await stack.enter_async_context(
        services.plugins.for_turn([row for row in provider.rows if not row.is_builtin], agent)
    )
    candidates, model = Registrations.merged(third_party).candidates, read_schedule(services.folders).model
    for endpoint in await run_sync(
        _endpoints_of, provider, Vault(services.folders, environment), environment
    ):
        cheap = replace(endpoint, model=model or cheap_model(endpoint))
        remote = RemoteProvider(cheap, environment, services.known_endpoints)
        stack.push_async_callback(remote.aclose)
        candidates.append(remote.candidate)
    return [each for each in candidates if provider.endpoint in (None, each.endpoint)]


def _endpoints_of(
    provider: ReflectionProvider, vault: Vault, environment: Mapping[str, str]
) -> list[Endpoint]:
    """A provider that is gone is an error only if the user has named it to reflect with."""
    known = Endpoints(vault).listed(environment).keys()
    configs = (parse_as(ProvidersConfig, row.config) for row in provider.rows if row.is_builtin)
    usable = (each for each in configs if provider.endpoint is None or known >= {*each.use})
    return [endpoint for each in usable for endpoint in chosen_endpoints(vault, each, environment)]
