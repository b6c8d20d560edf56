"""What plugins, and programs that embed the host, may import. All else can move from release to release."""

from orkas_host.agent.conversations import Order
from orkas_host.app.host import Host
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.engine import events
from orkas_host.engine.hooks import HaltError
from orkas_host.engine.model import Input, Provider, ProviderError, Request
from orkas_host.engine.scopes import Scope
from orkas_host.engine.tools import Call, Signature, ToolResult

__all__ = [
    "Call",
    "Folders",
    "HaltError",
    "Host",
    "Input",
    "Order",
    "OrkasError",
    "Provider",
    "ProviderError",
    "Request",
    "Scope",
    "Signature",
    "ToolResult",
    "events",
]
