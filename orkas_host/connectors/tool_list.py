"""Holds a connector's tools. The last list is stored, so a search or a plan need not start the server."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.safety.permissions.tool_sets import DESTRUCTIVE, OTHER, READ_ONLY

FORMAT = 1

Definition = Mapping[str, Any]
"""A definition is a tool in MCP's JSON form."""

_AGREED_TO = ("title", "description", "inputSchema", "outputSchema", "annotations")


@dataclass(frozen=True)
class ToolList:
    tools: Mapping[str, Definition]
    instructions: str = ""

    @cached_property
    def terms(self) -> dict[str, str]:
        """Return each definition as the text that a grant is held to, in lines that can be compared."""
        return {name: _terms_text(tool) for name, tool in self.tools.items()}

    @cached_property
    def groups(self) -> dict[str, str]:
        return {name: _group_of(tool.get("annotations", {})) for name, tool in self.tools.items()}

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.tools).encode()).hexdigest()

    def is_destructive(self, tool: str) -> bool:
        return self.groups[tool] == DESTRUCTIVE


def stored_tool_list(folders: Folders, id: str, revision: str) -> ToolList | None:
    with suppress(OSError, OrkasError):
        status = os.stat(path := tool_list_path(folders, id))
        stored_revision, tool_list = _reader_for(path)(status.st_ino, status.st_size, status.st_ctime_ns)
        return tool_list if stored_revision == revision else None
    return None


@lru_cache(maxsize=1024)
def _reader_for(path: Path) -> Callable[..., tuple[object, ToolList]]:
    """Every search needs every list, so each is parsed once for each version of its file."""

    def parse(fields: dict[str, Any]) -> tuple[object, ToolList]:
        return fields["revision"], ToolList(
            expect(dict, fields["tools"]), expect(str, fields["instructions"])
        )

    return lru_cache(maxsize=1)(lambda *_version: read_stored(path, FORMAT, parse))


def store_tool_list(folders: Folders, id: str, revision: str, tool_list: ToolList) -> None:
    if tool_list != stored_tool_list(folders, id, revision):
        with suppress(OSError):
            fields = {"revision": revision, "tools": tool_list.tools, "instructions": tool_list.instructions}
            write_stored(tool_list_path(folders, id), FORMAT, fields)


def description_of(tool: Definition) -> str:
    """Return the tool's description on one line."""
    return " ".join(tool.get("description", "").split())


def tool_list_path(folders: Folders, id: str) -> Path:
    return folders.tool_lists / f"{id}.json"


def _group_of(hints: Mapping[str, Any]) -> str:
    if hints.get("destructiveHint") is True:
        return DESTRUCTIVE
    return READ_ONLY if hints.get("readOnlyHint") is True else OTHER


def _terms_text(tool: Definition) -> str:
    agreed = {name: tool[name] for name in _AGREED_TO if name in tool}
    return json.dumps(agreed, ensure_ascii=False, indent=1, sort_keys=True)
