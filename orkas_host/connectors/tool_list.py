"""What a connector offers. The last list is kept on disk, so that a search need not start the server."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.stored import expect, read_stored, write_stored

FORMAT = 1

Definition = Mapping[str, Any]
"""A tool, as MCP has it."""

_AGREED_TO = ("title", "description", "inputSchema", "outputSchema", "annotations")


@dataclass(frozen=True)
class ToolList:
    tools: Mapping[str, Definition]
    instructions: str = ""

    @cached_property
    def terms(self) -> dict[str, str]:
        """Each definition as a text, in lines that can be compared."""
        return {name: _text(tool) for name, tool in self.tools.items()}

    def is_destructive(self, tool: str) -> bool:
        return self.tools[tool].get("annotations", {}).get("destructiveHint") is True


def cached(folders: Folders, id: str, revision: str) -> ToolList | None:
    def parse(fields: dict[str, Any]) -> ToolList | None:
        listing = ToolList(expect(dict, fields["tools"]), expect(str, fields["instructions"]))
        return listing if fields["revision"] == revision else None

    with suppress(OSError, OrkasError):
        return read_stored(file_of(folders, id), FORMAT, parse)
    return None


def remember(folders: Folders, id: str, revision: str, listing: ToolList) -> None:
    if listing != cached(folders, id, revision):
        with suppress(OSError):
            fields = {"revision": revision, "tools": listing.tools, "instructions": listing.instructions}
            write_stored(file_of(folders, id), FORMAT, fields)


def description_of(tool: Definition) -> str:
    """On one line."""
    return " ".join(tool.get("description", "").split())


def file_of(folders: Folders, id: str) -> Path:
    return folders.tool_lists / f"{id}.json"


def _text(tool: Definition) -> str:
    agreed = {name: tool[name] for name in _AGREED_TO if name in tool}
    return json.dumps(agreed, ensure_ascii=False, indent=1, sort_keys=True)
