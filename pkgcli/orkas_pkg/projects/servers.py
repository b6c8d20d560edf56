"""Check a project's connectors, and turn a connector's config into an entry that any machine can use."""

import os
import re
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.base.project_root import MANIFEST
from orkas_host.connectors import catalogue
from orkas_host.connectors.config import ConnectorConfig, transport_of, validate_config
from orkas_host.connectors.config_secrets import secret_names, secrets_of
from orkas_host.connectors.containers import ENGINE_VARIABLES
from orkas_host.connectors.placeholders import INPUT, required_placeholders
from orkas_host.connectors.project_servers import config_from
from orkas_host.connectors.stand_ins import proposed_for
from orkas_host.projects.manifest import ConnectorEntry
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_host.safety.secret_detection import find_secrets, takes_a_secret

_OF_A_USER = r"~/|\$\{?(HOME|userHome)\b|[A-Z]:[\\/]|/(Users|home|root)/"
_USERS_PATH = re.compile(rf"(^|=|file://)({_OF_A_USER})|\$\{{file:")
_OTHER_PATH = re.compile(
    r"(^|=|file://)(\.\.(/|$)|/(Applications|Volumes|data|etc|mnt|opt|private|srv|tmp|usr|var)/(?!bin/env$))"
)
_TO_BE_FILLED_IN = re.compile(r"(?i)your[-_ ]|[-_ ]here\b|^<.*>$|x{5}|change[-_]?me|replace[-_]|placeholder")


def checked_config(entry: ConnectorEntry) -> ConnectorConfig:
    try:
        config = validate_config(config_from(entry))
    except ValueError as error:
        raise OrkasError("bad_connector", f"Its oauth cannot be used: {error}.") from error
    if entry.url and (entry.command or entry.catalogue):
        raise OrkasError("bad_connector", "It has both a command and a url.")
    if os.path.normpath(entry.cwd).startswith(("..", "/", "~", "$")) or _has_machine_path(config):
        message = f"It has a path outside the project, and {MANIFEST} is for every machine."
        raise OrkasError("bad_connector", message)
    # A value that only looks random may be an id.
    values = (name for name in config.env | config.headers if not takes_a_secret(name))
    ids = {name for name in values if not any(find_secrets((config.env | config.headers)[name], name))}
    if secrets_of(config) and (names := sorted(secret_names(config) - ids)):
        raise OrkasError(
            "bad_connector", f"It holds a secret: {', '.join(names)}. Write ${{NAME}} in its place."
        )
    return config


def entry_for(root: Path, name: str, config: ConnectorConfig) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a manifest's entry for `config`, and the secrets that have been taken out of it."""
    config, values = _without_secrets(name, _relative_to(root, config))
    values = {name: value for name, value in values.items() if not _TO_BE_FILLED_IN.search(value)}
    entries = catalogue.catalogue_entries().items()
    known, start = next(
        ((id, each.command) for id, each in entries if _starts_with(config, each.command)), ("", ())
    )
    secrets = [name for name in required_placeholders(config) if not is_reserved(name)]
    with_stand_ins = (name for name, value in values.items() if proposed_for(config, name, value) is not None)
    fields = {
        "catalogue": known,
        "command": config.command[len(start) :],
        "args": (),
        "url": config.url,
        "transport": config.transport if config.url and config.transport != transport_of(config.url) else "",
        "cwd": config.folder,
        "env": {
            key: text for key, text in config.env.items() if not (key in secrets and text == f"${{{key}}}")
        },
        "headers": config.headers,
        "oauth": {key: value for key, value in asdict(config.oauth).items() if value},
        "secrets": tuple(secrets),
        "plain": tuple(
            name for name in with_stand_ins if name in config.env.keys() - config.secret_hosts.keys()
        ),
        "hosts": config.hosts,
        "allow_http": config.allow_http or None,
        "only_tools": ("",) if config.only_tools == () else config.only_tools,  # An empty list is left out.
        "except_tools": config.except_tools,
        "shared": config.shared,
    }
    return fields, values


def _starts_with(config: ConnectorConfig, words: tuple[str, ...]) -> bool:
    return config.command[: len(words)] == words


def _has_machine_path(config: ConnectorConfig) -> bool:
    """A container has system folders of its own."""
    values = (*config.env.values(), *config.headers.values())
    outside = (*(config.command if config.programs.isdisjoint(ENGINE_VARIABLES) else ()), *values)
    within = (text for text in outside if not (config.folder and text.startswith("..")))
    return any(map(_USERS_PATH.search, (*config.command, *values, config.url))) or any(
        map(_OTHER_PATH.search, within)
    )


def _relative_to(root: Path, config: ConnectorConfig) -> ConnectorConfig:
    """Write the project's paths from its top, and leave programs' places to each machine."""
    command = config.command[2:] if config.command[:2] == ("cmd", "/c") else config.command
    if command and os.path.isabs(command[0]) and not is_within(command[0], str(root)):
        command = (os.path.basename(command[0]), *command[1:])
    folder = "" if config.folder in (os.sep, str(root), "${workspaceFolder}") else config.folder
    folder = (
        os.path.relpath(folder, root)
        if is_within(folder, str(root))
        else folder.replace("${workspaceFolder}/", "")
    )
    env = {name: text for name, text in config.env.items() if name not in ENGINE_VARIABLES.values()}
    top = re.compile(rf"({re.escape(str(root))}|\$\{{(PWD|CLAUDE_PROJECT_DIR)(:-\.)?\}})(?=[/:]|$)")
    return replace(config, command=command, folder=folder, env=env).with_each_text(
        lambda text: top.sub("${workspaceFolder}", text)
    )


def _without_secrets(name: str, config: ConnectorConfig) -> tuple[ConnectorConfig, dict[str, str]]:
    """Put a placeholder in the place of each secret. A variable's is named after the variable."""
    values = {key.removeprefix(INPUT): value for key, value in config.values.items()}
    for secret in sorted(set(secrets_of(config)), key=lambda secret: (-len(secret), secret)):
        stem = re.sub(r"[^A-Z0-9]+", "_", f"{name}_token".upper()).lstrip("_0123456789")
        names = (
            *(key for key, text in config.env.items() if text == secret),
            stem,
            *(f"{stem}_{n}" for n in range(2, 999)),
        )
        variable = next(each for each in names if each not in values and each.isidentifier())
        changed = config.with_each_text(partial(_replaced, secret, f"${{{variable}}}"))
        values |= {variable: secret} if changed != config else {}
        config = changed
    return replace(config, values={}), values


def _replaced(old: str, new: str, text: str) -> str:
    return text.replace(old, new)
