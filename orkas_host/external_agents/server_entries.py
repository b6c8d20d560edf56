"""Write a connector's config as an entry in an agent's own dialect."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.placeholders import INPUT, expand_home_in, rewrite_placeholders

Entry = dict[str, Any]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SERVER_FIELDS = """
    type transport command args env environment env_vars envFile cwd url httpUrl serverUrl headers
    http_headers env_http_headers bearer_token bearer_token_env_var
"""
_IN_FOLDER = ("sh", "-c", 'cd "$0" && exec "$@"')
_HAVE_CWD = ("codex", "gemini", "vscode")
_EDITORS = ("cursor", "vscode")
_HAVE_FILTERS = ("codex", "gemini")


def server_entry(agent: str, config: ConnectorConfig) -> Entry:
    """Return the entry, with the stored secrets in it."""
    config = expand_home_in(_in_dialect(agent, config), os.path.expanduser("~"))
    if config.folder == os.sep:  # The host has chosen that, and the agent's own choice is the workspace.
        config = replace(config, folder="")
    if config.folder and agent not in _HAVE_CWD:
        config = replace(config, command=(*_IN_FOLDER, config.folder, *config.command), folder="")
    return {name: value for name, value in _WRITERS[agent](config).items() if value or value == []}


def with_server_of(new: Entry, old: Entry) -> Entry:
    """Return `old`, with its filters and other settings, but leading to the server as `new` does."""
    names = _SERVER_FIELDS.split()
    return {name: new[name] for name in names if name in new} | {
        name: old[name] for name in old if name not in names
    }


def not_exported(agent: str, config: ConnectorConfig) -> Iterator[str]:
    """Yield the parts of a config that this agent's entry lacks."""
    if (config.only_tools is not None or config.except_tools) and agent not in _HAVE_FILTERS:
        yield "its tool filter"
    if config.projects and agent != "claude":
        yield "its limit to certain projects"
    if config.oauth.client_id:
        yield "its OAuth client"


def _in_dialect(agent: str, config: ConnectorConfig) -> ConnectorConfig:
    built_in = {"/": "/", "pathSeparator": "/", "userHome": os.path.expanduser("~")}
    built_in |= dict.fromkeys(
        ("workspaceFolder", "workspaceRoot"), "${workspaceFolder}" if agent in _EDITORS else "."
    )

    def written(name: str, default: str | None) -> str:
        bare = name.removeprefix(INPUT)
        if value := built_in.get(name) or config.values.get(bare) or config.values.get(INPUT + bare):
            return value
        if agent == "opencode" and name.startswith("file:"):
            return f"{{{name}}}"
        if not name.isidentifier():
            return default if default is not None else _refuse(agent, name)
        if agent == "claude" and default is not None:
            return f"${{{name}:-{default}}}"
        spelled = {"opencode": f"{{env:{name}}}", **dict.fromkeys(_EDITORS, f"${{env:{name}}}")}
        return default or spelled.get(agent, f"${{{name}}}")

    return config.with_each_text(lambda text: rewrite_placeholders(text, written))


def _refuse(agent: str, placeholder: str) -> str:
    raise OrkasError("not_exportable", f"It uses ${{{placeholder}}} where {agent} cannot fill that in.")


def _command(config: ConnectorConfig) -> Entry:
    return {
        "command": config.command[0],
        "args": [*config.command[1:]],
        "env": config.env,
        "cwd": config.folder,
    }


def _typed(config: ConnectorConfig) -> Entry:
    rest = _command(config) if config.command else {"url": config.url, "headers": config.headers}
    return {"type": config.transport, **rest}


def _filters(config: ConnectorConfig, only: str, without: str) -> Entry:
    only_tools = None if config.only_tools is None else [*config.only_tools]
    return {only: only_tools, without: [*config.except_tools] or None}


def _gemini(config: ConnectorConfig) -> Entry:
    remote = {"url" if config.transport == "sse" else "httpUrl": config.url, "headers": config.headers}
    return (_command(config) if config.command else remote) | _filters(config, "includeTools", "excludeTools")


def _opencode(config: ConnectorConfig) -> Entry:
    if config.command:
        return {"type": "local", "command": [*config.command], "environment": config.env}
    return {"type": "remote", "url": config.url, "headers": config.headers}


def _codex(config: ConnectorConfig) -> Entry:
    """Codex fills in no placeholders, and has fields that name variables instead."""
    passed = [name for name, text in config.env.items() if text == f"${{{name}}}"]
    named = {name: found[1] for name, text in config.headers.items() if (found := _VARIABLE.fullmatch(text))}
    bearer = re.fullmatch(r"Bearer \$\{(\w+)\}", config.headers.get("Authorization", ""))
    env = {name: text for name, text in config.env.items() if name not in passed}
    left_out = {*named, *(["Authorization"] if bearer else ())}
    headers = {name: text for name, text in config.headers.items() if name not in left_out}
    for name in _VARIABLE.findall("\n".join([*config.command, *env.values(), config.url, *headers.values()])):
        if name not in config.env:
            _refuse("codex", name)
    if config.command:
        fields = _command(config) | {"env": env, "env_vars": passed or None}
    else:
        fields = {"url": config.url, "http_headers": headers, "env_http_headers": named}
        fields["bearer_token_env_var"] = bearer and bearer[1]
    return fields | _filters(config, "enabled_tools", "disabled_tools")


_WRITERS: dict[str, Callable[[ConnectorConfig], Entry]] = {
    **dict.fromkeys(("claude", *_EDITORS), _typed),
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
}
