"""Decide which changes need consent, what the user is shown, and what may be done without it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from orkas_host.base.errors import NOT_AGREED, OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages import messages
from orkas_host.packages.records import PluginServer
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.sandbox.messages import describe_build_sandbox
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_pkg.changes import consent
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.plan import PackageChange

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


@dataclass(frozen=True)
class _Steps:
    """These are the steps of a change that may need consent."""

    backend: Backend | None
    servers: list[PluginServer]
    shims: list[str]
    is_whole_change: bool
    """If true, no part of the change may be made without consent."""
    is_build_or_shim: bool


def obtain_consent(context: ChangeContext, change: PackageChange) -> ConsentResult:
    record, is_user = change.record, caller(context.folders) == USER
    steps = _steps_of(context, change, is_user=is_user)
    must_ask = steps.is_whole_change or steps.is_build_or_shim or bool(steps.servers)
    try:
        if must_ask:
            details = [*_details(change, steps), *(() if is_user else _plugin_files(change))]
            consent.ask(context, change.name, _question(change, steps), details)
    except OrkasError as refusal:
        if refusal.code not in NOT_AGREED or (steps.is_whole_change and not change.before):
            raise
        return ConsentResult(may_add_shims=is_user, refusal=refusal, may_continue=_can_defer(change, steps))
    wanted = [
        *map(record.digest_of, record.declarations if steps.backend else ()),
        *map(record.digest_of, steps.servers),
    ]
    agreed = tuple(dict.fromkeys((*wanted, *record.agreed)))[: max(MAX_REMEMBERED, len(wanted))]
    search_path = os.environ.get("PATH", "") if is_user and steps.servers else record.search_path
    return ConsentResult(steps.backend, agreed, search_path, is_user or (must_ask and not context.no_deps))


def _steps_of(context: ChangeContext, change: PackageChange, *, is_user: bool) -> _Steps:
    folders, record, no_deps = context.folders, change.record, context.no_deps
    backend = build_backend(folders) if (record.needs_build or change.rebuild) and not no_deps else None
    servers = [] if no_deps else record.waiting_servers
    is_whole = change.has_new_source or (change.moves and consent.asks_by_request())
    if is_user:
        is_agreed = all(record.digest_of(each) in record.agreed for each in record.declarations)
        return _Steps(
            backend, servers, [], is_whole, backend is UNCONFINED or bool(backend and not is_agreed)
        )
    # What is on the user's PATH runs with their rights, so an agent changes none of it alone.
    shims = [] if no_deps else _new_shims(folders, change)
    is_whole |= change.alters_commands or change.brings_more_than_skills
    return _Steps(backend, servers, shims, is_whole, bool(backend or shims))


def _can_defer(change: PackageChange, steps: _Steps) -> bool:
    """Return whether the rest of a change is worth making while those steps wait."""
    if steps.is_whole_change or change.stops_any_of(steps.servers):
        return False
    return change.can_defer_build or not steps.is_build_or_shim


def build_backend(folders: Folders) -> Backend:
    from orkas_host.safety.sandbox.backends.choice import choose_backend

    return choose_backend(folders).backend


def _new_shims(folders: Folders, change: PackageChange) -> list[str]:
    shims = change.with_shims(folders).shims
    return [shim for command, shim in shims.items() if change.record.shims.get(command) != shim]


def _details(change: PackageChange, steps: _Steps) -> Iterator[str]:
    release, backend, servers, shims = change.record.release, steps.backend, steps.servers, steps.shims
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


def _question(change: PackageChange, steps: _Steps) -> str:
    servers = steps.servers
    if steps.backend:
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
