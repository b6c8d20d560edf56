"""Turning plain functions into routes, whose request fields are checked against their annotations."""

import asyncio
import inspect
import json
import os
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, make_dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.masking import map_strings, masked
from orkas_host.base.text import escape_controls
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors.store import Connectors
from orkas_host.packages.library import Library
from orkas_host.safety.vault.store import Vault
from orkas_host.search.skills import SkillIndex
from orkas_host.tools.skills.cache import SkillCache
from orkas_skills.errors import SkillError
from orkas_skills.skill import Tier

MAX_BODY = 32 << 20

T = TypeVar("T")
Fields = Mapping[str, object]
Routes = Mapping[str, Callable[..., Any]]
Poll = Callable[[], Fields]
"""A poll returns what a page shows now."""


class Name(str):
    """The page identifies a thing by this text, so not even a password such as `postgres` masks it."""


@dataclass(frozen=True)
class RequestContext:
    folders: Folders
    workspace: Path
    wakeups: set[anyio.Event] = field(default_factory=set)
    """These are set as soon as the console itself has changed something."""
    _requests: set[anyio.CancelScope] = field(default_factory=set)
    _background: set[asyncio.Task[None]] = field(default_factory=set)
    _results: dict[str, tuple[object, Any]] = field(default_factory=dict)

    @property
    def connectors(self) -> Connectors:
        return Connectors(self.folders, Vault(self.folders, os.environ), workspace=self.workspace)

    @cached_property
    def skills(self) -> SkillCache[Tier]:
        library = Library(self.folders, os.environ)
        return SkillCache(library.for_user, SkillIndex(self.folders.search, "console", with_unlisted=True))

    def cached(self, name: str, inputs: object, compute: Callable[[], T]) -> T:
        """Return the last result under this name while its inputs stay equal, since pages are polled."""
        if (last := self._results.get(name)) is None or last[0] != inputs:
            last = self._results[name] = inputs, compute()
        result: T = last[1]
        return result

    async def learn_secrets(self) -> None:
        await run_sync(Vault(self.folders, os.environ).learn_secrets)

    def in_background(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start work that outlasts its request and its page, and ends with the console."""

        async def run() -> None:
            with self.until_closed():
                await work()

        self._background.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._background.discard)

    @contextmanager
    def until_closed(self) -> Iterator[None]:
        with anyio.CancelScope() as scope:
            self._requests.add(scope)
            try:
                yield
            finally:
                self._requests.remove(scope)

    async def close(self) -> None:
        for scope in self._requests:
            scope.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)


def routes_of(table: Routes, context: RequestContext) -> Iterator[Route]:
    """Yield a route for each key that is `GET` or `POST` and a path. A `WATCH` is only for `ChangeStream`."""
    for key, function in table.items():
        verb, path = key.split()
        if verb != "WATCH":
            yield Route(path, partial(_respond, context, function), methods=[verb])


def with_fields(context: RequestContext, function: Callable[..., T], given: object) -> Callable[[], T]:
    """Bind a request's fields to the function's parameters."""
    try:
        return partial(function, context, **vars(parse_as(_schema_of(function), given)))
    except (ValueError, RecursionError) as error:
        raise _bad_request(error) from error


@cache
def _schema_of(function: Callable[..., object]) -> type:
    _, *parameters = inspect.signature(function).parameters.values()
    declared: list[Any] = [(each.name, each.annotation, _default(each)) for each in parameters]
    return make_dataclass("Fields", declared)


def _default(parameter: inspect.Parameter) -> Any:
    return field() if parameter.default is parameter.empty else parameter.default


async def _respond(context: RequestContext, function: Callable[..., Any], request: Request) -> Response:
    fields, status = {"error": {"code": "closed", "message": "The console was closed."}}, 503
    with context.until_closed():
        await context.learn_secrets()
        try:
            call = with_fields(context, function, await _read_fields(request))
            is_async = inspect.iscoroutinefunction(function)
            fields, status = await (call() if is_async else run_sync(call, abandon_on_cancel=True)), 200
        except Exception as error:
            fields, status = failure_fields(context, error), 400
        await context.learn_secrets()
    for wakeup in context.wakeups if request.method == "POST" else ():
        wakeup.set()
    return Response(as_json(fields), status, media_type="application/json")


async def _read_fields(request: Request) -> object:
    if int(request.headers.get("content-length", 0)) > MAX_BODY or "transfer-encoding" in request.headers:
        raise OrkasError("too_big", f"A request states its length, which is up to {MAX_BODY >> 20} MiB.")
    body = await request.body() if request.method == "POST" else b""
    try:
        return json.loads(body) if body else dict(request.query_params)
    except (ValueError, RecursionError) as error:
        raise _bad_request(error) from error


def _bad_request(error: Exception) -> OrkasError:
    return OrkasError("bad_request", f"The request has the wrong fields: {error}.")


def failure_fields(context: RequestContext, error: Exception) -> Any:
    if isinstance(error, OrkasError | SkillError | OSError):
        return {"error": {"code": code_of(error), "message": describe_error(error)}}
    write_diagnostic(context.folders, "client", "".join(traceback.format_exception(error)))
    return {"error": {"code": "internal", "message": f"The console has failed. See {context.folders.logs}."}}


def file_versions(files: Iterable[Path]) -> list[object]:
    """Return a value that changes with any of these files."""
    return [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in sorted(files)]


def as_shown(text: str) -> str:
    """Mask secrets, and escape the characters that could reorder the text around them."""
    return escape_controls(text if isinstance(text, Name) else masked(text))


def as_json(fields: object) -> str:
    return json.dumps(map_strings(as_shown, fields), default=lambda path: as_shown(os.fspath(path)))
