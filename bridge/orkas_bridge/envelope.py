"""Reads a JSON-RPC message's id and method without parsing its body, using the standard library alone."""

import json
import re
from typing import Any, NamedTuple

MAX_MESSAGE = 64 << 20
TOO_LONG = f"A message may have up to {MAX_MESSAGE >> 20} MiB."
EDGE_BYTES = 2048

# A message has one large member, so the others are at its start or its end. These patterns are
# compiled on first use, which most relays never come to.
_MEMBER = rb'\s*"(?:jsonrpc|id|method)"\s*:\s*(?:-?\d+|"(?:[^"\\]|\\.)*")\s*'
_LEADING = rb"\s*\{(%s(?:,%s)*)," % (_MEMBER, _MEMBER)
_TRAILING = rb",(%s(?:,%s)*)\}\s*\Z" % (_MEMBER, _MEMBER)

RequestId = int | str


class Envelope(NamedTuple):
    id: RequestId | None = None
    method: str | None = None
    is_error: bool = False
    cancels: RequestId | None = None


def read_envelope(line: bytes | bytearray) -> Envelope:
    """Return an empty envelope for a line that is no message."""
    if len(line) > 2 * EDGE_BYTES and (envelope := read_edges(line)).id is not None:
        return envelope
    return _parse(line)


def read_edges(line: bytes | bytearray) -> Envelope:
    """Look only at the first and last `EDGE_BYTES`, so the middle of the line may be missing."""
    found = re.match(_LEADING, line[:EDGE_BYTES]), re.search(_TRAILING, line[-EDGE_BYTES:])
    return _parse(b"{%s}" % b",".join(match[1] for match in found if match))


def _parse(line: bytes | bytearray) -> Envelope:
    try:
        fields = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return Envelope()
    if not isinstance(fields, dict):
        return Envelope()
    method, params = fields.get("method"), fields.get("params")
    is_cancellation = method == "notifications/cancelled" and isinstance(params, dict)
    return Envelope(
        _as_id(fields.get("id")),
        method if isinstance(method, str) else None,
        "error" in fields,
        _as_id(fields["params"].get("requestId")) if is_cancellation else None,
    )


def _as_id(value: Any) -> RequestId | None:
    return value if isinstance(value, RequestId) else None
