"""The Connectors page: adding a connector, and checking its health."""

import shlex
from dataclasses import dataclass, field, replace

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.client import requests
from orkas_host.connectors import catalogue, placeholders, user_input
from orkas_host.connectors.config import ConnectorConfig, transport_of, validate_config
from orkas_host.connectors.display import describe_config
from orkas_host.connectors.log import last_lines
from orkas_host.connectors.stand_ins import with_proposed_hosts
from orkas_host.connectors.store import ConnectorSummary, custom_id
from orkas_host.connectors.tool_list import ToolList, description_of, stored_tool_list
from orkas_host.console.routing import Fields, Name, RequestContext, Routes, as_shown
from orkas_host.operations import connector_changes, connector_requests
from orkas_host.operations.secrets import check_secret, masking_warnings

LOG_LINES = 200


@dataclass(frozen=True, repr=False)
class ConnectorForm:
    name: str
    command: str = ""
    url: str = ""
    is_from_catalogue: bool = False
    lines: str = ""
    """These are a local server's variables or a remote server's headers, one on each line."""
    secrets: dict[str, str] = field(default_factory=dict)


def listing(context: RequestContext) -> Fields:
    running = _running(context)
    summaries, known = context.connectors.all(), catalogue.catalogue_entries()
    cards = [
        _card(each, stored_tool_list(context.folders, each.id, each.revision), running) for each in summaries
    ]
    entries = [{"name": name, "description": entry.description} for name, entry in known.items()]
    return {"connectors": cards, "catalogue": entries}


def preview(context: RequestContext, form: ConnectorForm) -> Fields:
    id, config = _parse_form(context, form)
    return {
        "id": Name(id),
        "lines": describe_config(config),
        "replaces": bool(context.connectors.summary(id)),
        "advice": [
            *filter(None, [connector_changes.describe_loss(context.connectors, id, config)]),
            *user_input.config_warnings(id, config),
            *_warnings(form),
        ],
    }


def add(context: RequestContext, form: ConnectorForm, shown: tuple[str, ...]) -> Fields:
    """Save the connector, if it still matches `shown`, the preview that the user has agreed to."""
    id, config = _parse_form(context, form)
    if tuple(map(as_shown, describe_config(config))) != shown:
        message = "That is no longer what was shown, so nothing was saved. Look at it again."
        raise OrkasError("changed", message)
    connector_changes.add(context.connectors, id, config, lambda _loss: None)  # The preview has shown it.
    return {"id": Name(id), "said": " ".join([f"Saved {id}.", *_warnings(form)])}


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
    return _card(summary, known, _running(context)) | {
        "config": lines,
        "placeholders": names,
        "secrets": summary.values,
        "listed": tools,
        "log": last_lines(context.folders, summary.id, LOG_LINES),
    }


def check(context: RequestContext, id: str) -> Fields:
    reply = connector_requests.list_tools(context.connectors, id, context.workspace, lambda _event: None)
    return {"said": f"{reply['connector']} answers."}


def switch(context: RequestContext, id: str, enabled: bool) -> Fields:
    id = connector_changes.set_enabled(context.connectors, id, enabled=enabled)
    return {"said": f"{'Enabled' if enabled else 'Disabled'} {id}."}


def remove(context: RequestContext, id: str) -> Fields:
    removed = connector_changes.remove(context.connectors, id, lambda _loss: None)  # The page has asked.
    return {"said": f"Removed {removed}."}


def _warnings(form: ConnectorForm) -> list[str]:
    return [line for name, value in form.secrets.items() for line in masking_warnings(name, value)]


def _running(context: RequestContext) -> set[str]:
    return set((requests.status(context.folders) or {}).get("connectors", ()))


def _card(summary: ConnectorSummary, known: ToolList | None, running: set[str]) -> dict[str, object]:
    return {
        "id": Name(summary.id),
        "is_running": summary.id in running,
        "transport": summary.transport,
        "enabled": summary.enabled,
        "projects": summary.projects,
        "tools": len(known.tools) if known else None,
    }


def _parse_form(context: RequestContext, form: ConnectorForm) -> tuple[str, ConnectorConfig]:
    """Return the id and config. A secret becomes a placeholder's value, so that no preview shows it."""
    lines = [line.strip() for line in form.lines.splitlines() if line.strip()]
    if form.url:
        headers = dict(map(user_input.parse_header, lines))
        config = ConnectorConfig(transport_of(form.url), url=form.url.strip(), headers=headers)
        id, config = custom_id(form.name), validate_config(config)
    else:
        config = ConnectorConfig(
            "stdio", _split_command(form.command), dict(map(user_input.parse_variable, lines))
        )
        unused = [name for name in form.secrets if name not in placeholders.placeholder_names(config)]
        config = replace(config, env=config.env | {name: f"${{{name}}}" for name in unused})
        config = with_proposed_hosts(config, config.env)
        id, config = user_input.local_config(
            form.name, config, context.workspace, is_from_catalogue=form.is_from_catalogue
        )
    for name, value in form.secrets.items():
        check_secret(value)
        if name not in placeholders.placeholder_names(config):
            message = f"Nothing uses the secret. Write ${{{name}}} where it belongs."
            raise OrkasError("no_placeholder", message)
    return id, validate_config(replace(config, values=form.secrets))


def _split_command(command: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command.replace("\\\n", " ")))
    except ValueError as error:
        raise OrkasError("bad_connector", f"The command cannot be read: {str(error).lower()}.") from error


ROUTES: Routes = {
    "GET /connectors": listing,
    "GET /connectors/show": show,
    "POST /connectors/preview": preview,
    "POST /connectors/add": add,
    "POST /connectors/check": check,
    "POST /connectors/switch": switch,
    "POST /connectors/remove": remove,
}
