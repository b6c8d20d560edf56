"""The one stream that a page follows: the requests, the operations, and the page's own view.

Each is worked out again and again, and sent when it differs. So no page can miss a cause of change,
whether that is a command, an agent, an editor or a process that has died.
"""

import time
from collections.abc import Callable, Mapping
from functools import cache, partial

import anyio
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from orkas_host.base.errors import OrkasError
from orkas_host.console.routing import Poll, RequestContext, Routes, as_json, failure_fields, with_fields

MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.15, 2
PAUSE_PER_SECOND_OF_WORK = 20

_ON_EVERY_PAGE = ("requests", "operations")


class ChangeStream:
    """The query names a `view`, which is the path of a `GET` or a `WATCH`, and gives its fields."""

    def __init__(self, routes: Routes, context: RequestContext) -> None:
        self._routes = routes
        self._context = context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        query = dict(Request(scope).query_params)
        parts = {name: partial(self._start, name, {}) for name in _ON_EVERY_PAGE}
        if view := query.pop("view", ""):
            parts["view"] = partial(self._start, view, query)
        await send(
            {
                "type": "http.response.start",
                "status": 200,
                "headers": [(b"content-type", b"text/event-stream")],
            }
        )
        with self._context.until_closed():
            async with anyio.create_task_group() as tasks:
                for name, start in parts.items():
                    tasks.start_soon(self._follow, name, cache(start), send)
                while (await receive())["type"] != "http.disconnect":
                    pass
                tasks.cancel_scope.cancel()
        await send({"type": "http.response.body"})

    def _start(self, view: str, query: Mapping[str, str]) -> Poll:
        """A `WATCH` keeps state from one poll to the next, and so returns its own `Poll`."""
        if watch := self._routes.get(f"WATCH /{view}"):
            poll: Poll = with_fields(self._context, watch, query)()
            return poll
        if not (function := self._routes.get(f"GET /{view}")):
            raise OrkasError("bad_request", "There is no such view.")
        return with_fields(self._context, function, query)

    async def _follow(self, name: str, started: Callable[[], Poll], send: Send) -> None:
        context, last = self._context, None
        while True:
            context.wakeups.add(wakeup := anyio.Event())
            try:
                began = time.monotonic()
                if (fields := await self._poll(started)) != last:
                    await context.learn_secrets()
                    event = f"data: {as_json({name: (last := fields)})}\n\n"
                    await send({"type": "http.response.body", "body": event.encode(), "more_body": True})
                pause = PAUSE_PER_SECOND_OF_WORK * (time.monotonic() - began)
                with anyio.move_on_after(min(max(pause, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)):
                    await wakeup.wait()
            finally:
                context.wakeups.remove(wakeup)

    async def _poll(self, started: Callable[[], Poll]) -> object:
        try:
            await self._context.learn_secrets()
            return await run_sync(lambda: started()(), abandon_on_cancel=True)
        except Exception as error:
            return failure_fields(self._context, error)
