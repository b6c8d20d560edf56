"""Gives a `docker run` or `podman run` the variables that it would have had in the user's shell."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.placeholders import expand_home
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_host.safety.secret_detection import takes_a_secret

ENGINE_VARIABLES = {"docker": "DOCKER_HOST", "nerdctl": "CONTAINERD_ADDRESS", "podman": "CONTAINER_HOST"}

_CONTAINER_SOCKETS = {
    "docker": (
        "/var/run/docker.sock",
        "~/.docker/run/docker.sock",
        "~/.docker/desktop/docker.sock",
        "~/.orbstack/run/docker.sock",
        "~/.colima/default/docker.sock",
        "~/.rd/docker.sock",
    ),
    "podman": (f"/run/user/{os.getuid()}/podman/podman.sock",),
}
_VARIABLE_OPTION = re.compile(r"(--env=|-e=?|)([A-Za-z_]\w*)(?:=(.*))?", re.DOTALL)
_SWITCH = re.compile(
    r"-[ditPq]+|--(detach|init|interactive|no-healthcheck|privileged|publish-all|quiet|read-only|rm|tty)|.*=.*"
    r"|-e.+",
    re.DOTALL,
)


def with_container_variables(config: ConnectorConfig) -> ConnectorConfig:
    """Pass on each `-e NAME`, and take a secret out of `-e NAME=VALUE`, where any process could read it."""
    command, env = [*config.command], dict(config.env)
    for at, (option, name, value) in _variable_options(config.command):
        if is_reserved(name):
            continue
        if value is None:
            env.setdefault(name, f"${{{name}:-}}")
        elif name in env and value == f"${{{name}}}":
            command[at] = option + name
        elif name not in env and takes_a_secret(name):
            command[at], env[name] = option + name, value
    return replace(config, command=tuple(command), env=env)


def known_engine_sockets(config: ConnectorConfig) -> tuple[str, ...]:
    return _CONTAINER_SOCKETS.get(os.path.basename(config.command[0]), ()) if config.command else ()


def container_sockets(config: ConnectorConfig, home: str) -> list[str]:
    """Return the engine's sockets that exist. Docker Desktop's lies in the home folder."""
    return [*filter(os.path.exists, (expand_home(path, home) for path in known_engine_sockets(config)))]


def default_engine_address(config: ConnectorConfig, home: str) -> dict[str, str]:
    """Name the engine's socket, since a server's private home has no context that leads to it."""
    variable = ENGINE_VARIABLES.get(os.path.basename(config.command[0]), "")
    sockets = [] if variable in config.env else container_sockets(config, home)
    return {variable: f"unix://{sockets[0]}"} if sockets else {}


def passed_variables(config: ConnectorConfig) -> list[str]:
    """Return the variables that the container gets only if the agent has them or they are stored."""
    names = (name for _, (_, name, _) in _variable_options(config.command))
    return [name for name in names if config.env.get(name) == f"${{{name}:-}}" and name not in config.values]


def with_engine_address(config: ConnectorConfig, environment: Mapping[str, str]) -> ConnectorConfig:
    """Add the address of the user's container engine, which a server's private home would not lead to."""
    variable = ENGINE_VARIABLES.get(program := os.path.basename(config.command[0]))
    if not variable or variable in config.env:
        return config
    address = environment.get(variable) or (program == "docker" and _context_address(environment))
    return replace(config, env=config.env | {variable: address}) if address else config


def _context_address(environment: Mapping[str, str]) -> str | None:
    """Return the address in Docker's current context, which rootless Docker, Colima and Desktop set."""
    folder = Path(environment.get("DOCKER_CONFIG") or f"{environment.get('HOME', '')}/.docker")
    with suppress(OSError, ValueError, LookupError, TypeError):
        name = environment.get("DOCKER_CONTEXT") or _read_json(folder / "config.json")["currentContext"]
        meta = _read_json(
            folder / "contexts/meta" / hashlib.sha256(str(name).encode()).hexdigest() / "meta.json"
        )
        return str(dict_at(meta, "Endpoints", "docker")["Host"])
    return None


def _read_json(file: Path) -> dict[str, object]:
    return dict_at(json.loads(file.read_bytes()))


def _variable_options(command: Sequence[str]) -> Iterator[tuple[int, tuple[str, str, str | None]]]:
    """Yield the place, option, name and value of each `-e` before the image. The rest is the server's."""
    if "run" not in command or os.path.basename(command[0]) not in ENGINE_VARIABLES:
        return
    at = command.index("run") + 1
    while at + 1 < len(command) and (option := command[at]).startswith("-"):
        at += 0 if _SWITCH.fullmatch(option) else 1
        is_variable = option.startswith(("-e", "--env=")) or option == "--env"
        if is_variable and (match := _VARIABLE_OPTION.fullmatch(command[at])):
            yield at, (match[1], match[2], match[3])
        at += 1
