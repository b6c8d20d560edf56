"""`orkas mcp add` and `edit`. No message here quotes what was typed, which may be a secret."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import PROJECT_CONNECTOR_PREFIX, short_name
from orkas_host.base.terminal import Report, confirm, prints_report
from orkas_host.cli.shared import options
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.connectors import catalogue, user_input
from orkas_host.connectors.config import ConnectorConfig, OAuthConfig, Transport, transport_of
from orkas_host.connectors.display import describe_changes, describe_config
from orkas_host.connectors.stand_ins import with_proposed_hosts
from orkas_host.connectors.store import Connector, Connectors, custom_id
from orkas_host.connectors.working_directory import with_working_directory
from orkas_host.operations import connector_changes
from orkas_host.safety.network.hosts import parse_host_pattern
from orkas_host.safety.permissions.grants import Grants, granted_connector
from orkas_host.safety.permissions.runs import parse_project

R = TypeVar("R")

_ONE_OF = "Give one of: a command after --, --url URL, or --catalog."
_RESETS = (("cwd", ""), ("unconfined", False), ("shared", False))
_LOCAL_OPTIONS = {"allow", "catalog", "command", "cwd", "env", "host", "plain", "unconfined"}
_FOR_LOCAL = "A command, --env, --cwd, --allow, --host, --plain and --unconfined are for a local server."
_FOR_REMOTE = "--header, --transport, --allow-http and the OAuth options are for a server with a --url."


class _ServerCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            advice = "If it is the server's own, put -- before the server's command."
            raise click.UsageError(f"{error.format_message()} {advice}", ctx) from error


_CONFIG_OPTIONS = (
    click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND [ARG]...]"),
    click.option("--env", "-e", multiple=True, metavar="K=V", help="Set a variable. K means 'K=${K}'."),
    click.option("--cwd", metavar="FOLDER", help="Where it runs. By default, the agent's workspace."),
    click.option("--allow", multiple=True, metavar="PATH", help="Let it use this path, such as ~/.aws."),
    click.option(
        "--host", multiple=True, metavar="HOST[:PORT]", help="Let it connect there. '*' is any public host."
    ),
    click.option(
        "--plain", multiple=True, metavar="NAME", help="Give it this secret itself, not a stand-in."
    ),
    click.option("--unconfined/--confined", default=None, help="Run it without a sandbox."),
    click.option(
        "--shared/--per-run",
        default=None,
        help="Let all agents in a workspace share one server and its state.",
    ),
    click.option(
        "--project", multiple=True, metavar="FOLDER", help="Offer it only to agents that work there."
    ),
    click.option("--catalog", is_flag=True, help="Take NAME from `orkas mcp catalog`."),
    click.option("--url", default="", metavar="URL", help="A remote server's address."),
    click.option("--header", "-H", multiple=True, metavar="'K: V'", help="A header for the remote server."),
    click.option(
        "--transport", type=click.Choice(["http", "sse"]), help="The URL's protocol. Default: try both."
    ),
    click.option("--allow-http", is_flag=True, help="Accept plain http to a host other than this machine."),
    click.option("--scope", default="", help="OAuth: the scopes to ask for."),
    click.option("--client-id", default="", help="OAuth: a client that you have registered."),
    click.option("--client-secret", default="", help="OAuth: the client's secret, or a '${PLACEHOLDER}'."),
    click.option("--private-key", type=click.File(), metavar="FILE", help="OAuth: the client's PEM key."),
    click.option(
        "--callback-port",
        type=click.IntRange(0, 65535),
        default=0,
        metavar="N",
        help="OAuth: the local port for the redirect.",
    ),
    click.option(
        "--redirect-uri", default="", metavar="URL", help="OAuth: the client's whole redirect address."
    ),
    click.option("--client-credentials", "without_user", is_flag=True, help="OAuth: log in as the client."),
)


def _with_config_options(command: Callable[..., R]) -> Callable[..., R]:
    for option in reversed(_CONFIG_OPTIONS):
        command = option(command)
    return command


@click.command(cls=_ServerCommand)
@click.argument("name")
@_with_config_options
@click.option("--yes", is_flag=True, help="Replace a connector even if that deletes its secrets.")
@prints_report
def add(
    name: str,
    command: tuple[str, ...],
    env: tuple[str, ...],
    cwd: str | None,
    allow: tuple[str, ...],
    host: tuple[str, ...],
    plain: tuple[str, ...],
    unconfined: bool | None,
    shared: bool | None,
    project: tuple[str, ...],
    catalog: bool,
    url: str,
    allow_http: bool,
    yes: bool,
    header: tuple[str, ...],
    transport: Transport | None,
    private_key: Any,
    **login: Any,
) -> Report:
    """Add an MCP server, or replace the one of that name. Its config is stored encrypted.

    ${VAR} and ${VAR:-default} are filled in from `orkas secret set`, or else from the calling agent's
    variables, and ${workspaceFolder} is its workspace. Put them in single quotes.

    \b
    Examples: orkas mcp add notes --env NOTES_KEY -- npx -y notes-server
              orkas mcp add wiki --url https://wiki.example.com/mcp
              orkas mcp add fetch --catalog
    """
    oauth = OAuthConfig(**login, private_key=_read_private_key(private_key) if private_key else "")
    if url and not (command or catalog):
        if env or cwd or allow or host or plain or unconfined:
            raise click.UsageError(_FOR_LOCAL)
        headers = dict(map(user_input.parse_header, header))
        kind = transport or transport_of(url)
        remote = ConnectorConfig(kind, url=url.strip(), headers=headers, oauth=oauth, allow_http=allow_http)
        return _add(custom_id(name), _with_scope(remote, shared, project), yes=yes)
    if url or not (command or catalog):
        is_offered = not url and name in catalogue.catalogue_entries()
        hint = f"To take it from the catalogue: orkas mcp add {name} --catalog"
        raise click.UsageError(hint if is_offered else _ONE_OF)
    if header or transport or allow_http or oauth != OAuthConfig():
        raise click.UsageError(_FOR_REMOTE)
    variables = dict(map(user_input.parse_variable, env))
    config = ConnectorConfig(
        "stdio", command, variables, folder=cwd or "", allow=_absolute(allow), unconfined=bool(unconfined)
    )
    config = _with_scope(_with_network(config, variables, host, plain), shared, project)
    return _add(*user_input.local_config(name, config, Path.cwd(), is_from_catalogue=catalog), yes=yes)


@click.command(cls=_ServerCommand)
@options.connector
@_with_config_options
@click.option(
    "--drop", multiple=True, metavar="NAME", help="Remove a variable, header, path, host or project."
)
@prints_report
def edit(connector: str, drop: tuple[str, ...], **given: Any) -> Report:
    """Change a connector with the options of `add`, and keep the rest.

    Variables, headers, allowed paths, hosts and projects are added to those that it has.

    \b
    Examples: orkas mcp edit notes --allow ~/Documents/notes
              orkas mcp edit notes --drop ~/Documents/notes --env LOG_LEVEL=debug
    """
    given = {name: value for name, value in given.items() if value or (name, value) in _RESETS}

    def change(id: str, config: ConnectorConfig) -> ConnectorConfig:
        if not (given or drop):
            raise click.UsageError("Give what to change, such as --allow PATH.")
        old = _with_scope(_without(config, drop), given.pop("shared", None), given.pop("project", ()))
        return _edited_local(id, old, given) if old.transport == "stdio" else _edited_remote(old, given)

    connectors, keeps_path = open_connectors(), "command" not in given
    return _report(connectors, *connector_changes.edit(connectors, connector, change, keeps_path=keeps_path))


def _without(config: ConnectorConfig, names: Sequence[str]) -> ConnectorConfig:
    for name in names:
        env = {each: value for each, value in config.env.items() if each != name}
        headers = {each: value for each, value in config.headers.items() if each.lower() != name.lower()}
        allow = tuple(path for path in config.allow if path not in _absolute([name]))
        hosts = tuple(host for host in config.hosts if host != name.lower())
        projects = tuple(path for path in config.projects if path != parse_project(name))
        kept = replace(config, env=env, headers=headers, allow=allow, hosts=hosts, projects=projects)
        if kept == config:
            has = ", ".join([*env, *headers, *allow, *hosts, *projects]) or "none"
            raise OrkasError("usage", f"--drop takes one of its variables, headers, paths or hosts: {has}.")
        config = _without_stand_ins(kept, [name])
    return config


def _edited_local(id: str, old: ConnectorConfig, given: dict[str, Any]) -> ConnectorConfig:
    is_from_catalogue = id == short_name(id)
    if given.keys() - _LOCAL_OPTIONS or (given.get("catalog") and not is_from_catalogue):
        raise click.UsageError(f"{id} is a local server. To make it another kind, add it again.")
    config = replace(
        old,
        env=old.env | (variables := dict(map(user_input.parse_variable, given.get("env", ())))),
        folder=given.get("cwd", old.folder),
        allow=tuple(dict.fromkeys([*old.allow, *_absolute(given.get("allow", ()))])),
        unconfined=given.get("unconfined", old.unconfined),
    )
    config = _with_network(config, variables, given.get("host", ()), given.get("plain", ()))
    if id.startswith(PROJECT_CONNECTOR_PREFIX):  # Its folder is chosen in each checkout.
        return replace(config, command=given.get("command", config.command))
    if "command" in given or "catalog" in given:
        config = replace(config, command=given.get("command", ()))
        return user_input.local_config(id, config, Path.cwd(), is_from_catalogue=is_from_catalogue)[1]
    return with_working_directory(config, Path.cwd()) if given.keys() & {"cwd", "env"} else config


def _with_scope(config: ConnectorConfig, shared: bool | None, projects: Sequence[str]) -> ConnectorConfig:
    real = [*map(parse_project, projects)]
    if not all(map(os.path.isdir, real)):
        raise OrkasError("no_such_folder", "--project takes a folder that exists.")
    shared = config.shared if shared is None else shared
    return replace(config, shared=shared, projects=tuple(dict.fromkeys([*config.projects, *real])))


def _with_network(
    config: ConnectorConfig, variables: Collection[str], hosts: Sequence[str], plain: Sequence[str]
) -> ConnectorConfig:
    if not set(plain) <= {*config.env, *config.values}:
        raise OrkasError("usage", f"--plain takes one of its variables: {', '.join(config.env) or 'none'}.")
    config = replace(config, hosts=tuple(dict.fromkeys([*config.hosts, *map(parse_host_pattern, hosts)])))
    return _without_stand_ins(with_proposed_hosts(config, variables), plain)


def _without_stand_ins(config: ConnectorConfig, names: Sequence[str]) -> ConnectorConfig:
    kept = {name: hosts for name, hosts in config.secret_hosts.items() if name not in names}
    return replace(config, secret_hosts=kept)


def _edited_remote(old: ConnectorConfig, given: dict[str, Any]) -> ConnectorConfig:
    if given.keys() & _LOCAL_OPTIONS:
        raise click.UsageError(_FOR_LOCAL)
    url = given.pop("url", "").strip()
    transport = given.pop("transport", transport_of(url) if url else old.transport)
    headers = dict(map(user_input.parse_header, given.pop("header", ())))
    kept = {name: value for name, value in old.headers.items() if name.lower() not in map(str.lower, headers)}
    if "private_key" in given:
        given["private_key"] = _read_private_key(given["private_key"])
    old = replace(old, allow_http=given.pop("allow_http", old.allow_http and not url))
    if given.keys() & {"callback_port", "redirect_uri"}:  # Either replaces the other.
        given = {"callback_port": 0, "redirect_uri": "", **given}
    oauth = replace(old.oauth, **given)
    return replace(old, transport=transport, url=url or old.url, headers=kept | headers, oauth=oauth)


def _absolute(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in paths)


def _add(id: str, config: ConnectorConfig, *, yes: bool) -> Report:
    def confirm_loss(loss: str) -> None:
        confirm(f"{loss} Replace it anyway?", yes=yes)

    connectors = open_connectors()
    return _report(connectors, *connector_changes.add(connectors, id, config, confirm_loss))


def _report(connectors: Connectors, old: Connector | None, new: Connector) -> Report:
    id, config = new.id, new.stored.config
    shown = [f"  {line}" for line in describe_config(config)]
    if old is None:
        lines = [f"Added {id}.", *shown]
    elif old.revision == new.revision:
        lines = [f"{id} is already there, unchanged.", *shown]
    else:
        changed = describe_changes(describe_config(old.stored.config), config)
        lines = [f"Replaced {id}.", *shown, "What has changed:", *changed]
        if old.stored.config.projects and not config.projects:
            lines.append("It is now offered in every project.")
        if any(granted_connector(grant) == id for grant in Grants(connectors.folders).all()):
            lines.append("Its grants have lapsed.")
    enabled = connectors.find(id).enabled
    fields = {"id": id, "transport": config.transport, "enabled": enabled, "config": describe_config(config)}
    next_step = f"To try it: orkas mcp tools {id}" if enabled else f"To enable it: orkas mcp enable {id}"
    return Report(fields, [*lines, *user_input.config_warnings(id, config), next_step])


def _read_private_key(file: Any) -> str:
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        load_pem_private_key((text := str(file.read())).encode(), None)
    except (TypeError, ValueError) as error:
        raise OrkasError("bad_connector", "--private-key takes a PEM file without a password.") from error
    return text
