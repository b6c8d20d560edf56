"""`call_connector_tool`."""

import difflib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from mcp.types import ContentBlock
from pydantic import TypeAdapter, ValidationError

from orkas_host.base.errors import OrkasError
from orkas_host.base.text import shorten
from orkas_host.connectors.access import CALL, ConnectorAccess, meaning_of
from orkas_host.connectors.connection import NotSentError, ServerConnection
from orkas_host.connectors.resolved import ResolvedConnector
from orkas_host.connectors.store import ConnectorSummary
from orkas_host.connectors.tool_list import ToolList, description_of
from orkas_host.engine.tools import (
    Permission,
    Plan,
    PlanError,
    ProgressCallback,
    ResolvedArgument,
    ToolResult,
)
from orkas_host.safety.permissions.grants import CONNECTOR, Grants, connector_subject
from orkas_host.safety.sanitize import is_shallow

MAX_SUGGESTED = 15
MAX_DESCRIPTION = 400

_BLOCK = TypeAdapter[ContentBlock](ContentBlock)


class CallConnectorTool:
    def __init__(self, access: ConnectorAccess) -> None:
        self._access = access
        self._grants = Grants(access.connectors.folders)

    async def plan(self, connector: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Plan:
        summary = self._access.find(connector)
        try:
            return await self._plan(summary, connector, tool, arguments or {})
        except OrkasError as error:
            raise PlanError(error, {"connector": meaning_of(summary.id)}) from error

    async def _plan(
        self, summary: ConnectorSummary, connector: str, tool: str, arguments: Mapping[str, Any]
    ) -> Plan:
        """It starts the server, since consent is to the tool as the server defines it now."""
        meanings = {"connector": meaning_of(summary.id), "tool": ResolvedArgument((tool,))}
        if (link := self._access.ready_link(summary)) is None or tool not in link.listing.tools:
            given = {"connector": connector, "tool": tool, "arguments": arguments}
            if reason := self._access.denial(CALL, given, meanings):
                return Plan(partial(_refuse, reason), meanings)
            link = await self._link_with(tool, await self._access.target(summary))
        need = _need(link.target, link.listing, tool)
        return Plan(partial(self._execute, link, need, tool, arguments), meanings, (need,))

    async def _link_with(self, tool: str, target: ResolvedConnector) -> ServerConnection:
        link = await self._access.pool.open(target)
        return link if tool in link.listing.tools else await self._access.pool.open(target, relist=True)

    async def _execute(
        self,
        link: ServerConnection,
        need: Permission,
        tool: str,
        arguments: Mapping[str, Any],
        tell: ProgressCallback,
    ) -> ToolResult:
        run = self._access.run
        for agent in run.agents:
            self._grants.pin(agent, run.id, need, link.listing.terms)
        try:
            return _result(await link.call(tool, arguments, tell))
        except NotSentError:
            link = await self._access.pool.open(link.target)
        if _need(link.target, link.listing, tool) != need:
            raise OrkasError(
                "changed", f"The tool {tool} has just changed, so it was not called. Call again."
            )
        return _result(await link.call(tool, arguments, tell))


async def _refuse(reason: str, _tell: ProgressCallback) -> ToolResult:
    """The policy says so first, unless its rule has gone this very moment."""
    raise OrkasError("refused", reason)


def _need(target: ResolvedConnector, listing: ToolList, tool: str) -> Permission:
    if tool not in listing.tools:
        closest = difflib.get_close_matches(tool[:200], listing.tools, MAX_SUGGESTED, cutoff=0)
        more = ", and more" * (len(listing.tools) > len(closest))
        raise OrkasError(
            "unknown_tool",
            f"{target.id} has no tool {tool[:200]!r}. It has {', '.join(closest) or 'none'}{more}.",
        )
    is_destructive = listing.is_destructive(tool)
    description = shorten(description_of(listing.tools[tool]), MAX_DESCRIPTION)
    return Permission(
        CONNECTOR,
        f"{tool} {'declares itself destructive' if is_destructive else f'can do whatever {target.id} can'}.",
        connector_subject(target.id, tool),
        target.revision,
        details=[f"In its author's words: {description}"] if description else [],
        wider="" if is_destructive else connector_subject(target.id),
        terms={tool: listing.terms[tool]},
    )


def _result(fields: Mapping[str, Any]) -> ToolResult:
    content, structured = fields.get("content") or [], fields.get("structuredContent")
    blocks = [_block(each) for each in (content if isinstance(content, list) else [content])]
    if not blocks and structured is not None:  # Some agents show the model nothing else.
        blocks = [_block(structured)]
    elif fields and "content" not in fields:
        blocks = [_block(fields)]
    return ToolResult("", bool(fields.get("isError")), blocks, structured if is_shallow(structured) else None)


def _block(given: Any) -> Mapping[str, Any]:
    """The call has happened, so as much as can be is passed on, even of what is no valid block."""
    with suppress(ValidationError):
        if (
            isinstance(given, dict)
            and "type" in given
            and is_shallow(given)
            and _BLOCK.validate_python(given, by_name=False)
        ):
            return given
    match given:
        case {"type": "text", "text": str(text)} | str(text):
            return {"type": "text", "text": text}
    return {"type": "text", "text": json.dumps(given, ensure_ascii=False)}
