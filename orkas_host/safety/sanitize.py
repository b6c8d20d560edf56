"""What is done to every result before an agent gets it: secrets are masked, and text stays text."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.base.masking import masked, masked_by_name, masked_bytes, with_each_text
from orkas_host.base.text import inert, inert_data
from orkas_host.engine.tools import ToolResult

MAX_DEPTH = 100
"""The SDK cannot send what is nested much deeper."""
LONG_CHARACTERS = 1 << 18


async def cleaned(result: ToolResult) -> ToolResult:
    """A long one is worked on in a thread, so that other calls go on meanwhile."""
    parts = (block["resource"] if block["type"] == "resource" else block for block in result.content)
    length = sum(len(each) for part in parts for each in part.values() if isinstance(each, str))
    return await run_sync(_cleaned, result) if length > LONG_CHARACTERS else _cleaned(result)


def cleaned_text(text: str) -> str:
    return inert(masked(text))


def is_shallow(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        ]
        if not (level := [item for items in nested for item in items]):
            return True
    return False


def _cleaned(result: ToolResult) -> ToolResult:
    blocks = None if result.blocks is None else [*map(_block, result.blocks)]
    structured = result.structured and with_each_text(_data, masked_by_name(result.structured))
    return ToolResult(
        cleaned_text(result.text),
        result.is_error,
        blocks,
        structured,
        result.code,
        asks_to_repeat=result.asks_to_repeat,
    )


def _block(block: Mapping[str, Any]) -> dict[str, Any]:
    return {inert(name): _field(name, value) for name, value in block.items()}


def _field(name: str, value: Any) -> Any:
    if name in ("type", "annotations", "size"):  # The protocol's own words and numbers.
        return with_each_text(inert, value)
    if name == "resource" and isinstance(value, dict):
        return _block(value)
    if name in ("blob", "data") and isinstance(value, str):  # In base64, a secret would not be recognised.
        with suppress(ValueError):
            return base64.b64encode(masked_bytes(base64.b64decode(value, validate=True))).decode()
    return with_each_text(_data, value)


def _data(text: str) -> str:
    return inert_data(masked(text))
