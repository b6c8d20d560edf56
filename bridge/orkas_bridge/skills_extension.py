"""The MCP Skills extension, which serves each skill's files as resources with digests."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import anyio
from mcp import MCPError, types
from mcp.extensions.skills import types as wire
from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition
from mcp.server import Server, ServerRequestContext

from orkas_bridge.capabilities import Capabilities, SkillFiles, SkillListing

PAGE = 200
MAX_DESCRIPTION = 1024

_SCHEME = "skill://"
_MANIFEST = "SKILL.md"

Context = ServerRequestContext[Any, Any]


class SkillsExtension:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    def add_to(self, server: Server[Any]) -> None:
        server.extensions[wire.EXTENSION_ID] = {}
        server.add_method(wire.LIST_SKILLS, self.list_skills)
        server.add_method(wire.GET_SKILL, self.get_skill)

    async def list_skills(self, _: Context, params: wire.ListSkillsRequestParams) -> wire.ListSkillsResult:
        cards, cursor = await self._page(params)
        entries = await anyio.to_thread.run_sync(lambda: [*filter(None, map(self._entry, cards))])
        return wire.ListSkillsResult(skills=entries, next_cursor=cursor)

    async def get_skill(self, _: Context, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
        entry = await anyio.to_thread.run_sync(lambda: self._entry(self._locate(params.uri)[0]))
        if entry is None or entry.uri != params.uri:
            raise _unknown(params.uri)
        return wire.GetSkillResult(skill=entry)

    async def list_resources(
        self, _: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        cards, cursor = await self._page(params)
        resources = [
            types.Resource(
                uri=_manifest_uri(card),
                name=card.id,
                description=card.description[:MAX_DESCRIPTION],
                mime_type="text/markdown",
            )
            for card in cards
        ]
        return types.ListResourcesResult(resources=resources, next_cursor=cursor)

    async def read_resource(
        self, _: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        return types.ReadResourceResult(contents=[await anyio.to_thread.run_sync(self._contents, params.uri)])

    async def _page(
        self, params: types.PaginatedRequestParams | None
    ) -> tuple[Sequence[SkillListing], str | None]:
        cursor = (params and params.cursor) or "0"
        if not (cursor.isdecimal() and len(cursor) < 10):
            raise MCPError(code=types.INVALID_PARAMS, message="Unknown cursor")
        cards = await anyio.to_thread.run_sync(self._capabilities.skills)
        end = int(cursor) + PAGE
        return cards[int(cursor) : end], str(end) if end < len(cards) else None

    def _locate(self, uri: str) -> tuple[SkillListing, str]:
        """The skill that `uri` is in, and the path there."""
        path = unquote(uri.removeprefix(_SCHEME))
        holders = [card for card in self._capabilities.skills() if path.startswith(f"{_prefix(card.id)}/")]
        if not (holders and uri.startswith(_SCHEME)):
            raise _unknown(uri)
        card = max(holders, key=lambda card: len(_prefix(card.id)))
        return card, path.removeprefix(f"{_prefix(card.id)}/")

    def _files(self, card: SkillListing) -> SkillFiles | None:
        """None for a skill over the extension's limits. The tools still reach it."""
        files = self._capabilities.skill_files(card.id, wire.MAX_RESOURCES_PER_SKILL)
        if files is None:
            return None
        # The extension's URIs cannot hold a backslash or a control character.
        others = {
            name: path for name, path in files.others.items() if name.isprintable() and "\\" not in name
        }
        size = len(files.manifest) + sum(path.stat().st_size for path in others.values())
        return replace(files, others=others) if size <= wire.MAX_TOTAL_SIZE else None

    def _entry(self, card: SkillListing) -> wire.Skill | None:
        with suppress(OSError, ValueError):  # One skill that cannot be served must not hide the others.
            if files := self._files(card):
                return _catalog(card, files, files.others).skills[_manifest_uri(card)]
        return None

    def _contents(self, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
        card, path = self._locate(uri)
        files = self._files(card)
        if files is None or path not in (_MANIFEST, *files.others):
            raise _unknown(uri)
        catalog = _catalog(card, files, {} if path == _MANIFEST else {path: files.others[path]})
        content = catalog.files[f"{_prefix(card.id)}/{path}"]
        kind = next(
            each.mime_type for each in catalog.resources.values() if unquote(each.uri) == unquote(uri)
        )
        if isinstance(content, str):
            return types.TextResourceContents(uri=uri, mime_type=kind, text=content)
        return types.BlobResourceContents(uri=uri, mime_type=kind, blob=base64.b64encode(content).decode())


def _catalog(card: SkillListing, files: SkillFiles, others: Mapping[str, Path]) -> SkillCatalog:
    contents = {_MANIFEST: _conforming_manifest(card, files)}
    contents |= {name: path.read_bytes() for name, path in others.items()}
    return SkillCatalog({f"{_prefix(card.id)}/{name}": content for name, content in contents.items()})


def _conforming_manifest(card: SkillListing, files: SkillFiles) -> str | bytes:
    """Clients drop a skill whose frontmatter breaks the specification, so such a skill gets a new one."""
    name = _prefix(card.id).rpartition("/")[2]
    with suppress(ValueError):
        [as_written] = SkillCatalog({f"{name}/{_MANIFEST}": files.manifest}).skills.values()
        if as_written.description.split() == card.description.split():
            return files.manifest
    mended = SkillDefinition(
        name=name, description=card.description[:MAX_DESCRIPTION], instructions=files.body
    )
    return SkillCatalog(mended).files[f"{name}/{_MANIFEST}"]


def _manifest_uri(card: SkillListing) -> str:
    return f"{_SCHEME}{_prefix(card.id)}/{_MANIFEST}"


@cache
def _prefix(id: str) -> str:
    """A skill's path in its URIs. Those take ASCII names only, so any other is replaced by its hash."""
    return "/".join(
        part if wire.is_skill_name(part) else f"skill-{hashlib.sha256(part.encode()).hexdigest()[:12]}"
        for part in id.split(":")
    )


def _unknown(uri: str) -> MCPError:
    return MCPError(code=types.INVALID_PARAMS, message=f"Unknown skill or file: {uri[:200]}")
