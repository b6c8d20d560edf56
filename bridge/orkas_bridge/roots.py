"""Asks the agent for its roots, since an editor does not start a user's server in the folder that is open."""

import json
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from orkas_bridge.envelope import Envelope, RequestId, read_envelope

ANSWER_SECONDS = 5

_ID = "orkas-roots"
_LIST = {"method": "roots/list"}
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_CAN_ASK_FOR_INPUT = ("tools/call", "prompts/get", "resources/read")

OnRoots = Callable[[list[str]], None]
"""This gets the roots that are folders on this machine, in the agent's order."""


class RootsRequester:
    """Stands between the agent and the relay, and holds messages back so that none meets the wrong folder."""

    def __init__(
        self,
        forward: Callable[[bytes], None],
        write: Callable[[RequestId | None, Mapping[str, Any]], None],
        on_roots: OnRoots,
    ) -> None:
        self._forward = forward
        self._write = write
        self._on_roots = on_roots
        self._has_roots = self._is_settled = self._has_answered = False
        self._held: list[bytes] | None = None
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def handle(self, line: bytes) -> None:
        with self._lock:
            id, method, *_ = read_envelope(line) if self._has_roots or b'"roots"' in line else Envelope()
            if id == _ID and method is None:
                self.release(_at(line, "result"))
            elif self._held is not None:
                self._held.append(line)
            elif method in _CAN_ASK_FOR_INPUT and not (self._has_roots or self._is_settled):
                self._handle_stateless(line, id)
            else:
                self._forward(line)
                self._follow_handshake(line, method)

    def release(self, answer: Any = None) -> None:
        """Pass on what was held back. Some agents offer roots, and never answer."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._take(answer)
            held, self._held = self._held or [], None
            for line in held:
                self.handle(line)

    def _follow_handshake(self, line: bytes, method: str | None) -> None:
        if method == "initialize":
            self._has_roots = _at(line, "params", "capabilities", "roots") is not None
        elif self._has_roots and method in ("notifications/initialized", "notifications/roots/list_changed"):
            self._held = []
            self._write(_ID, _LIST)
            self._timer = threading.Timer(ANSWER_SECONDS, self.release)
            self._timer.daemon = True
            self._timer.start()

    def _handle_stateless(self, line: bytes, id: RequestId | None) -> None:
        """In this protocol a server asks by a call's result, and the agent repeats the call with that."""
        if (answer := _at(line, "params", "inputResponses", _ID)) is not None:
            self._take(answer)
        elif _at(line, "params", "_meta", _CAPABILITIES, "roots") is not None:
            self._write(id, {"result": {"resultType": "input_required", "inputRequests": {_ID: _LIST}}})
            return
        self._is_settled = True
        self._forward(line)

    def _take(self, answer: Any) -> None:
        """Without a list the last one holds. If there has been none, nothing is open."""
        roots = answer.get("roots") if isinstance(answer, dict) else None
        if not isinstance(roots, list):
            if self._has_answered:
                return
            roots = []
        self._has_answered = True
        uris = (each.get("uri") for each in roots if isinstance(each, dict))
        self._on_roots([path for uri in uris if isinstance(uri, str) and os.path.isdir(path := _path(uri))])


def _path(uri: str) -> str:
    """VS Code names a folder in WSL or over ssh by a scheme of its own."""
    scheme, _, rest = uri.partition("://")
    is_here = scheme in ("file", "vscode-remote")
    return unquote("/" + rest.partition("/")[2], errors="surrogateescape") if is_here else ""


def _at(line: bytes, *keys: str) -> Any:
    try:
        value = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
