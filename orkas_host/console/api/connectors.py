"""Connectors: adding one, and seeing how it does."""

import shlex
from dataclasses import dataclass, field, replace

from orkas_host.base.errors import OrkasError, describe
from orkas_host.client import requests
from orkas_host.connectors import catalogue, placeholders, user_input
from orkas_host.connectors.config import ConnectorConfig, checked, transport_of
from orkas_host.connectors.display import described
from orkas_host.connectors.log import last_lines
from orkas_host.connectors.store import ConnectorSummary, custom_id
from orkas_host.connectors.tool_list import ToolList, cached, description_of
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
    """A local server's variables, or a remote one's headers."""
    secrets: dict[str, str] = field(default_factory=dict)


def listing(desk: RequestContext) -> Fields:
    running = _running(desk)
    return {
        "connectors": [
            _card(each, cached(desk.folders, each.id, each.revision), running)
            for each in desk.connectors.all()
        ],
        "catalogue": [
            {"name": name, "description": each.description} for name, each in catalogue.offers().items()
        ],
    }


def preview(desk: RequestContext, form: ConnectorForm) -> Fields:
    id, config = _config_in(desk, form)
    return {
        "id": Name(id),
        "lines": described(config),
        "replaces": bool(desk.connectors.summary(id)),
        "advice": [*user_input.advice(id, config), *_warnings(form)],
    }


def add(desk: RequestContext, form: ConnectorForm, shown: tuple[str, ...]) -> Fields:
    """`shown` is the preview that the user has agreed to."""
    id, config = _config_in(desk, form)
    if tuple(map(as_shown, described(config))) != shown:
        raise OrkasError(
            "changed", "That is no longer what was shown, so nothing was saved. Look at it again."
        )
    connector_changes.add(desk.connectors, id, config)
    return {"id": Name(id), "said": " ".join([f"Saved {id}.", *_warnings(form)])}


def show(desk: RequestContext, id: str) -> Fields:
    summary, names = desk.connectors.find(id), []
    try:
        config = desk.connectors.open(summary.id).saved.config
        lines, names = described(config), placeholders.names_in(config)
    except OrkasError as error:
        lines = (describe(error),)
    known = cached(desk.folders, summary.id, summary.revision)
    tools = (
        [
            {"name": name, "description": description_of(tool), "is_destructive": known.is_destructive(name)}
            for name, tool in known.tools.items()
        ]
        if known
        else None
    )
    return _card(summary, known, _running(desk)) | {
        "config": lines,
        "placeholders": names,
        "secrets": summary.values,
        "listed": tools,
        "log": last_lines(desk.folders, summary.id, LOG_LINES),
    }


def check(desk: RequestContext, id: str) -> Fields:
    reply = connector_requests.list_tools(desk.connectors, id, desk.workspace, lambda _event: None)
    return {"said": f"{reply['connector']} answers."}


def switch(desk: RequestContext, id: str, enabled: bool) -> Fields:
    id = connector_changes.set_enabled(desk.connectors, id, enabled=enabled)
    return {"said": f"{'Enabled' if enabled else 'Disabled'} {id}."}


def remove(desk: RequestContext, id: str) -> Fields:
    return {"said": f"Removed {connector_changes.remove(desk.connectors, id)}."}


def _warnings(form: ConnectorForm) -> list[str]:
    return [line for name, value in form.secrets.items() for line in masking_warnings(name, value)]


def _running(desk: RequestContext) -> set[str]:
    return set((requests.status(desk.folders) or {}).get("connectors", ()))


def _card(summary: ConnectorSummary, known: ToolList | None, running: set[str]) -> dict[str, object]:
    return {
        "id": Name(summary.id),
        "is_running": summary.id in running,
        "transport": summary.transport,
        "enabled": summary.enabled,
        "tools": len(known.tools) if known else None,
    }


def _config_in(desk: RequestContext, form: ConnectorForm) -> tuple[str, ConnectorConfig]:
    """A secret is kept as the value of a placeholder, so that no config that is shown has it."""
    lines = [line.strip() for line in form.lines.splitlines() if line.strip()]
    if form.url:
        config = ConnectorConfig(
            transport_of(form.url), url=form.url.strip(), headers=dict(map(user_input.header, lines))
        )
        id, config = custom_id(form.name), checked(config)
    else:
        config = ConnectorConfig("stdio", _words_of(form.command), dict(map(user_input.variable, lines)))
        unused = [name for name in form.secrets if name not in placeholders.names_in(config)]
        config = replace(config, env=config.env | {name: f"${{{name}}}" for name in unused})
        id, config = user_input.local(
            form.name, config, desk.workspace, is_from_catalogue=form.is_from_catalogue
        )
    for name, value in form.secrets.items():
        check_secret(value)
        if name not in placeholders.names_in(config):
            raise OrkasError(
                "no_placeholder", f"Nothing uses the secret. Write ${{{name}}} where it belongs."
            )
    return id, checked(replace(config, values=form.secrets))


def _words_of(command: str) -> tuple[str, ...]:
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
