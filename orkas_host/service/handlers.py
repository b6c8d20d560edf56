"""What the service does for a command that cannot talk to a server or a model by itself."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict

from mcp.client.oauth import OAuthError

from orkas_host.agent.conversations import Order
from orkas_host.app.host import Host
from orkas_host.base.errors import OrkasError
from orkas_host.client.requests import Fields
from orkas_host.connectors.failures import worded
from orkas_host.connectors.oauth import Login
from orkas_host.connectors.remote import has_own_credentials
from orkas_host.connectors.resolved import ResolvedConnector
from orkas_host.conversations.log import fields_of
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.tools.signatures import CALL_CONNECTOR_TOOL


class RequestHandlers:
    def __init__(self, host: Host, run: Run, send: Callable[[Fields], Awaitable[None]]) -> None:
        """`send` tells the command of something before the end."""
        self._host = host
        self._run = run
        self._access = host.access_for(run)
        self._send = send

    async def do(self, errand: Fields) -> Fields:
        match errand:
            case {"call": dict(arguments)}:
                return await self._call(arguments)
            case {"tools": str(name)}:
                async with self._host.key_files.of(self._run).masking():  # Agents will share the server.
                    return await self._tools(name)
            case {"login": str(name)}:
                return await self._log_in(await self._remote(name))
            case {"logout": str(name)}:
                return await self._log_out(await self._remote(name))
            case {"conversation": dict(order)} if self._run.agent == USER:
                return await self._converse(order)
            case {"reflect": {"agent": str(agent), "force": bool(force)}} if self._run.agent == USER:
                outcomes = await self._host.reflector.reflect(self._run.environment, agent, force=force)
                return {"agents": [*map(asdict, outcomes)]}
        raise OrkasError("bad_request", "The service does not know this request. Upgrade orkas-host.")

    async def _converse(self, errand: Fields) -> Fields:
        conversations, run = self._host.conversations, self._run
        match errand:
            case {"send": dict(fields)}:
                order = Order(
                    **fields,
                    workspace=run.workspace,
                    environment=run.environment,
                    umask=run.umask,
                    inherited=run.inherited,
                    attachments=run.attachments,
                )
                return asdict(await conversations.send(order))
            case {"stop": str(id)}:
                return {"stopped": await conversations.stop(id)}
            case {"undo": str(id), "force": bool(force)}:
                fields = asdict(await conversations.undo(id, run.environment, force=force))
                return {**fields.pop("files"), **fields}
            case {"move": str(id)}:
                await conversations.move(id, run.workspace)
                return {}
        with conversations.following(errand["follow"], errand["since"]) as events:
            async for event in events:
                await self._send(fields_of(event))
        return {}

    async def _call(self, arguments: Fields) -> Fields:
        async def tell(message: str | None, done: float | None = None, total: float | None = None, /) -> None:
            await self._send({"message": message, "done": done, "total": total})

        with self._host.open_run(self._run, may_ask=False) as pipeline:
            result = await pipeline.call(CALL_CONNECTOR_TOOL.name, arguments, tell)
        if result.blocks is None:
            raise OrkasError(result.code, result.text)
        structured = {} if result.structured is None else {"structuredContent": result.structured}
        return {"content": result.blocks, **structured, "isError": result.is_error}

    async def _tools(self, name: str) -> Fields:
        if reason := self._access.search_denial(self._access.find(name).id):
            raise OrkasError("refused", reason)
        link = await self._access.pool.open(await self._target(name), relist=True)
        return {"connector": link.target.id, "tools": list(link.listing.tools.values())}

    async def _log_in(self, target: ResolvedConnector) -> Fields:
        async def show(page: str, local: str) -> None:
            await self._send({"page": page, "local": local})

        pool, login = self._access.pool, Login(target)
        if not await login.is_asked_for():
            with suppress(OrkasError):  # Its refusal says which scopes it wants.
                await pool.open(target, relist=True)
        try:
            await login.log_in(show)
        except (OAuthError, ValueError) as error:
            raise worded(target.id, error, "cannot be logged in to") from error
        pool.restart(target.id)
        return {"connector": target.id, "tools": len((await pool.open(target)).listing.tools)}

    async def _log_out(self, target: ResolvedConnector) -> Fields:
        try:
            is_revoked = await Login(target).log_out()
        except OAuthError as error:
            raise worded(target.id, error, "cannot be logged out of") from error
        self._access.pool.restart(target.id)
        return {"connector": target.id, "revoked": is_revoked}

    async def _remote(self, name: str) -> ResolvedConnector:
        target = await self._target(name)
        if target.config.transport == "stdio" or has_own_credentials(target.config):
            how = (
                "is a local server" if target.config.transport == "stdio" else "has credentials in its config"
            )
            raise OrkasError("no_login", f"{target.id} {how}, so there is no login for it.")
        return target

    async def _target(self, name: str) -> ResolvedConnector:
        return await self._access.target(self._access.find(name))
