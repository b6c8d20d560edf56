"""Turns what the user typed in a command or a form into a config. No error quotes the input."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.connectors import catalogue, placeholders
from orkas_host.connectors.catalogue import bundled_folders
from orkas_host.connectors.config import ConnectorConfig, validate_config
from orkas_host.connectors.config_secrets import redacted
from orkas_host.connectors.containers import passed_variables, with_container_variables, with_engine_address
from orkas_host.connectors.store import custom_id
from orkas_host.connectors.working_directory import run_outside_workspace, with_working_directory
from orkas_host.safety.network.hosts import describe_pattern

_BROWSER = re.compile("playwright|puppeteer|chrome-devtools")


def local_config(
    name: str, config: ConnectorConfig, folder: Path, *, is_from_catalogue: bool
) -> tuple[str, ConnectorConfig]:
    """Return a local server's id and config. For a catalogue entry, the given words follow its command."""
    if not is_from_catalogue:
        config = with_engine_address(with_container_variables(validate_config(config)), os.environ)
        return custom_id(name), with_working_directory(config, folder)
    config = replace(config, command=(*catalogue.catalogue_entry(name).command, *config.command))
    if config.command[0] == "npx" and not config.folder:  # An `.npmrc` could lead it to another registry.
        config = run_outside_workspace(config)
    return name, with_working_directory(validate_config(config), folder)


def parse_variable(text: str) -> tuple[str, str]:
    name, is_given, value = text.partition("=")
    if not (is_given or (name.isidentifier() and len(name) < 64 and name in (name.upper(), name.lower()))):
        raise OrkasError("usage", "A variable is NAME=VALUE, or its name alone.")
    return name.strip(), placeholders.add_braces(value) if is_given else f"${{{name}}}"


def parse_header(text: str) -> tuple[str, str]:
    name, has_colon, value = text.partition(":")
    if not has_colon:
        raise OrkasError("usage", "A header is 'Name: value'.")
    return name.strip(), placeholders.add_braces(value.strip())


def config_warnings(id: str, config: ConnectorConfig) -> Iterator[str]:
    if (entry := catalogue.catalogue_entries().get(id)) and entry.hosts:
        yield f"It may connect to {', '.join(map(describe_pattern, entry.hosts))} without asking."
    if _BROWSER.search(" ".join(config.command)) and not (config.hosts or config.unconfined):
        yield f"Its browser asks about each host. To allow all public ones: orkas mcp edit {id} --host '*'"
    for name in placeholders.required_placeholders(config):
        yield f"It needs {name}: from the agent's variables, or from `orkas secret set {name} --for {id}`."
    for name in passed_variables(config):
        store = f"orkas secret set {name} --for {id}"
        yield f"Its container gets {name} from the agent's variables, or from `{store}`."
    for name in placeholders.unfilled_variables(redacted(config)):
        yield f"${name} in its command stays as it is. To have it filled in, write ${{{name}}}."
    for path in (os.path.expanduser(word) for word in config.command[1:] if word.startswith(("/", "~/"))):
        is_in_home = os.path.dirname(path).startswith(str(Path.home()))
        if is_in_home and "${" not in path and not os.path.lexists(path):
            yield f"{path} does not exist, and will be created for it."
    program = config.command[0] if config.command else ""
    is_bare_name = program and "/" not in program and "${" not in program
    if is_bare_name and not (shutil.which(program) or bundled_folders(program)):
        yield f"Its program, {program}, is not on your PATH."
