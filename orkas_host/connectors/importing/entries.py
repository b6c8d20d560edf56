"""Turn an agent's entry for a server into a connector's config."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from orkas_host.base.errors import OrkasError
from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.config import (
    ConnectorConfig,
    OAuthConfig,
    Transport,
    is_local_redirect,
    needs_plain_http,
    transport_of,
    validate_config,
)
from orkas_host.connectors.containers import with_container_variables
from orkas_host.connectors.importing.config_files import ServerEntry, is_server
from orkas_host.connectors.placeholders import INPUT, add_braces, escape_placeholders, expand_home
from orkas_host.connectors.stand_ins import with_proposed_hosts
from orkas_host.connectors.working_directory import with_working_directory

_TRANSPORTS: dict[str, Transport] = {
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "https", "streamablehttp"), "http"),
    "sse": "sse",
}
_OPENCODE_PLACEHOLDER = re.compile(r"(?<!\$)\{(env|file):([^{}]+)\}")
_MISSPELT = {
    **dict.fromkeys(("arg", "arguments", "argv"), "args"),
    **dict.fromkeys(("envs", "envvars", "enviroment", "environments"), "env"),
    "header": "headers",
    **{name: name for name in ("args", "command", "cwd", "env", "headers", "url")},
}
_EDITOR_PLACEHOLDER = re.compile(r"\$\{(command:|config:|workspaceFolder:)")
_INPUT = re.compile(r"\$\{input:([^{}:]+)\}")


def config_of(entry: ServerEntry, *, allow_http: bool = False) -> ConnectorConfig:
    if entry.fault:
        raise _bad_entry(entry.fault)
    if not isinstance(entry.fields, dict):
        raise _bad_entry("It is not an object with a command or a url.")
    _refuse_typos(entry)
    fields = _flattened(entry.fields)
    if fields.first("headersHelper", "http_headers_helper"):
        raise _bad_entry("Its headers come from a program, which is not supported. Add it with --header.")
    transport = _transport(fields)
    config = _local(fields, entry) if transport == "stdio" else _remote(fields, transport)
    config = replace(
        with_container_variables(config.with_each_text(lambda text: _convert_placeholders(text, entry))),
        only_tools=_only_tools(fields),
        except_tools=fields.words("excludeTools", "disabled_tools", "disabledTools"),
        allow_http=allow_http and needs_plain_http(config.url),
    )
    config = with_proposed_hosts(validate_config(config), config.env)
    return with_working_directory(config, entry.project) if transport == "stdio" else config


def is_enabled(entry: ServerEntry) -> bool:
    fields = entry.fields if isinstance(entry.fields, dict) else {}
    disabled, enabled = (str(fields.get(name)).lower() for name in ("disabled", "enabled"))
    return not (entry.is_switched_off or disabled in ("true", "1") or enabled in ("false", "0"))


class _EntryFields:
    """Each agent has its own name for a field, and people write numbers where texts belong."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def first(self, *names: str) -> Any:
        return next((self._fields[name] for name in names if self._fields.get(name) is not None), None)

    def text(self, *names: str) -> str:
        value = self.first(*names)
        return "" if value is None else _text(value, names[0]).strip()

    def words(self, *names: str) -> tuple[str, ...]:
        value = self.first(*names) or []
        if isinstance(value, str):
            return _split(value, names[0])
        if not isinstance(value, list):
            raise _bad_entry(f"Its {names[0]} is not a list.")
        return tuple(_text(each, names[0]) for each in value)

    def texts(self, *names: str) -> dict[str, str]:
        value = self.first(*names) or {}
        if not isinstance(value, dict):
            raise _bad_entry(f"Its {names[0]} is not an object of names and values.")
        given = {key: item for key, item in value.items() if item is not None}
        return {key.strip(): _text(item, f"{names[0]}.{key}") for key, item in given.items()}

    def table(self, *names: str) -> dict[str, Any]:
        return value if isinstance(value := self.first(*names), dict) else {}


def _flattened(given: dict[str, Any]) -> _EntryFields:
    """Lift the fields out of a `transport` object, and out of Zed's older `command` object."""
    fields = given | dict_at(given, "transport")
    if command := dict_at(given, "command"):
        fields |= command | {"command": command.get("path")}
    elif "settings" in given and not is_server(fields):
        raise _bad_entry("It belongs to an editor's extension, which alone knows its command.")
    return _EntryFields(fields)


def _only_tools(fields: _EntryFields) -> tuple[str, ...] | None:
    names = ("includeTools", "enabled_tools", "tools")
    if not isinstance(fields.first(*names), list | str):  # Codex's `tools` is a table of approvals.
        return None
    tools = tuple(name for word in fields.words(*names) for name in word.split(",") if name)
    return None if "*" in tools else tools


def _refuse_typos(entry: ServerEntry) -> None:
    """Refuse misspelt and misplaced fields. Agents ignore those, but an import must lose nothing."""
    assert isinstance(entry.fields, dict)
    for name, value in entry.fields.items():
        if (correct := _MISSPELT.get(name.strip().lower(), name)) != name:
            raise _bad_entry(f"It has {name!r}, which should be {correct!r}.")
        if is_server(value) and name not in ("transport", "env", "environment", "headers", "oauth", "auth"):
            raise _bad_entry(f"The server {name!r} lies inside it, so a closing brace is out of place.")


def _transport(fields: _EntryFields) -> Transport:
    declared = fields.first("type", "transportType") or fields.first("transport")
    kind = re.sub(r"[-_ ]", "", declared).lower() if isinstance(declared, str) else ""
    has_command, url = bool(fields.first("command")), fields.text("httpUrl", "url", "serverUrl")
    if kind in _TRANSPORTS:
        return _TRANSPORTS[kind]
    if kind not in ("", "remote"):
        raise _bad_entry(f"Its type is {declared!r}, and the types are stdio, http and sse.")
    if has_command == bool(url) and not kind:
        raise _bad_entry(f"It has {'both' if url else 'neither'} a command {'and' if url else 'nor'} a url.")
    return "stdio" if not kind and has_command else "http" if fields.first("httpUrl") else transport_of(url)


def _local(fields: _EntryFields, entry: ServerEntry) -> ConnectorConfig:
    arguments, program = fields.words("args"), fields.first("command")
    # Cursor takes a whole command line there, and a program's path may have a space too.
    is_text = isinstance(program, str)
    is_one_word = is_text and (arguments or os.path.exists(program) or " " not in program.strip())
    words = (fields.text("command"),) if is_one_word else fields.words("command")
    if isinstance(names := fields.first("env_vars"), list):
        names = [each.get("name") if isinstance(each, dict) else each for each in names]
    inherited = {name: f"${{{name}:-}}" for name in _EntryFields({"env_vars": names}).words("env_vars")}
    env = inherited | _env_file(fields.text("envFile"), entry) | fields.texts("env", "environment")
    return ConnectorConfig("stdio", (*words, *arguments), env, fields.text("cwd"))


def _remote(fields: _EntryFields, transport: Transport) -> ConnectorConfig:
    headers = fields.texts("headers", "http_headers")
    headers |= {name: f"${{{variable}:-}}" for name, variable in fields.texts("env_http_headers").items()}
    if variable := fields.text("bearer_token_env_var"):
        if not variable.isidentifier():
            raise _bad_entry("Its bearer_token_env_var is not a variable's name.")
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    elif token := fields.text("bearer_token"):
        headers["Authorization"] = f"Bearer {token}"
    login = _EntryFields({"scopes": fields.first("scopes"), **fields.table("oauth", "auth")})
    port = login.text("callbackPort", "callback_port")
    redirect_uri = login.text("redirectUri", "redirect_uri")
    if not is_local_redirect(redirect_uri):  # Only the agent can be reached at one such as `cursor://`.
        redirect_uri = ""
    oauth = OAuthConfig(
        client_id=login.text("clientId", "client_id", "CLIENT_ID"),
        client_secret=login.text("clientSecret", "client_secret", "CLIENT_SECRET"),
        scope=" ".join(login.words("scope", "scopes")),
        callback_port=int(port) if port.isdecimal() and len(port) < 6 and not redirect_uri else 0,
        redirect_uri=redirect_uri,
    )
    headers = {name: value.strip() for name, value in headers.items()}
    url = fields.text("httpUrl", "url", "serverUrl")
    return ConnectorConfig(transport, url=url, headers=headers, oauth=oauth)


def _env_file(env_file: str, entry: ServerEntry) -> dict[str, str]:
    """Read an env file now, so that its secrets go into the vault and a later edit cannot bypass grants."""
    if not env_file:
        return {}
    expanded = env_file.replace("${workspaceFolder}", str(entry.project)).replace("${userHome}", "~")
    path = entry.project / expand_home(expanded, str(Path.home()))
    if not path.is_file():
        raise _bad_entry(f"Its envFile {path} does not exist.")
    try:
        values = dotenv_values(path, interpolate=False, encoding=json.detect_encoding(path.read_bytes()))
    except UnicodeError as error:
        raise _bad_entry(f"Its envFile {path} is not saved as UTF-8 or UTF-16.") from error
    return {name: escape_placeholders(value) for name, value in values.items() if value is not None}


def _convert_placeholders(text: str, entry: ServerEntry) -> str:
    def from_opencode(match: re.Match[str]) -> str:
        is_relative = match[1] == "file" and not match[2].startswith(("/", "~"))
        return f"${{{match[1]}:{entry.file.parent / match[2] if is_relative else match[2]}}}"

    def with_default(match: re.Match[str]) -> str:
        default = entry.inputs.get(match[1], {}).get("default")
        return f"${{{INPUT}{match[1]}:-{default}}}" if isinstance(default, str) else match[0]

    if found := _EDITOR_PLACEHOLDER.search(text):
        raise _bad_entry(f"It uses {found[0]}...}}, which only its editor can fill in.")
    text = add_braces(text, anywhere=entry.file.parent.name == ".gemini")
    plugin = entry.project.parent if entry.project.name == ".claude-plugin" else entry.project
    text = text.replace("${CLAUDE_PLUGIN_ROOT}", str(plugin))
    text = text.replace("${CLAUDE_PROJECT_DIR}", "${workspaceFolder}")
    return _INPUT.sub(with_default, _OPENCODE_PLACEHOLDER.sub(from_opencode, text))


def _text(value: object, where: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    raise _bad_entry(f"Its {where} has something other than text.")


def _split(line: str, where: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(line))
    except ValueError as error:
        raise _bad_entry(f"Its {where} has a quote that is not closed.") from error


def _bad_entry(message: str) -> OrkasError:
    return OrkasError("bad_connector", message)
