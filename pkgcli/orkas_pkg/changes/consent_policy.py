"""Decide which changes need consent, what the user is shown, and what may be done without it."""

from collections.abc import Iterator
from dataclasses import dataclass

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.dependencies.messages import describe_build_sandbox
from orkas_host.packages import messages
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
    may_add_shims: bool = False
    refusal: OrkasError | None = None
    may_continue: bool = True
    """This is true if the steps that need no consent go ahead despite a refusal."""


def obtain_consent(context: ChangeContext, change: PackageChange) -> ConsentResult:
    folders, no_deps = context.folders, context.no_deps
    record, is_user = change.record, caller(folders) == USER
    backend = _backend(folders) if (record.needs_build or change.rebuild) and not no_deps else None
    wanted = consent.digests(record)
    needs_consent = change.has_new_source or (change.moves and consent.asks_by_request())
    if is_user:
        is_new = backend is UNCONFINED or (backend is not None and not set(wanted) <= set(record.agreed))
        must_ask, shims = is_new or needs_consent, []
    else:  # What is on the user's PATH runs with their rights, so an agent changes none of it alone.
        shims = [] if no_deps else _new_shims(folders, change)
        must_ask = bool(backend or change.alters_commands or shims)
    if must_ask:
        try:
            details = list(_details(change, backend, shims))
            consent.ask(context, change.name, _question(change, backend), details)
        except OrkasError as refusal:
            if refusal.code not in ("consent_needed", "declined"):
                raise
            is_blocked = needs_consent or (change.alters_commands and not is_user)
            may_continue = change.can_defer_build and not is_blocked
            return ConsentResult(may_add_shims=is_user, refusal=refusal, may_continue=may_continue)
    agreed = tuple(dict.fromkeys((*wanted, *record.agreed)))[: max(MAX_REMEMBERED, len(wanted))]
    return ConsentResult(backend, agreed, may_add_shims=is_user or (must_ask and not no_deps))


def _backend(folders: Folders) -> Backend:
    from orkas_host.safety.sandbox.backends.choice import choose_backend

    return choose_backend(folders).backend


def _new_shims(folders: Folders, change: PackageChange) -> list[str]:
    shims = change.with_shims(folders).shims
    return [shim for command, shim in shims.items() if change.record.shims.get(command) != shim]


def _details(change: PackageChange, backend: Backend | None, shims: list[str]) -> Iterator[str]:
    release = change.record.release
    if change.before and (found := change.differences()):
        old = change.before.record.release
        yield f"{change.name} would move from {old.version[:8]} to {release.version[:8]}."
        yield from found.lines()
    if backend:
        yield f"{change.name}, from {release.origin.source}, needs:"
        yield from messages.describe_declarations(change.record.declarations)
        yield describe_build_sandbox(backend)
    if shims:
        yield f"These commands from {release.origin.source} would go on your PATH: {', '.join(shims)}"


def _question(change: PackageChange, backend: Backend | None) -> str:
    if backend:
        return f"Install the dependencies of {change.name}?"
    if change.moves:
        return f"Change the version of {change.name}?"
    if change.before and change.before.record.added != change.record.added:
        return f"Change the dependencies that were added to {change.name}?"
    return f"Put the commands of {change.name} on your PATH?"
