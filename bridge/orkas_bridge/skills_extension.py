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
from mcp.extensions.skills import types as spec
from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition
from mcp.server import Server, ServerRequestContext

from orkas_bridge.capabilities import Capabilities, SkillFiles, SkillListing

PAGE_SIZE = 200
MAX_DESCRIPTION = 1024

_SCHEME = "skill://"
_MANIFEST = "SKILL.md"

Context = ServerRequestContext[Any, Any]


class SkillsExtension:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    def add_to(self, server: Server[Any]) -> None:
        server.extensions[spec.EXTENSION_ID] = {}
        server.add_request_handler(spec.LIST_SKILLS.name, spec.ListSkillsRequestParams, self.list_skills)
        server.add_request_handler(spec.GET_SKILL.name, spec.GetSkillRequestParams, self.get_skill)

    async def list_skills(self, _: Context, params: spec.ListSkillsRequestParams) -> spec.ListSkillsResult:
        skills, cursor = await self._page(params)
        entries = await anyio.to_thread.run_sync(lambda: [*filter(None, map(self._entry, skills))])
        return spec.ListSkillsResult(skills=entries, next_cursor=cursor)

    async def get_skill(self, _: Context, params: spec.GetSkillRequestParams) -> spec.GetSkillResult:
        entry = await anyio.to_thread.run_sync(lambda: self._entry(self._locate(params.uri)[0]))
        if entry is None or entry.uri != params.uri:
            raise _unknown(params.uri)
        return spec.GetSkillResult(skill=entry)

    async def list_resources(
        self, _: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        skills, cursor = await self._page(params)
        resources = [
            types.Resource(
                uri=_manifest_uri(skill),
                name=skill.id,
                description=skill.description[:MAX_DESCRIPTION],
                mime_type="text/markdown",
            )
            for skill in skills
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
        skills = await anyio.to_thread.run_sync(self._capabilities.skills)
        end = int(cursor) + PAGE_SIZE
        return skills[int(cursor) : end], str(end) if end < len(skills) else None

    def _locate(self, uri: str) -> tuple[SkillListing, str]:
        """Return the skill that `uri` is in, and the file's path inside it."""
        path = unquote(uri.removeprefix(_SCHEME))
        skills = {f"{_uri_prefix(skill.id)}/": skill for skill in reversed(self._capabilities.skills())}
        prefix = max(filter(path.startswith, skills), key=len, default="")
        if not (prefix and uri.startswith(_SCHEME)):
            raise _unknown(uri)
        return skills[prefix], path.removeprefix(prefix)

    def _files(self, skill: SkillListing) -> SkillFiles | None:
        """Return None for a skill over the extension's limits. The tools still reach it."""
        files = self._capabilities.skill_files(skill.id, spec.MAX_RESOURCES_PER_SKILL)
        if files is None:
            return None
        # The extension's URIs cannot hold a backslash or a control character.
        other_files = {
            name: path for name, path in files.other_files.items() if name.isprintable() and "\\" not in name
        }
        size = len(files.manifest) + sum(path.stat().st_size for path in other_files.values())
        return replace(files, other_files=other_files) if size <= spec.MAX_TOTAL_SIZE else None

    def _entry(self, skill: SkillListing) -> spec.Skill | None:
        with suppress(OSError, ValueError):  # One skill that cannot be served must not hide the others.
            if files := self._files(skill):
                return _catalog(skill, files, files.other_files).skills[_manifest_uri(skill)]
        return None

    def _contents(self, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
        skill, path = self._locate(uri)
        files = self._files(skill)
        if files is None or path not in (_MANIFEST, *files.other_files):
            raise _unknown(uri)
        catalog = _catalog(skill, files, {} if path == _MANIFEST else {path: files.other_files[path]})
        content = catalog.files[f"{_uri_prefix(skill.id)}/{path}"]
        mime_type = next(
            each.mime_type for each in catalog.resources.values() if unquote(each.uri) == unquote(uri)
        )
        if isinstance(content, str):
            return types.TextResourceContents(uri=uri, mime_type=mime_type, text=content)
        blob = base64.b64encode(content).decode()
        return types.BlobResourceContents(uri=uri, mime_type=mime_type, blob=blob)


def _catalog(skill: SkillListing, files: SkillFiles, other_files: Mapping[str, Path]) -> SkillCatalog:
    contents = {_MANIFEST: _conforming_manifest(skill, files)}
    contents |= {name: path.read_bytes() for name, path in other_files.items()}
    return SkillCatalog({f"{_uri_prefix(skill.id)}/{name}": content for name, content in contents.items()})


def _conforming_manifest(skill: SkillListing, files: SkillFiles) -> str | bytes:
    """Return the manifest, rewritten if it breaks the specification, since clients drop such a skill."""
    name = _uri_prefix(skill.id).rpartition("/")[2]
    with suppress(ValueError):
        [as_written] = SkillCatalog({f"{name}/{_MANIFEST}": files.manifest}).skills.values()
        if as_written.description.split() == skill.description.split():
            return files.manifest
    description = skill.description[:MAX_DESCRIPTION]
    rewritten = SkillDefinition(name=name, description=description, instructions=files.body)
    return SkillCatalog(rewritten).files[f"{name}/{_MANIFEST}"]


def _manifest_uri(skill: SkillListing) -> str:
    return f"{_SCHEME}{_uri_prefix(skill.id)}/{_MANIFEST}"


@cache
def _uri_prefix(id: str) -> str:
    """Return a skill's path in its URIs. Those take only ASCII names, so any other becomes its hash."""
    return "/".join(
        part if spec.is_skill_name(part) else f"skill-{hashlib.sha256(part.encode()).hexdigest()[:12]}"
        for part in id.split(":")
    )


def _unknown(uri: str) -> MCPError:
    return MCPError(code=types.INVALID_PARAMS, message=f"Unknown skill or file: {uri[:200]}")
