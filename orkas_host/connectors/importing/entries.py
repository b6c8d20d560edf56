"""One agent's entry for a server, as a connector's config."""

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
from orkas_host.connectors.config import ConnectorConfig, OAuthConfig, Transport, checked, transport_of
from orkas_host.connectors.importing.config_files import ServerEntry, is_server
from orkas_host.connectors.placeholders import INPUT, braced, in_home, literal
from orkas_host.connectors.working_directory import anchored

_TRANSPORTS: dict[str, Transport] = {
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "https", "streamablehttp"), "http"),
    "sse": "sse",
}
_OF_OPENCODE = re.compile(r"(?<!\$)\{(env|file):([^{}]+)\}")
_MISSPELT = {
    **dict.fromkeys(("arg", "arguments", "argv"), "args"),
    **dict.fromkeys(("envs", "envvars", "enviroment", "environments"), "env"),
    "header": "headers",
    **{name: name for name in ("args", "command", "cwd", "env", "headers", "url")},
}
_OF_AN_EDITOR = re.compile(r"\$\{(command:|config:|workspaceFolder:)")
_INPUT = re.compile(r"\$\{input:([^{}:]+)\}")


def config_of(entry: ServerEntry) -> ConnectorConfig:
    if entry.fault:
        raise _bad(entry.fault)
    if not isinstance(entry.fields, dict):
        raise _bad("It is not an object with a command or a url.")
    _refuse_slips(entry)
    fields = _Fields(entry.fields | _Fields(entry.fields).table_or_nothing("transport"))
    if fields.first("headersHelper", "http_headers_helper"):
        raise _bad("Its headers come from a program, which is not supported. Add it with --header.")
    transport = _transport(fields)
    config = _local(fields, entry) if transport == "stdio" else _remote(fields, transport)
    only = fields.first("includeTools", "enabled_tools")
    config = replace(
        config.with_each_text(lambda text: _in_our_spelling(text, entry)),
        only_tools=None if only is None else fields.words("includeTools", "enabled_tools"),
        except_tools=fields.words("excludeTools", "disabled_tools", "disabledTools"),
    )
    return anchored(checked(config), entry.project) if transport == "stdio" else checked(config)


def is_enabled(entry: ServerEntry) -> bool:
    fields = entry.fields if isinstance(entry.fields, dict) else {}
    disabled, enabled = (str(fields.get(name)).lower() for name in ("disabled", "enabled"))
    return not (entry.is_switched_off or disabled in ("true", "1") or enabled in ("false", "0"))


class _Fields:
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
            raise _bad(f"Its {names[0]} is not a list.")
        return tuple(_text(each, names[0]) for each in value)

    def texts(self, *names: str) -> dict[str, str]:
        value = self.first(*names) or {}
        if not isinstance(value, dict):
            raise _bad(f"Its {names[0]} is not an object of names and values.")
        return {
            key.strip(): _text(each, f"{names[0]}.{key}") for key, each in value.items() if each is not None
        }

    def table_or_nothing(self, *names: str) -> dict[str, Any]:
        return value if isinstance(value := self.first(*names), dict) else {}


def _refuse_slips(entry: ServerEntry) -> None:
    """Agents pass over these in silence, and an import must lose nothing."""
    assert isinstance(entry.fields, dict)
    for name, value in entry.fields.items():
        if (meant := _MISSPELT.get(name.strip().lower(), name)) != name:
            raise _bad(f"It has {name!r}, which should be {meant!r}.")
        if is_server(value) and name not in ("transport", "env", "environment", "headers", "oauth", "auth"):
            raise _bad(f"The server {name!r} lies inside it, so a closing brace is out of place.")


def _transport(fields: _Fields) -> Transport:
    said = fields.first("type", "transportType") or fields.first("transport")
    kind = re.sub(r"[-_ ]", "", said).lower() if isinstance(said, str) else ""
    has_command, url = bool(fields.first("command")), fields.text("httpUrl", "url", "serverUrl")
    if kind in _TRANSPORTS:
        return _TRANSPORTS[kind]
    if kind not in ("", "remote"):
        raise _bad(f"Its type is {said!r}, and the types are stdio, http and sse.")
    if has_command == bool(url) and not kind:
        raise _bad(f"It has {'both' if url else 'neither'} a command {'and' if url else 'nor'} a url.")
    return "stdio" if not kind and has_command else "http" if fields.first("httpUrl") else transport_of(url)


def _local(fields: _Fields, entry: ServerEntry) -> ConnectorConfig:
    arguments, program = fields.words("args"), fields.first("command")
    # Cursor takes a whole command line there, and a program's path may have a space too.
    is_one_word = isinstance(program, str) and (
        arguments or os.path.exists(program) or " " not in program.strip()
    )
    words = (fields.text("command"),) if is_one_word else fields.words("command")
    listed = fields.first("env_vars") or []
    names = (
        [each.get("name") if isinstance(each, dict) else each for each in listed]
        if isinstance(listed, list)
        else listed
    )
    passed_on = {name: f"${{{name}:-}}" for name in _Fields({"env_vars": names}).words("env_vars")}
    env = passed_on | _env_file(fields.text("envFile"), entry) | fields.texts("env", "environment")
    return ConnectorConfig("stdio", (*words, *arguments), env, fields.text("cwd"))


def _remote(fields: _Fields, transport: Transport) -> ConnectorConfig:
    headers = fields.texts("headers", "http_headers")
    headers |= {name: f"${{{variable}:-}}" for name, variable in fields.texts("env_http_headers").items()}
    if variable := fields.text("bearer_token_env_var"):
        if not variable.isidentifier():
            raise _bad("Its bearer_token_env_var is not a variable's name.")
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    elif token := fields.text("bearer_token"):
        headers["Authorization"] = f"Bearer {token}"
    login = _Fields({"scopes": fields.first("scopes"), **fields.table_or_nothing("oauth", "auth")})
    port = login.text("callbackPort", "callback_port") or "".join(
        re.findall(r":(\d+)/", login.text("redirectUri"))
    )
    oauth = OAuthConfig(
        client_id=login.text("clientId", "client_id", "CLIENT_ID"),
        client_secret=login.text("clientSecret", "client_secret", "CLIENT_SECRET"),
        scope=" ".join(login.words("scope", "scopes")),
        callback_port=int(port) if port.isdecimal() and len(port) < 6 else 0,
    )
    headers = {name: value.strip() for name, value in headers.items()}
    return ConnectorConfig(
        transport, url=fields.text("httpUrl", "url", "serverUrl"), headers=headers, oauth=oauth
    )


def _env_file(named: str, entry: ServerEntry) -> dict[str, str]:
    """Read now, so that its secrets are in the vault, and a change to it cannot get past the grants."""
    if not named:
        return {}
    place = named.replace("${workspaceFolder}", str(entry.project)).replace("${userHome}", "~")
    path = entry.project / in_home(place, str(Path.home()))
    if not path.is_file():
        raise _bad(f"Its envFile {path} does not exist.")
    try:
        values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    except UnicodeError as error:
        raise _bad(f"Its envFile {path} is not saved as UTF-8.") from error
    return {name: literal(value) for name, value in values.items() if value is not None}


def _in_our_spelling(text: str, entry: ServerEntry) -> str:
    def of_opencode(match: re.Match[str]) -> str:
        is_relative = match[1] == "file" and not match[2].startswith(("/", "~"))
        return f"${{{match[1]}:{entry.file.parent / match[2] if is_relative else match[2]}}}"

    def with_default(match: re.Match[str]) -> str:
        default = entry.inputs.get(match[1], {}).get("default")
        return f"${{{INPUT}{match[1]}:-{default}}}" if isinstance(default, str) else match[0]

    if found := _OF_AN_EDITOR.search(text):
        raise _bad(f"It uses {found[0]}...}}, which only its editor can fill in.")
    text = braced(text, anywhere=entry.file.parent.name == ".gemini")
    plugin = entry.project.parent if entry.project.name == ".claude-plugin" else entry.project
    text = text.replace("${CLAUDE_PLUGIN_ROOT}", str(plugin)).replace(
        "${CLAUDE_PROJECT_DIR}", "${workspaceFolder}"
    )
    return _INPUT.sub(with_default, _OF_OPENCODE.sub(of_opencode, text))


def _text(value: object, where: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    raise _bad(f"Its {where} has something other than text.")


def _split(line: str, where: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(line))
    except ValueError as error:
        raise _bad(f"Its {where} has a quote that is not closed.") from error


def _bad(message: str) -> OrkasError:
    return OrkasError("bad_connector", message)
