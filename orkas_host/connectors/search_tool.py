"""`search_connector_tools`. It answers from the lists that it has, and starts only servers never listed."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.text import shorten
from orkas_host.connectors.access import ConnectorAccess, meaning_of
from orkas_host.connectors.store import ConnectorSummary
from orkas_host.connectors.tool_index import Found, ToolIndex
from orkas_host.connectors.tool_list import Definition, ToolList, cached, description_of
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.safety.sanitize import cleaned_text
from orkas_host.search.embedding import SearchOptions
from orkas_skills import paging

RESULTS = 8
ROOM = 24_000
"""Bytes for the tools in one answer. The best match is given whole, in pages if need be."""
STRAGGLER_SECONDS = 3
"""How long one server's start may hold up an answer about the others."""

_STARTING = "It is still starting. Search it by name, or again later."
_FOR_SCHEMAS = "Search for a tool's name to get its input schema."
_FOR_THE_REST = "Search by keywords, or in one connector, for those that are not named."
_OFFSET = re.compile(r"\boffset:([0-9]{1,9})\s*$")


class SearchConnectorTools:
    def __init__(self, access: ConnectorAccess, index: ToolIndex, means: Callable[[], SearchOptions]) -> None:
        self._access = access
        self._index = index
        self._means = means

    async def plan(self, query: str = "", connector: str = "") -> Plan:
        if not connector:
            return Plan(lambda _tell: self._search(query, self._access.searchable()))
        named = self._access.find(connector)
        meanings = {"connector": meaning_of(named.id)}
        return Plan(lambda _tell: self._search(query, [named], is_named=True), meanings)

    async def _search(
        self, query: str, among: Sequence[ConnectorSummary], *, is_named: bool = False
    ) -> ToolResult:
        listings, problems = await self._listings(among)
        if is_named and problems:
            return ToolResult(problems[among[0].id], is_error=True)
        continued = _OFFSET.search(query)
        query, offset = (query[: continued.start()].strip(), int(continued[1])) if continued else (query, 0)
        everything = [(id, tool) for id in sorted(listings) for tool in listings[id].tools.values()]
        ranked = partial(self._index.search, listings, query, RESULTS, self._means())
        answer = (
            await run_sync(_matches, query, everything, ranked) if query.strip() else _overview(everything)
        )
        if is_named and (instructions := listings[among[0].id].instructions) and not query.strip():
            answer["instructions"] = shorten(instructions, ROOM // 6)
        if problems:
            answer["unavailable"] = {id: shorten(text, 600) for id, text in problems.items()}
        if not among:
            answer["note"] = "There are no connectors. The user can add one with `orkas mcp add`."
        return ToolResult(await run_sync(_page, answer, offset))

    async def _listings(
        self, among: Sequence[ConnectorSummary]
    ) -> tuple[dict[str, ToolList], dict[str, str]]:
        pool, folders = self._access.pool, self._access.connectors.folders
        known = await run_sync(lambda: {each.id: cached(folders, each.id, each.revision) for each in among})
        listings = {id: listing for id, listing in known.items() if listing}
        problems = {id: _STARTING for id, listing in known.items() if not listing}

        async def fetch(summary: ConnectorSummary) -> None:
            try:
                target = await self._access.target(summary)
                if summary.id in listings and not pool.runs(target):
                    return
                with anyio.move_on_after(0.1 if listings and pool.is_slow(target) else math.inf):
                    listings[summary.id] = (await pool.open(target)).listing
                    problems.pop(summary.id, None)
                    patience.deadline = min(patience.deadline, anyio.current_time() + STRAGGLER_SECONDS)
            except (OrkasError, OSError) as error:
                if summary.id in problems:
                    problems[summary.id] = describe(error)

        with anyio.move_on_after(STRAGGLER_SECONDS if listings else math.inf) as patience:
            async with anyio.create_task_group() as tasks:
                for summary in among:
                    if summary.id in problems or summary.id in pool.running:
                        tasks.start_soon(fetch, summary)
        return listings, problems


def _page(answer: Mapping[str, Any], offset: int) -> str:
    """The tools come last, so that the first page has all that is said about them."""
    fields = sorted(answer.items(), key=lambda field: field[0] in ("tools", "tool_names"))
    text = cleaned_text(json.dumps(dict(fields), ensure_ascii=False))
    return paging.page_of_text(text, offset, str, lambda end: f"offset:{end} added to the same query")


def _size(value: object) -> int:
    return paging.size_of(json.dumps(value, ensure_ascii=False))


def _matches(
    query: str, everything: Sequence[Found], ranked: Callable[[], Sequence[Found]]
) -> dict[str, Any]:
    best = [found for found in everything if found[1]["name"] == query.strip()] or ranked()
    tools: list[Mapping[str, Any]] = []
    room = ROOM
    for id, tool in best:
        room -= _size(whole := _whole(id, tool))
        tools.append(whole if room > 0 or not tools else _brief(id, tool, 200))
    return {"tools": tools, **({"note": _FOR_SCHEMAS} if room <= 0 and len(tools) > 1 else {})}


def _overview(everything: Sequence[Found]) -> dict[str, Any]:
    """Descriptions shrink as tools grow in number, then go, and last some names go too."""
    for width in (300, 100, 50):
        tools = [_brief(id, tool, width) for id, tool in everything]
        if _size(tools) <= ROOM:
            return {"tools": tools, **({"note": _FOR_SCHEMAS} if tools else {})}
    names: dict[str, list[str]] = {}
    for id, tool in everything:
        names.setdefault(id, []).append(tool["name"])
    shares = {id: shorten(", ".join(some), ROOM // len(names)) for id, some in names.items()}
    rest = f" {_FOR_THE_REST}" if any(share.endswith("...") for share in shares.values()) else ""
    return {"tool_names": shares, "note": f"There are {len(everything):,} tools. {_FOR_SCHEMAS}{rest}"}


def _brief(id: str, tool: Definition, width: int) -> dict[str, Any]:
    description = shorten(description_of(tool), width)
    return {"connector": id, "tool": tool["name"], "description": description}


def _whole(id: str, tool: Definition) -> Mapping[str, Any]:
    parts = {name: tool[name] for name in ("description", "inputSchema", "annotations") if name in tool}
    return {"connector": id, "tool": tool["name"], **parts}
