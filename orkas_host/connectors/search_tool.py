"""Implements `search_connector_tools`. It answers from stored lists, and starts only servers never listed."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.text import shorten
from orkas_host.connectors.access import ConnectorAccess
from orkas_host.connectors.permissions import connector_argument
from orkas_host.connectors.store import ConnectorSummary
from orkas_host.connectors.tool_index import ToolIndex, ToolMatch
from orkas_host.connectors.tool_list import Definition, ToolList, description_of, stored_tool_list
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.search.embedding import SearchOptions
from orkas_skills import paging

MAX_RESULTS = 8
MAX_BYTES = 24_000
"""The tools in one answer get this many bytes. The best match is given whole, in pages if need be."""
SLOW_START_SECONDS = 3
"""One server's start may hold up an answer about the others for this long."""

_STARTING = "It is still starting. Search it by name, or again later."
_SCHEMA_HINT = "Search for a tool's name to get its input schema."
_TRUNCATED_HINT = "Search by keywords, or in one connector, for those that are not named."
_OFFSET = re.compile(r"\boffset:([0-9]{1,9})\s*$")


class SearchConnectorTools:
    def __init__(
        self, access: ConnectorAccess, index: ToolIndex, options: Callable[[], SearchOptions]
    ) -> None:
        self._access = access
        self._index = index
        self._options = options

    async def plan(self, query: str = "", connector: str = "") -> Plan:
        if not connector:
            return Plan(lambda _report_progress: self._search(query, self._access.searchable()))
        named = self._access.find(connector)
        resolved = {"connector": connector_argument(named.id)}
        return Plan(lambda _report_progress: self._search(query, [named], is_named=True), resolved)

    async def _search(
        self, query: str, among: Sequence[ConnectorSummary], *, is_named: bool = False
    ) -> ToolResult:
        tool_lists, problems = await self._tool_lists(among)
        if is_named and problems:
            return ToolResult(problems[among[0].id], is_error=True)
        continued = _OFFSET.search(query)
        query, offset = (query[: continued.start()].strip(), int(continued[1])) if continued else (query, 0)
        ranked = partial(self._index.search, tool_lists, query, MAX_RESULTS, self._options())
        answer = (
            await run_sync(_matches, query, tool_lists, ranked) if query.strip() else _overview(tool_lists)
        )
        if is_named and (instructions := tool_lists[among[0].id].instructions) and not query.strip():
            answer["instructions"] = shorten(instructions, MAX_BYTES // 6)
        if problems:
            answer["unavailable"] = {id: shorten(text, 600) for id, text in problems.items()}
        if not among:
            answer["note"] = "There are no connectors. The user can add one with `orkas mcp add`."
        return ToolResult(await run_sync(_page, answer, offset))

    async def _tool_lists(
        self, among: Sequence[ConnectorSummary]
    ) -> tuple[dict[str, ToolList], dict[str, str]]:
        pool, folders = self._access.pool, self._access.connectors.folders
        known = await run_sync(
            lambda: {each.id: stored_tool_list(folders, each.id, each.revision) for each in among}
        )
        tool_lists = {id: tool_list for id, tool_list in known.items() if tool_list}
        problems = {id: _STARTING for id, tool_list in known.items() if not tool_list}

        async def fetch(summary: ConnectorSummary) -> None:
            try:
                target = await self._access.resolve(summary)
                if summary.id in tool_lists and not pool.is_running(target):
                    return
                with anyio.move_on_after(0.1 if tool_lists and pool.is_slow(target) else math.inf):
                    tool_lists[summary.id] = (await pool.open(target)).tool_list
                    problems.pop(summary.id, None)
                    timeout.deadline = min(timeout.deadline, anyio.current_time() + SLOW_START_SECONDS)
            except (OrkasError, OSError) as error:
                if summary.id in problems:
                    problems[summary.id] = describe_error(error)

        with anyio.move_on_after(SLOW_START_SECONDS if tool_lists else math.inf) as timeout:
            async with anyio.create_task_group() as tasks:
                for summary in among:
                    if summary.id in problems or summary.id in pool.running:
                        tasks.start_soon(fetch, summary)
        return tool_lists, problems


def _page(answer: Mapping[str, Any], offset: int) -> str:
    """Return a page of the answer. The tools come last, so that the first page has the notes about them."""
    fields = sorted(answer.items(), key=lambda field: field[0] in ("tools", "tool_names"))
    text = sanitize_text(json.dumps(dict(fields), ensure_ascii=False))
    return paging.page_of_text(text, offset, str, lambda end: f"offset:{end} added to the same query")


def _size(value: object) -> int:
    return paging.size_of(json.dumps(value, ensure_ascii=False))


def _matches(
    query: str, tool_lists: Mapping[str, ToolList], ranked: Callable[[], Sequence[ToolMatch]]
) -> dict[str, Any]:
    named = ((id, tool_lists[id].tools.get(query.strip())) for id in sorted(tool_lists))
    best = [(id, tool) for id, tool in named if tool] or ranked()
    tools: list[Mapping[str, Any]] = []
    bytes_left = MAX_BYTES
    for id, tool in best:
        bytes_left -= _size(entry := _full_entry(id, tool))
        tools.append(entry if bytes_left > 0 or not tools else _short_entry(id, tool, 200))
    return {"tools": tools, **({"note": _SCHEMA_HINT} if bytes_left <= 0 and len(tools) > 1 else {})}


def _overview(tool_lists: Mapping[str, ToolList]) -> dict[str, Any]:
    """List all tools. As they grow in number, descriptions shrink, then go, and last some names go too."""
    all_tools = [(id, tool) for id in sorted(tool_lists) for tool in tool_lists[id].tools.values()]
    for width in (300, 100, 50):
        tools = [_short_entry(id, tool, width) for id, tool in all_tools]
        if _size(tools) <= MAX_BYTES:
            return {"tools": tools, **({"note": _SCHEMA_HINT} if tools else {})}
    names: dict[str, list[str]] = {}
    for id, tool in all_tools:
        names.setdefault(id, []).append(tool["name"])
    shares = {id: shorten(", ".join(tool_names), MAX_BYTES // len(names)) for id, tool_names in names.items()}
    rest = f" {_TRUNCATED_HINT}" if any(share.endswith("...") for share in shares.values()) else ""
    return {"tool_names": shares, "note": f"There are {len(all_tools):,} tools. {_SCHEMA_HINT}{rest}"}


def _short_entry(id: str, tool: Definition, width: int) -> dict[str, Any]:
    description = shorten(description_of(tool), width)
    return {"connector": id, "tool": tool["name"], "description": description}


def _full_entry(id: str, tool: Definition) -> Mapping[str, Any]:
    parts = {name: tool[name] for name in ("description", "inputSchema", "annotations") if name in tool}
    return {"connector": id, "tool": tool["name"], **parts}
