"""The Connectors page: each connector's health, tools and log."""

from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.operation_log import OperationLog
from orkas_host.base.text import pluralize
from orkas_host.client import requests
from orkas_host.connectors import placeholders
from orkas_host.connectors.display import describe_config
from orkas_host.connectors.health import ServerHealth
from orkas_host.connectors.log import last_lines
from orkas_host.connectors.store import ConnectorSummary
from orkas_host.connectors.tool_list import description_of, stored_tool_list
from orkas_host.console.api.operations import dismiss_earlier
from orkas_host.console.api.packages import secrets_of
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.operations import connector_changes, connector_requests
from orkas_host.operations.secrets import Secrets
from orkas_host.safety.permissions.runs import USER

LOG_LINES = 200


def listing(context: RequestContext) -> Fields:
    running = _running(context)
    return {"connectors": [_card(context, each, running) for each in context.connectors.all()]}


def show(context: RequestContext, id: str) -> Fields:
    summary, names = context.connectors.find(id), []
    try:
        config = context.connectors.open(summary.id).stored.config
        lines, names = describe_config(config), placeholders.placeholder_names(config)
    except OrkasError as error:
        lines = (describe_error(error),)
    known = stored_tool_list(context.folders, summary.id, summary.revision)
    tools = known and [
        {"name": name, "description": description_of(tool), "is_destructive": known.is_destructive(name)}
        for name, tool in known.tools.items()
    ]
    return _card(context, summary, _running(context)) | {
        "config": lines,
        "placeholders": names,
        "secrets": secrets_of(summary.id, Secrets(context.connectors).hosts()),
        "listed": tools,
        "log": last_lines(context.folders, summary.id, LOG_LINES),
    }


async def check(context: RequestContext, id: str) -> Fields:
    dismiss_earlier(context)
    context.in_background(partial(run_sync, partial(_check, context, id), abandon_on_cancel=True))
    return {}


def switch(context: RequestContext, id: str, enabled: bool) -> Fields:
    id = connector_changes.set_enabled(context.connectors, id, enabled=enabled)
    return {"said": f"{'Enabled' if enabled else 'Disabled'} {id}."}


def remove(context: RequestContext, id: str) -> Fields:
    removed = connector_changes.remove(context.connectors, id, lambda _loss: None)  # The page has asked.
    return {"said": f"Removed {removed}."}


def _check(context: RequestContext, id: str) -> None:
    with OperationLog(context.folders).running(f"mcp tools {id}", USER) as finish:
        try:
            reply = connector_requests.list_tools(
                context.connectors, id, context.workspace, lambda _event: None
            )
        except (OrkasError, OSError) as error:
            finish("failed", describe_error(error).splitlines()[:1])
        else:
            finish("done", [f"{id} answers, with {pluralize(len(reply['tools']), 'tool')}."])


def _running(context: RequestContext) -> set[str]:
    return set((requests.status(context.folders) or {}).get("connectors", ()))


def _card(context: RequestContext, summary: ConnectorSummary, running: set[str]) -> dict[str, object]:
    known = stored_tool_list(context.folders, summary.id, summary.revision)
    failure = ServerHealth(context.folders, summary.id).failure(summary.revision) if summary.enabled else None
    states = {
        "disabled": not summary.enabled,
        "failing": failure,
        "running": summary.id in running,
        "starts on demand": known,
    }
    return {
        "id": Name(summary.id),
        "health": next((state for state, holds in states.items() if holds), "never started"),
        "failure": failure,
        "transport": summary.transport,
        "enabled": summary.enabled,
        "package": summary.package,
        "projects": summary.projects,
        "tools": len(known.tools) if known else None,
    }


ROUTES: Routes = {
    "GET /connectors": listing,
    "GET /connectors/show": show,
    "POST /connectors/check": check,
    "POST /connectors/switch": switch,
    "POST /connectors/remove": remove,
}
