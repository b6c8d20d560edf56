"""Turning plain functions into routes, whose request fields are checked against their annotations."""

import inspect
import json
import os
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, make_dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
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
POLL_SECONDS = 0.15

_EVENTS = "text/event-stream"

Fields = Mapping[str, object]
Routes = Mapping[str, Callable[..., Any]]
Poll = Callable[[], Fields | None]
"""A poll returns what is new, or None."""


class Name(str):
    """The page identifies a thing by this text, so not even a password such as `postgres` masks it."""


@dataclass(frozen=True)
class RequestContext:
    folders: Folders
    workspace: Path
    closing: threading.Event = field(default_factory=threading.Event)
    _requests: set[anyio.CancelScope] = field(default_factory=set)

    @property
    def connectors(self) -> Connectors:
        return Connectors(self.folders, Vault(self.folders, os.environ))

    @cached_property
    def skills(self) -> SkillCache[Tier]:
        library = Library(self.folders, os.environ)
        return SkillCache(library.for_user, SkillIndex(self.folders.search, library.index_name("user")))

    async def learn_secrets(self) -> None:
        await run_sync(Vault(self.folders, os.environ).learn_secrets)

    @contextmanager
    def until_closed(self) -> Iterator[None]:
        with anyio.CancelScope() as scope:
            self._requests.add(scope)
            try:
                yield
            finally:
                self._requests.remove(scope)

    def close(self) -> None:
        self.closing.set()
        for scope in self._requests:
            scope.cancel()


def routes_of(table: Routes, context: RequestContext) -> Iterator[Route]:
    """Yield a route for each key, which is `GET`, `POST` or `WATCH` and a path. `WATCH` returns a `Poll`."""
    for key, function in table.items():
        verb, path = key.split()
        _, *parameters = inspect.signature(function).parameters.values()
        declared: list[Any] = [(each.name, each.annotation, _default(each)) for each in parameters]
        respond = _stream if verb == "WATCH" else _respond
        endpoint = partial(respond, context, partial(function, context), make_dataclass("Fields", declared))
        yield Route(path, endpoint, methods=["POST" if verb == "POST" else "GET"])


def _default(parameter: inspect.Parameter) -> Any:
    return field() if parameter.default is parameter.empty else parameter.default


async def _respond(
    context: RequestContext, function: Callable[..., Any], schema: type, request: Request
) -> Response:
    fields, status = {"error": {"code": "closed", "message": "The console was closed."}}, 503
    with context.until_closed():
        await context.learn_secrets()
        try:
            call = partial(function, **await _parse_request(request, schema))
            is_async = inspect.iscoroutinefunction(function)
            fields, status = await (call() if is_async else run_sync(call, abandon_on_cancel=True)), 200
        except Exception as error:
            fields, status = _failure(context, error), 400
        await context.learn_secrets()
    return Response(_as_json(fields), status, media_type="application/json")


async def _stream(
    context: RequestContext, function: Callable[..., Poll], schema: type, request: Request
) -> Response:
    await context.learn_secrets()
    try:
        poll = await run_sync(partial(function, **await _parse_request(request, schema)))
    except Exception as error:
        poll = _failure(context, error).copy  # To the page, a stream that ends is a console that has stopped.
    return StreamingResponse(_poll_changes(context, poll), media_type=_EVENTS)


async def _poll_changes(context: RequestContext, poll: Poll) -> AsyncIterator[str]:
    last = None
    while not context.closing.is_set():
        try:
            fields = await run_sync(poll)
        except Exception as error:
            fields = _failure(context, error)
        if fields not in (None, last):
            await context.learn_secrets()
            yield f"data: {_as_json(last := fields)}\n\n"
        await anyio.sleep(POLL_SECONDS)


async def _parse_request(request: Request, schema: type) -> dict[str, Any]:
    if int(request.headers.get("content-length", 0)) > MAX_BODY or "transfer-encoding" in request.headers:
        raise OrkasError("too_big", f"A request states its length, which is up to {MAX_BODY >> 20} MiB.")
    body = await request.body() if request.method == "POST" else b""
    try:
        return dict(vars(parse_as(schema, json.loads(body) if body else dict(request.query_params))))
    except (ValueError, RecursionError) as error:
        raise OrkasError("bad_request", f"The request has the wrong fields: {error}.") from error


def _failure(context: RequestContext, error: Exception) -> Any:
    if isinstance(error, OrkasError | SkillError | OSError):
        return {"error": {"code": code_of(error), "message": describe_error(error)}}
    write_diagnostic(context.folders, "client", "".join(traceback.format_exception(error)))
    return {"error": {"code": "internal", "message": f"The console has failed. See {context.folders.logs}."}}


def as_shown(text: str) -> str:
    """Mask secrets, and escape the characters that could reorder the text around them."""
    return escape_controls(text if isinstance(text, Name) else masked(text))


def _as_json(fields: object) -> str:
    return json.dumps(map_strings(as_shown, fields), default=lambda path: as_shown(os.fspath(path)))
