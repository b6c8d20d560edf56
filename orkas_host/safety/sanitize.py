"""Sanitize every result before an agent gets it: mask secrets, and disarm control characters."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.base.masking import map_strings, masked, masked_by_name, masked_bytes
from orkas_host.base.text import escape_controls, escape_controls_keeping_crlf
from orkas_host.engine.tools import ToolResult
from orkas_host.safety.key_files.workspace import find_new_key_files

MAX_DEPTH = 100
"""The MCP SDK cannot send what is nested much deeper."""
LONG_CHARACTERS = 1 << 18


async def sanitize_result(result: ToolResult) -> ToolResult:
    """Sanitize a result. A long one is handled in a thread, so that other calls go on meanwhile."""
    await find_new_key_files()
    parts = (block["resource"] if block["type"] == "resource" else block for block in result.content)
    length = sum(len(value) for part in parts for value in part.values() if isinstance(value, str))
    return await run_sync(_sanitize, result) if length > LONG_CHARACTERS else _sanitize(result)


def sanitize_text(text: str) -> str:
    return escape_controls(masked(text))


def is_shallow(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = [item for item in level if isinstance(item, dict | list)]
        nested = [item.values() if isinstance(item, dict) else item for item in containers]
        if not (level := [item for items in nested for item in items]):
            return True
    return False


def _sanitize(result: ToolResult) -> ToolResult:
    blocks = None if result.blocks is None else [*map(_sanitize_block, result.blocks)]
    structured = result.structured and map_strings(_sanitize_data, masked_by_name(result.structured))
    text, repeats = sanitize_text(result.text), result.asks_to_repeat
    return ToolResult(text, result.is_error, blocks, structured, result.code, asks_to_repeat=repeats)


def _sanitize_block(block: Mapping[str, Any]) -> dict[str, Any]:
    return {escape_controls(name): _sanitize_field(name, value) for name, value in block.items()}


def _sanitize_field(name: str, value: Any) -> Any:
    if name in ("type", "annotations", "size"):  # These hold the protocol's own words and numbers.
        return map_strings(escape_controls, value)
    if name == "resource" and isinstance(value, dict):
        return _sanitize_block(value)
    if name in ("blob", "data") and isinstance(value, str):  # In base64, a secret would not be recognised.
        with suppress(ValueError):
            return base64.b64encode(masked_bytes(base64.b64decode(value, validate=True))).decode()
    return map_strings(_sanitize_data, value)


def _sanitize_data(text: str) -> str:
    return escape_controls_keeping_crlf(masked(text))
