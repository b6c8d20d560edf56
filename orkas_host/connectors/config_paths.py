"""Finds the paths that a local server's config names. It gets those of the user's files, and no others."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import unquote

from orkas_host.base.command_files import SERVER_SCRIPT_SUFFIXES
from orkas_host.base.paths import is_within
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.containers import container_sockets
from orkas_host.connectors.placeholders import expand_home
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_host.safety.sandbox.server import ConfigPaths

_PATH_IN_URL = re.compile(r"(?:file:(?://)?|unix://|sqlite3?(?:\+\w+)?:///|.*[?&]host=)(/[^?&]*)")
_IN_SCRIPT = re.compile(r"""'([~/][^']*)'|"([~/][^"]*)"|(?<![^\s=])(~?/[^\s;&|'"]*)""")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|php|(ba)?sh")
_DATABASES = (".db", ".duckdb", ".sqlite", ".sqlite3")
_FOLDER_VARS = ("HOME", "TMPDIR", "XDG_")


def paths_in_config(config: ConnectorConfig, written: ConnectorConfig, folder: str, home: str) -> ConfigPaths:
    """`config` is `written` with its placeholders filled in, and runs in `folder`."""
    in_command = [expand_home(path, home) for path in _paths_in_command(config.command, folder)]
    code_vars = {name for name in config.env if is_reserved(name) and not name.startswith(_FOLDER_VARS)}

    def in_variables(names: Iterable[str]) -> list[str]:
        return [expand_home(path, home) for path in _paths_in(config.env[name] for name in names)]

    started = _entry_points(config.command, folder, home)
    programs = [path for path in in_command if path.endswith(SERVER_SCRIPT_SUFFIXES) or path == started[0]]
    code = [*in_variables(code_vars), *programs]
    allowed = [expand_home(path, home) for path in (*config.allow, *_sockets_for(config, home))]
    in_values = [path for path in in_variables(config.env.keys() - code_vars) if path != "/"]
    data = [_with_journals(path, home) for path in (*in_command, *in_values) if path not in programs]
    data += [folder] if config.folder and folder != os.sep else []
    return ConfigPaths(
        [*data, *allowed], code, programs, started, [*_literal_paths(written, home), *allowed], allowed
    )


def paths_for_plugin(
    named: ConfigPaths, config: ConnectorConfig, original: ConnectorConfig, home: str
) -> ConfigPaths:
    """Keep only what the user has given, since a stranger wrote the `original` of this config."""
    added = [text for name, text in config.env.items() if name not in original.env]
    given = [*config.allow, *_paths_in([*config.values.values(), *added])]
    allowed = [path for path in named.allowed if path in (*config.allow, *container_sockets(original, home))]
    data = [path for path in named.data if any(is_within(path, os.path.expanduser(each)) for each in given)]
    is_on_users_path = "/" not in config.command[0] and "PATH" not in original.env
    program = named.started[:1] if is_on_users_path else []
    return ConfigPaths([*data, *allowed], program, program, program, allowed, allowed)


def _entry_points(command: tuple[str, ...], folder: str, home: str) -> list[str]:
    """Return the program, and the script that follows it if it is an interpreter."""
    count = 2 if _INTERPRETER.fullmatch(os.path.basename(command[0])) else 1
    return [os.path.normpath(os.path.join(folder, expand_home(word, home))) for word in command[:count]]


def _literal_paths(written: ConnectorConfig, home: str) -> Iterator[str]:
    texts = (*written.command, *written.env.values(), written.folder)
    known = (text.replace("${HOME}", "~").replace("$HOME", "~").replace("${userHome}", "~") for text in texts)
    return (expand_home(path, home) for path in _paths_in(known) if "${" not in path)


def _paths_in_command(command: tuple[str, ...], folder: str) -> Iterator[str]:
    # As a flag's value, a lone slash is more likely the start of an address.
    yield from _paths_in(word for flag, word in pairwise(("", *command)) if word != "/" or flag[:1] != "-")
    yield from (os.path.normpath(f"{folder}/{word}") for word in command if word.startswith("../"))
    scripts = (word for word in command if word.endswith(SERVER_SCRIPT_SUFFIXES) and word[0] not in "/~-")
    yield from (os.path.normpath(f"{folder}/{script}") for script in scripts)
    for flag, script in pairwise(command):
        if re.fullmatch(r"-\w*c", flag) and os.path.basename(command[0]).endswith("sh"):
            found = ("".join(groups) for groups in _IN_SCRIPT.findall(script))
            yield from (path for path in found if os.path.exists(path) or path.startswith("~/"))


def _paths_in(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        value = text if text.startswith(("/", "~")) else text.rpartition("=")[2].rstrip("/")
        if url := _PATH_IN_URL.match(text) or _PATH_IN_URL.match(value):
            yield unquote(url[1])
        elif value == "~" or value.startswith(("/", "~/")):
            parts = [value] if os.path.exists(value) else re.split("[:,]", value)
            yield from (
                os.path.normpath(path) for path in parts if path == "~" or path.startswith(("/", "~/"))
            )


def _with_journals(path: str, home: str) -> str:
    """Return a database's folder, since it is written through files beside it, or else the path itself."""
    folder = os.path.dirname(path)
    return folder if path.endswith(_DATABASES) and folder != home else path


def _sockets_for(config: ConnectorConfig, home: str) -> Iterator[str]:
    """Yield the sockets that the config implies, as `docker run` does for Docker's."""
    yield from container_sockets(config, home)
    if "DISPLAY" in config.env:
        yield "/tmp/.X11-unix"
