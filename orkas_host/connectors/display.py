"""Shows a connector's config to the user: whole and verbatim, but for its secrets."""

import shlex
from collections.abc import Iterator, Mapping

from orkas_host.base.masking import MASK
from orkas_host.base.names import plugin_connector_id
from orkas_host.base.text import diff_lines, escape_invisible
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.config_secrets import redacted
from orkas_host.connectors.containers import known_engine_sockets
from orkas_host.connectors.placeholders import INPUT, all_placeholders
from orkas_host.connectors.plugin_servers import config_from_json
from orkas_host.connectors.stand_ins import has_proxy
from orkas_host.safety.network.hosts import describe_pattern
from orkas_host.safety.network.secrets import describe_hosts


def describe_config(config: ConnectorConfig) -> tuple[str, ...]:
    return tuple(escape_invisible(f"{label}: {text}") for label, text in _parts(redacted(config)) if text)


def describe_offered(package: str, configs: Mapping[str, str]) -> Iterator[str]:
    """Describe a package's servers for consent. Nothing in them is the user's, so nothing is masked."""
    for name, text in configs.items():
        yield f"  {plugin_connector_id(package, name)}"
        yield from (f"    {line}" for line in describe_server(config_from_json(text)))


def describe_server(config: ConnectorConfig) -> Iterator[str]:
    yield from (escape_invisible(f"{label}: {text}") for label, text in _parts(config) if text)
    taken = [
        f"setting {each.removeprefix(INPUT)}" if each.startswith(INPUT) else f"variable {each}"
        for each in all_placeholders(config)
    ]
    yield from [f"It gets your {', '.join(taken)}."] if taken else ()
    if known_engine_sockets(config):
        yield "It gets the container engine, which can reach any file and any host."


def describe_changes(old: tuple[str, ...], new: ConnectorConfig) -> list[str]:
    return diff_lines(old, describe_config(new)) or ["  One of its secret values has changed."]


def _parts(config: ConnectorConfig) -> Iterator[tuple[str, str]]:
    yield "command", " ".join(word if word == MASK else shlex.quote(word) for word in config.command)
    yield from (("variable", f"{name}={value}") for name, value in config.env.items())
    yield "runs in", config.folder
    yield from (("may use", path) for path in config.allow)
    yield "may connect to", ", ".join(map(describe_pattern, config.hosts))
    yield from (
        ("secret", f"{name}, {describe_hosts(hosts)}")
        for name, hosts in config.secret_hosts.items()
        if has_proxy(config)
    )
    yield "confinement", "none, so it has all your rights" if config.unconfined else ""
    yield "url" if config.transport == "http" else "url (sse)", config.url
    yield from (("header", f"{name}: {value}") for name, value in config.headers.items())
    yield from ((name.replace("_", " "), str(value or "")) for name, value in vars(config.oauth).items())
    yield "plain http", "allowed, so others on the network can read it" if config.allow_http else ""
    yield "shared", {None: "", True: "by all runs in a workspace", False: "no"}[config.shared]
    yield from (("only in", path) for path in config.projects)
    yield "only the tools", "" if config.only_tools is None else ", ".join(config.only_tools) or "none"
    yield "without the tools", ", ".join(config.except_tools)
    yield "stored values", ", ".join(config.values)
