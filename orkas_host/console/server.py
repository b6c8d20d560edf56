"""The page's files and its JSON, behind the guard."""

import socket
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from orkas_host.base.folders import Folders
from orkas_host.console.api import access, connectors, conversations, inbox, memory, packages, skills
from orkas_host.console.auth import AuthMiddleware
from orkas_host.console.routing import RequestContext, routes_of

PAGE = Path(__file__).with_name("page")

_MODULES = (access, connectors, conversations, inbox, memory, packages, skills)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, desk: RequestContext) -> None:
        super().__init__(config)
        self._desk = desk

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._desk.close()
        await super().shutdown(sockets)


def serve(folders: Folders, workspace: Path, listener: socket.socket, guard: AuthMiddleware) -> None:
    desk = RequestContext(folders, workspace)
    api = [route for module in _MODULES for route in routes_of(module.ROUTES, desk)]
    inside = [Mount("/api", routes=api), Mount("/", StaticFiles(directory=PAGE, html=True))]
    app = guard.around(Starlette(routes=[Mount(f"/{guard.key}", routes=inside)]))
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
        _Server(config, desk).run([listener])
