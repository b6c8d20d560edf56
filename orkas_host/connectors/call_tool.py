"""Implements the tool `call_connector_tool`."""

import difflib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from anyio.to_thread import run_sync
from mcp.types import ContentBlock
from pydantic import TypeAdapter, ValidationError

from orkas_host.base.errors import OrkasError
from orkas_host.connectors.access import ConnectorAccess
from orkas_host.connectors.connection import NotSentError, ServerConnection
from orkas_host.connectors.permissions import connector_argument, tool_argument, tool_permission
from orkas_host.connectors.store import ConnectorSummary
from orkas_host.connectors.tool_list import ToolList, stored_tool_list
from orkas_host.engine.tools import (
    PLAN_OUTDATED,
    Permission,
    Plan,
    PlanError,
    ProgressCallback,
    ToolResult,
)
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.sanitize import is_shallow

MAX_SUGGESTED = 15

_BLOCK = TypeAdapter[ContentBlock](ContentBlock)


class CallConnectorTool:
    def __init__(self, access: ConnectorAccess) -> None:
        self._access = access
        self._grants = Grants(access.connectors.folders)

    async def plan(self, connector: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Plan:
        """Plan from the last known definition of the tool. No server is started or contacted."""
        summary = self._access.find(connector)
        resolved = {"connector": connector_argument(summary.id), "tool": tool_argument(tool)}
        if connection := self._access.open_connection(summary):
            permission = tool_permission(summary.id, summary.revision, connection.tool_list, tool)
        else:
            permission = await run_sync(self._stored_permission, summary, tool)
        must_list = permission is None or (connection and connection.is_refresh_due)
        return Plan(
            partial(self._execute, summary, connection, permission, tool, arguments or {}),
            resolved,
            (permission,) if permission else (),
            prepare=partial(self._list_tools, summary, tool) if must_list else None,
        )

    def _stored_permission(self, summary: ConnectorSummary, tool: str) -> Permission | None:
        """Return what the call needs by the tool list on disk, or None if the server has to be asked."""
        stored = stored_tool_list(self._access.connectors.folders, summary.id, summary.revision)
        if not (stored and (permission := tool_permission(summary.id, summary.revision, stored, tool))):
            return None
        # That list may be another workspace's, so it cannot show that a grant has lapsed.
        run = self._access.run
        grants = (grant for agent in run.agents for grant in self._grants.for_agent(agent, run.id))
        differs = any(
            grant.has_subject_of(permission) and grant.outdated_terms(permission) for grant in grants
        )
        return None if differs else permission

    async def _list_tools(self, summary: ConnectorSummary, tool: str) -> None:
        """Start the server if need be, and get a current list that has the tool."""
        try:
            connection = await self._access.pool.open(target := await self._access.resolve(summary))
            if tool not in connection.tool_list.tools:
                connection = await self._access.pool.open(target, relist=True)
            if tool not in connection.tool_list.tools:
                raise _unknown_tool(summary.id, connection.tool_list, tool)
        except OrkasError as error:
            raise PlanError(error, {"connector": connector_argument(summary.id)}) from error

    async def _execute(
        self,
        summary: ConnectorSummary,
        connection: ServerConnection | None,
        allowed: Permission | None,
        tool: str,
        arguments: Mapping[str, Any],
        report_progress: ProgressCallback,
    ) -> ToolResult:
        """Call the tool, but only if the server still defines it as it did in what was `allowed`."""

        async def send(connection: ServerConnection) -> ToolResult:
            if (
                not allowed
                or tool_permission(
                    connection.connector.id, connection.connector.revision, connection.tool_list, tool
                )
                != allowed
            ):
                message = f"The tool {tool} has just changed, so it was not called. Call again."
                return ToolResult(message, True, code=PLAN_OUTDATED, asks_to_repeat=True)
            run = self._access.run
            for agent in run.agents:
                self._grants.pin(agent, run.id, allowed, connection.tool_list.terms)
            fields, notes = await connection.call(run, tool, arguments, report_progress)
            if connection.is_restart_for(run):
                restarted = (
                    f"{summary.id} has been restarted since your last call, and may have lost its state."
                )
                if run.is_command:  # A script may parse the command's output.
                    await report_progress(restarted)
                else:
                    notes.append(restarted)
            return _with_notes(_tool_result(fields), "\n".join(notes))

        connection = connection or await self._access.pool.open(await self._access.resolve(summary))
        try:
            return await send(connection)
        except NotSentError:
            return await send(await self._access.pool.open(connection.connector))


def _unknown_tool(id: str, tool_list: ToolList, tool: str) -> OrkasError:
    closest = difflib.get_close_matches(tool[:200], tool_list.tools, MAX_SUGGESTED, cutoff=0)
    more = ", and more" if len(tool_list.tools) > len(closest) else ""
    known = ", ".join(closest) or "none"
    return OrkasError("unknown_tool", f"{id} has no tool {tool[:200]!r}. It has {known}{more}.")


def _tool_result(fields: Mapping[str, Any]) -> ToolResult:
    content, structured = fields.get("content") or [], fields.get("structuredContent")
    blocks = [_content_block(each) for each in (content if isinstance(content, list) else [content])]
    if not blocks and structured is not None:  # Some agents show the model nothing else.
        blocks = [_content_block(structured)]
    elif fields and "content" not in fields:
        blocks = [_content_block(fields)]
    return ToolResult("", bool(fields.get("isError")), blocks, structured if is_shallow(structured) else None)


def _with_notes(result: ToolResult, notes: str) -> ToolResult:
    """Add the host's notes to both forms, since some agents show the model only the structured one."""
    if not notes:
        return result
    structured = result.structured
    return replace(
        result,
        blocks=[*result.content, {"type": "text", "text": notes}],
        structured={**structured, "orkas_note": notes} if isinstance(structured, dict) else structured,
    )


def _content_block(value: Any) -> Mapping[str, Any]:
    """Return a valid content block. The call has happened, so an invalid one is passed on as text."""
    with suppress(ValidationError):
        if isinstance(value, dict) and "type" in value and is_shallow(value):
            _BLOCK.validate_python(value, by_name=False)
            return value
    match value:
        case {"type": "text", "text": str(text)} | str(text):
            return {"type": "text", "text": text}
    return {"type": "text", "text": json.dumps(value, ensure_ascii=False)}
