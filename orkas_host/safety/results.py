"""What is done to every result before an agent gets it: secrets are masked, and text stays text."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from orkas_host.base.masking import masked, masked_bytes, with_each_text
from orkas_host.base.text import inert, inert_data
from orkas_host.engine.tools import ToolResult


def cleaned(result: ToolResult) -> ToolResult:
    blocks = None if result.blocks is None else [*map(_block, result.blocks)]
    structured = with_each_text(_data, result.structured)
    return ToolResult(cleaned_text(result.text), result.is_error, blocks, structured, result.code)


def cleaned_text(text: str) -> str:
    return inert(masked(text))


def _block(block: Mapping[str, Any]) -> dict[str, Any]:
    """Images, sound and binary resources are in base64, where a secret would not be recognised."""
    return {_data(name): _field(name, value) for name, value in block.items()}


def _field(name: str, value: Any) -> Any:
    if name == "resource" and isinstance(value, dict):
        return _block(value)
    if name in ("blob", "data") and isinstance(value, str):
        with suppress(ValueError):
            return base64.b64encode(masked_bytes(base64.b64decode(value, validate=True))).decode()
    return with_each_text(_data, value)


def _data(text: str) -> str:
    return inert_data(masked(text))
