"""The operations that the service runs for commands, which cannot talk to a server or a model."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from mcp.client.oauth import OAuthError

from orkas_host.agent.conversations import Order
from orkas_host.app.host import Host
from orkas_host.base.errors import OrkasError
from orkas_host.client.requests import Fields
from orkas_host.connectors.failures import connector_error
from orkas_host.connectors.oauth import Login
from orkas_host.connectors.remote import has_own_credentials
from orkas_host.connectors.resolved import ResolvedConnector
from orkas_host.conversations.log import event_to_fields
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.tools.signatures import CALL_CONNECTOR_TOOL


class RequestHandlers:
    def __init__(self, host: Host, run: Run, send_event: Callable[[Fields], Awaitable[None]]) -> None:
        self._host = host
        self._run = run
        self._access = host.tools.connectors_for(run)
        self._send_event = send_event

    async def handle(self, request: Fields) -> Fields:
        match request:
            case {"call": dict(arguments)}:
                return await self._call_tool(arguments)
            case {"tools": str(name)}:
                # The server may go on to serve calls, so its log is masked as during one.
                async with self._host.tools.key_files.for_run(self._run).masking():
                    return await self._list_tools(name, then_stop=request.get("then_stop", False))
            case {"login": str(name)}:
                return await self._log_in(await self._remote_connector(name))
            case {"logout": str(name)}:
                return await self._log_out(await self._remote_connector(name))
            case {"conversation": dict(fields)} if self._run.agent == USER:
                return await self._conversation(fields)
            case {"reflect": {"agent": str(agent), "force": bool(force)}} if self._run.agent == USER:
                results = await self._host.reflector.reflect(self._run.environment, agent, force=force)
                return {"agents": [*map(asdict, results)]}
        raise OrkasError("bad_request", "The service does not know this request. Upgrade orkas-host.")

    async def _conversation(self, request: Fields) -> Fields:
        conversations, run = self._host.conversations, self._run
        match request:
            case {"send": dict(fields)}:
                return asdict(await conversations.send(self._order(**fields)))
            case {"resume": str(id)}:
                await conversations.resume(self._order(conversation=id))
                return {}
            case {"stop": str(id)}:
                return {"stopped": await conversations.stop(id)}
            case {"undo": str(id), "force": bool(force)}:
                fields = asdict(await conversations.undo(id, run.environment, force=force))
                return {**fields.pop("files"), **fields}
            case {"move": str(id)}:
                await conversations.move(id, run.workspace)
                return {}
        with conversations.following(request["follow"], request["since"]) as events:
            async for event in events:
                await self._send_event(event_to_fields(event))
        return {}

    def _order(self, **fields: Any) -> Order:
        run = self._run
        return Order(
            **fields,
            workspace=run.workspace,
            environment=run.environment,
            umask=run.umask,
            inherited=run.inherited,
            attachments=run.attachments,
        )

    async def _call_tool(self, arguments: Fields) -> Fields:
        async def report_progress(
            message: str | None, done: float | None = None, total: float | None = None, /
        ) -> None:
            await self._send_event({"message": message, "done": done, "total": total})

        with self._host.open_run(
            self._run, may_ask=self._run.can_ask and self._run.agent == USER
        ) as pipeline:
            result = await pipeline.call(CALL_CONNECTOR_TOOL.name, arguments, report_progress)
        if result.blocks is None:
            raise OrkasError(result.code, result.text)
        structured = {} if result.structured is None else {"structuredContent": result.structured}
        return {"content": result.blocks, **structured, "isError": result.is_error}

    async def _list_tools(self, name: str, *, then_stop: bool) -> Fields:
        if reason := self._access.search_denial(self._access.find(name).id):
            raise OrkasError("refused", reason)
        connection = await self._access.pool.open(await self._resolve(name), relist=True)
        if then_stop and not connection.has_answered:
            connection.stop()
        return {"connector": connection.connector.id, "tools": list(connection.tool_list.tools.values())}

    async def _log_in(self, connector: ResolvedConnector) -> Fields:
        async def show(page: str, local: str) -> None:
            await self._send_event({"page": page, "local": local})

        pool, login = self._access.pool, Login(connector)
        if not await login.has_challenge():
            with suppress(OrkasError):  # Its refusal says which scopes it wants.
                await pool.open(connector, relist=True)
        try:
            await login.log_in(show)
        except (OAuthError, ValueError) as error:
            raise connector_error(connector.id, error, "cannot be logged in to") from error
        pool.restart(connector.id)
        return {"connector": connector.id, "tools": len((await pool.open(connector)).tool_list.tools)}

    async def _log_out(self, connector: ResolvedConnector) -> Fields:
        try:
            is_revoked = await Login(connector).log_out()
        except OAuthError as error:
            raise connector_error(connector.id, error, "cannot be logged out of") from error
        self._access.pool.restart(connector.id)
        return {"connector": connector.id, "revoked": is_revoked}

    async def _remote_connector(self, name: str) -> ResolvedConnector:
        connector = await self._resolve(name)
        if connector.config.transport == "stdio" or has_own_credentials(connector.config):
            how = (
                "is a local server"
                if connector.config.transport == "stdio"
                else "has credentials in its config"
            )
            raise OrkasError("no_login", f"{connector.id} {how}, so there is no login for it.")
        return connector

    async def _resolve(self, name: str) -> ResolvedConnector:
        return await self._access.resolve(self._access.find(name))
