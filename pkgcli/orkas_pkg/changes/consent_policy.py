"""Decide which changes need consent, what the user is shown, and what may be done without it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.dependencies.messages import describe_build_sandbox
from orkas_host.packages import messages
from orkas_host.packages.records import PluginServer
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_pkg.changes import consent
from orkas_pkg.changes.plan import ChangeContext, PackageChange

MAX_REMEMBERED = 2000


@dataclass(frozen=True)
class ConsentResult:
    backend: Backend | None = None
    """The build runs under this sandbox back end. It is None if nothing is to be built."""
    agreed: tuple[str, ...] = ()
    search_path: str = ""
    may_add_shims: bool = False
    refusal: OrkasError | None = None
    may_continue: bool = True
    """This is true if the steps that need no consent go ahead despite a refusal."""


def obtain_consent(context: ChangeContext, change: PackageChange) -> ConsentResult:
    folders, no_deps = context.folders, context.no_deps
    record, is_user = change.record, caller(folders) == USER
    backend = _backend(folders) if (record.needs_build or change.rebuild) and not no_deps else None
    servers = [] if no_deps else record.waiting_servers
    declarations = [*map(record.digest_of, record.declarations if backend else ())]
    wanted = [*declarations, *map(record.digest_of, servers)]
    is_blocked = change.has_new_source or (change.moves and consent.asks_by_request())
    if is_user:
        is_new = backend is UNCONFINED or not set(declarations) <= set(record.agreed)
        must_ask, shims = is_new or is_blocked, []
    else:  # What is on the user's PATH runs with their rights, so an agent changes none of it alone.
        shims = [] if no_deps else _new_shims(folders, change)
        is_blocked |= change.alters_commands or change.brings_more_than_skills
        must_ask = bool(backend or is_blocked or shims)
    try:
        if must_ask or servers:
            details = [
                *_details(change, backend, shims, servers),
                *(() if is_user else _plugin_files(change)),
            ]
            consent.ask(context, change.name, _question(change, backend, servers), details)
    except OrkasError as refusal:
        if refusal.code not in ("consent_needed", "declined") or (is_blocked and not change.before):
            raise
        may_wait = (change.can_defer_build or not must_ask) and not (
            is_blocked or change.stops_any_of(servers)
        )
        return ConsentResult(may_add_shims=is_user, refusal=refusal, may_continue=may_wait)
    agreed = tuple(dict.fromkeys((*wanted, *record.agreed)))[: max(MAX_REMEMBERED, len(wanted))]
    search_path = os.environ.get("PATH", "") if is_user and servers else record.search_path
    return ConsentResult(backend, agreed, search_path, may_add_shims=is_user or (must_ask and not no_deps))


def _backend(folders: Folders) -> Backend:
    from orkas_host.safety.sandbox.backends.choice import choose_backend

    return choose_backend(folders).backend


def _new_shims(folders: Folders, change: PackageChange) -> list[str]:
    shims = change.with_shims(folders).shims
    return [shim for command, shim in shims.items() if change.record.shims.get(command) != shim]


def _details(
    change: PackageChange, backend: Backend | None, shims: list[str], servers: list[PluginServer]
) -> Iterator[str]:
    release = change.record.release
    if change.before and (found := change.differences()):
        old = change.before.record.release
        yield f"{change.name} would move from {old.shown()} to {release.shown()}."
        yield from found.lines()
    if backend:
        yield f"{change.name}, from {release.origin.source}, needs:"
        yield from messages.describe_declarations(change.record.declarations)
        yield describe_build_sandbox(backend)
    if servers:
        from orkas_host.connectors.display import describe_offered  # Slow to import.

        yield f"{change.name}, from {release.origin.source}, brings these MCP servers for all your agents:"
        yield from describe_offered(change.name, {server.name: server.config for server in servers})
    if shims:
        yield f"These commands from {release.origin.source} would go on your PATH: {', '.join(shims)}"


def _plugin_files(change: PackageChange) -> Iterator[str]:
    files = [file for plugin in change.record.release.contents.plugins for file in plugin.files]
    if files and change.brings_more_than_skills:
        yield f"All your agents would get: {', '.join(f'the {file.kind} {file.name}' for file in files)}"


def _question(change: PackageChange, backend: Backend | None, servers: list[PluginServer]) -> str:
    if backend:
        return f"Install the dependencies {'and servers ' if servers else ''}of {change.name}?"
    if change.brings_more_than_skills and change.before is None and not servers:
        return f"Install {change.name}, from {change.record.release.origin.source}?"
    if servers:
        return f"Add the servers of {change.name}?"
    if change.moves:
        return f"Change the version of {change.name}?"
    if change.before and change.before.record.added != change.record.added:
        return f"Change the dependencies that were added to {change.name}?"
    return f"Put the commands of {change.name} on your PATH?"
