"""The web server for the page's files and its JSON API, which all need the key."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from orkas_host.base.folders import Folders
from orkas_host.console.api import (
    audit,
    connector_form,
    connectors,
    conversations,
    grants,
    markets,
    memory,
    operations,
    overview,
    packages,
    projects,
    requests,
    skills,
)
from orkas_host.console.auth import AuthMiddleware
from orkas_host.console.changes import ChangeStream
from orkas_host.console.routing import RequestContext, routes_of

PAGE = Path(__file__).with_name("page")

_MODULES = (
    audit,
    connector_form,
    connectors,
    conversations,
    grants,
    markets,
    memory,
    operations,
    overview,
    packages,
    projects,
    requests,
    skills,
)


class _ConsoleServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, context: RequestContext, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._context = context
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._context.close()
        await super().shutdown(sockets)


def serve(
    folders: Folders,
    workspace: Path,
    listener: socket.socket,
    auth: AuthMiddleware,
    on_ready: Callable[[], None],
) -> None:
    """Serve until Ctrl-C. `on_ready` is called once requests are answered, and Ctrl-C stops it cleanly."""
    context = RequestContext(folders, workspace)
    routes = {key: function for module in _MODULES for key, function in module.ROUTES.items()}
    api = [Route("/changes", ChangeStream(routes, context), methods=["GET"]), *routes_of(routes, context)]
    inside = [Mount("/api", routes=api), Mount("/", StaticFiles(directory=PAGE, html=True))]
    app = auth.wrap(Starlette(routes=[Mount(f"/{auth.key}", routes=inside)]))
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
    )
    with suppress(KeyboardInterrupt):
        _ConsoleServer(config, context, on_ready).run([listener])
