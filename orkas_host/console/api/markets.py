"""Marketplaces, and the plugins that they list."""

import json
import os
from typing import Any, Literal

from orkas_host.base.errors import OrkasError
from orkas_host.console.api.operations import start_pkg_command
from orkas_host.console.routing import Fields, RequestContext, Routes, file_versions
from orkas_host.packages.registry import Registry
from orkas_host.safety.process.spawn import start_pkg

MAX_LISTED = 300


def listing(context: RequestContext, query: str = "") -> Fields:
    version = file_versions(context.folders.markets.glob("*.json"))
    if not version:
        return {"markets": [], "problems": [], "plugins": []}
    markets = context.cached("markets", version, lambda: _ask_market(context, "list"))
    search = ("search", f"--limit={MAX_LISTED}", "--", query)
    plugins = context.cached("plugins", (version, query), lambda: _ask_market(context, *search))["plugins"]
    installed = {each.record.release.origin.plugin for each in Registry(context.folders).read_all()[0]}
    return {
        "markets": [{"name": each["name"], "plugins": len(each["plugins"])} for each in markets["markets"]],
        "problems": [each["reason"] for each in markets["problems"]],
        "plugins": [each | {"installed": each["id"] in installed} for each in plugins],
    }


async def change(
    context: RequestContext, action: Literal["add", "update", "remove", "install"], name: str
) -> Fields:
    return start_pkg_command(context, "market", action, "--", name.strip())


def _ask_market(context: RequestContext, command: str, *arguments: str) -> dict[str, Any]:
    """Only `orkas-pkg` knows the marketplaces' formats."""
    with start_pkg(["market", command, "--json", *arguments], context.workspace, os.environ) as tree:
        fields: dict[str, Any] = json.loads(tree.process.communicate()[0])
    if "error" in fields:
        raise OrkasError(fields["error"]["code"], fields["error"]["message"])
    return fields


ROUTES: Routes = {"GET /markets": listing, "POST /markets/change": change}
