"""Asking the service to talk to a connector's server. Only the user can log in or out."""

from collections.abc import Callable
from pathlib import Path

from orkas_host.client.requests import Fields, run_operation
from orkas_host.connectors.store import Connectors
from orkas_host.safety.permissions.callers import require_user

OnEvent = Callable[[Fields], None]


def list_tools(
    connectors: Connectors, name: str, workspace: Path, on_event: OnEvent, *, can_ask: bool = True
) -> Fields:
    return _send(connectors, name, {"tools": name, "can_ask": can_ask}, workspace, on_event)


def try_server(connectors: Connectors, name: str, workspace: Path, *, can_ask: bool) -> None:
    """Start a server, list its tools and stop it, so that it holds no port when an agent starts it."""
    _send(connectors, name, {"tools": name, "can_ask": can_ask, "then_stop": True}, workspace, lambda _: None)


def call_tool(
    connectors: Connectors, call: Fields, workspace: Path, on_event: OnEvent, *, can_ask: bool
) -> Fields:
    """Make the call, which names a `connector`, a `tool` and its `arguments`."""
    return _send(connectors, call["connector"], {"call": call, "can_ask": can_ask}, workspace, on_event)


def log_in(connectors: Connectors, name: str, on_event: OnEvent) -> Fields:
    require_user(connectors.folders, "log in to a connector")
    return _send(connectors, name, {"login": name}, Path.cwd(), on_event)


def log_out(connectors: Connectors, name: str, on_event: OnEvent) -> Fields:
    require_user(connectors.folders, "log out of a connector")
    return _send(connectors, name, {"logout": name}, Path.cwd(), on_event)


def _send(connectors: Connectors, name: str, request: Fields, workspace: Path, on_event: OnEvent) -> Fields:
    connectors.find(name)  # A mistyped name need not wait for the service to start.
    return run_operation(connectors.folders, connectors.agent, workspace, request, on_event)
