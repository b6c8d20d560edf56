"""Decide which of a local server's secrets it gets as stand-ins, and put those into its config."""

import re
from collections.abc import Collection
from dataclasses import replace

from orkas_host.base.masking import MIN_LENGTH
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.containers import ENGINE_VARIABLES
from orkas_host.safety.network.secrets import GivenSecret, SecretHosts, proposed_hosts
from orkas_host.safety.secret_detection import takes_a_secret

_ADDRESS_NAME = re.compile(r"(?i)(url|uri|host|endpoint|base)$")


def has_proxy(config: ConnectorConfig) -> bool:
    """Return whether a server's traffic goes through the proxy. A container's does not."""
    return (
        config.transport == "stdio" and not config.unconfined and config.programs.isdisjoint(ENGINE_VARIABLES)
    )


def proposed_for(config: ConnectorConfig, name: str, value: str) -> SecretHosts:
    """Propose no well-known host if the config names an address, as for a company's own GitHub."""
    hosts = proposed_hosts(name, value) if has_proxy(config) else None
    return () if hosts and any(map(_ADDRESS_NAME.search, config.env)) else hosts


def with_proposed_hosts(config: ConnectorConfig, names: Collection[str]) -> ConnectorConfig:
    """Give each of these variables a stand-in, if it holds a key."""
    keys = {
        name: config.env[name] for name in names if takes_a_secret(name) and name not in config.secret_hosts
    }
    proposed = {name: proposed_for(config, name, text) for name, text in keys.items() if _may_be_a_key(text)}
    found = {name: hosts for name, hosts in proposed.items() if hosts is not None}
    return replace(config, secret_hosts=config.secret_hosts | found)


def with_secret(config: ConnectorConfig, secret: GivenSecret) -> ConnectorConfig:
    """Store a placeholder's value. A variable of that name that has no placeholder gets one."""
    env = {
        name: f"${{{name}}}" if name == secret.name and "${" not in text else text
        for name, text in config.env.items()
    }
    filled = [
        name for name, text in env.items() if re.search(rf"\$\{{(\w+:)?{re.escape(secret.name)}[:}}]", text)
    ]
    hosts = {name: each for name, each in config.secret_hosts.items() if name not in (secret.name, *filled)}
    hosts |= {} if secret.hosts is None else {secret.name: secret.hosts}
    return replace(config, env=env, values=config.values | {secret.name: secret.value}, secret_hosts=hosts)


def with_stand_ins(config: ConnectorConfig) -> tuple[ConnectorConfig, list[GivenSecret]]:
    """Return a config whose placeholders are filled in with stand-ins in it, and the secrets behind those."""
    secrets = [*_secrets_in(config)] if has_proxy(config) else []

    def replaced(text: str) -> str:
        for secret in secrets:
            if text == secret.value or len(secret.value) >= MIN_LENGTH:
                text = text.replace(secret.value, secret.stand_in)
        return text

    return config.with_each_text(replaced), secrets


def _secrets_in(config: ConnectorConfig) -> list[GivenSecret]:
    """A caller's variable may turn out to hold a path or a URL, for which a stand-in cannot serve."""
    variables = {name: text for name, text in config.env.items() if proposed_hosts(name, text) is not None}
    values = variables | config.values
    return [
        GivenSecret(name, values[name], hosts)
        for name, hosts in config.secret_hosts.items()
        if values.get(name)
    ]


def _may_be_a_key(text: str) -> bool:
    return text.startswith("${") or len(text) >= MIN_LENGTH
