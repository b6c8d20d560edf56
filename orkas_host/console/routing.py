"""From plain functions to routes. A request's fields are checked against the function's annotations."""

import inspect
import json
import os
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, make_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from orkas_host.base.diagnostics import note
from orkas_host.base.errors import OrkasError, code_of, describe
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked, with_each_text
from orkas_host.base.text import inert
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors.store import Connectors
from orkas_host.safety.vault.store import Vault
from orkas_skills.errors import SkillError

MAX_BODY = 32 << 20
POLL_SECONDS = 0.15

_EVENTS = "text/event-stream"

Fields = Mapping[str, object]
Routes = Mapping[str, Callable[..., Any]]
Look = Callable[[], Fields | None]
"""Gives what is new, if anything is."""


class Name(str):
    """What the page asks for a thing by. A password such as `postgres` must not mask it."""


@dataclass(frozen=True)
class RequestContext:
    folders: Folders
    workspace: Path
    closing: threading.Event = field(default_factory=threading.Event)
    _requests: set[anyio.CancelScope] = field(default_factory=set)

    @property
    def connectors(self) -> Connectors:
        return Connectors(self.folders, Vault(self.folders, os.environ))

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


def routes_of(table: Routes, desk: RequestContext) -> Iterator[Route]:
    """Each key is `GET`, `POST` or `WATCH`, and a path. A function to watch gives a `Look`."""
    for key, function in table.items():
        verb, path = key.split()
        _, *parameters = inspect.signature(function).parameters.values()
        columns: list[Any] = [
            (each.name, each.annotation, *[each.default] * (each.default is not each.empty))
            for each in parameters
        ]
        answer = partial(
            _watched if verb == "WATCH" else _answered,
            desk,
            partial(function, desk),
            make_dataclass("Fields", columns),
        )
        yield Route(path, answer, methods=["POST" if verb == "POST" else "GET"])


async def _answered(
    desk: RequestContext, function: Callable[..., Any], shape: type, request: Request
) -> Response:
    fields, status = {"error": {"code": "closed", "message": "The console was closed."}}, 503
    with desk.until_closed():
        await desk.learn_secrets()
        try:
            call = partial(function, **await _fields_in(request, shape))
            is_async = inspect.iscoroutinefunction(function)
            fields, status = await (call() if is_async else run_sync(call, abandon_on_cancel=True)), 200
        except Exception as error:
            fields, status = _failure(desk, error), 400
        await desk.learn_secrets()
    return Response(_as_json(fields), status, media_type="application/json")


async def _watched(
    desk: RequestContext, function: Callable[..., Look], shape: type, request: Request
) -> Response:
    await desk.learn_secrets()
    try:
        look = await run_sync(partial(function, **await _fields_in(request, shape)))
    except Exception as error:
        look = _failure(desk, error).copy  # To the page, a stream that ends is a console that has stopped.
    return StreamingResponse(_changes(desk, look), media_type=_EVENTS)


async def _changes(desk: RequestContext, look: Look) -> AsyncIterator[str]:
    last = None
    while not desk.closing.is_set():
        try:
            fields = await run_sync(look)
        except Exception as error:
            fields = _failure(desk, error)
        if fields not in (None, last):
            await desk.learn_secrets()
            yield f"data: {_as_json(last := fields)}\n\n"
        await anyio.sleep(POLL_SECONDS)


async def _fields_in(request: Request, shape: type) -> dict[str, Any]:
    if int(request.headers.get("content-length", 0)) > MAX_BODY or "transfer-encoding" in request.headers:
        raise OrkasError("too_big", f"A request states its length, which is up to {MAX_BODY >> 20} MiB.")
    body = await request.body() if request.method == "POST" else b""
    try:
        return dict(vars(parse_as(shape, json.loads(body) if body else dict(request.query_params))))
    except (ValueError, RecursionError) as error:
        raise OrkasError("bad_request", f"The request is not as the console knows it: {error}.") from error


def _failure(desk: RequestContext, error: Exception) -> Any:
    if isinstance(error, OrkasError | SkillError | OSError):
        return {"error": {"code": code_of(error), "message": describe(error)}}
    note(desk.folders, "client", "".join(traceback.format_exception(error)))
    return {"error": {"code": "internal", "message": f"The console has failed. See {desk.folders.logs}."}}


def as_shown(text: str) -> str:
    """No secret comes back, and no character that could reorder what is around it."""
    return inert(text if isinstance(text, Name) else masked(text))


def _as_json(fields: object) -> str:
    return json.dumps(with_each_text(as_shown, fields), default=lambda path: as_shown(os.fspath(path)))
