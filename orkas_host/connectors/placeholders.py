"""Fills in placeholders such as `${NAME}` for each caller. One that cannot be filled is never passed on."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.connectors.config import ConnectorConfig

INPUT = "input:"

_PLACEHOLDER = re.compile(
    r"\$\$\{|\$\{(?:env:)?(?P<name>input:[^{}:]+|file:[^{}]+|[A-Za-z_]\w*|/)"
    r"(?::-(?P<default>(?:[^{}]|\{[^{}]*\})*))?\}"
)
_BARE = re.compile(r"(?<![\w$])\$([A-Z_][A-Z0-9_]+)\b")
_ONLY_BARE = re.compile(r"(\w+ )?\$[A-Z_][A-Z0-9_]+")
_HOME = re.compile(r"^((?:--?[\w.-]+=)?)(?:~|\$HOME)(?=/|$)")
_BUILT_IN = ("/", "pathSeparator", "userHome", "workspaceFolder", "workspaceFolderBasename", "workspaceRoot")
_OF_A_PLUGIN = ("PLUGIN_DATA", "PLUGIN_ROOT")


def required_placeholders(config: ConnectorConfig) -> list[str]:
    """Return the placeholders that have no default, and that only a variable or `secret set` can fill."""
    stored = [name.removeprefix(INPUT) for name in config.values]
    return [name for name, is_needed in _names(config).items() if is_needed and name not in stored]


def placeholder_names(config: ConnectorConfig) -> list[str]:
    return list(_names(config))


def all_placeholders(config: ConnectorConfig) -> list[str]:
    """Return what each placeholder names, with its `input:` or `file:`, even inside another's default."""
    names, texts = [], [*config.command, *_texts_beside_command(config)]
    for text in texts:
        for match in (match for match in _PLACEHOLDER.finditer(text) if match["name"]):
            names.append(match["name"])
            texts.append(match["default"] or "")
    return [name for name in dict.fromkeys(names) if name not in (*_BUILT_IN, *_OF_A_PLUGIN)]


def with_defaults(text: str, otherwise: str) -> str:
    """Replace each placeholder with its default, or with `otherwise` if it has none."""
    return _PLACEHOLDER.sub(
        lambda match: with_defaults(match["default"] or otherwise, otherwise) if match["name"] else match[0],
        text,
    )


def rewrite_placeholders(text: str, write: Callable[[str, str | None], str]) -> str:
    """Replace each placeholder with what `write` makes of its name and its default."""

    def rewritten(match: re.Match[str]) -> str:
        default = match["default"] and rewrite_placeholders(match["default"], write)
        return write(match["name"], default) if match["name"] else "${"

    return _PLACEHOLDER.sub(rewritten, text)


def with_stored_values(new: ConnectorConfig, old: ConnectorConfig) -> ConnectorConfig:
    """Add to `new` the stored values of `old` that it uses, if they would still go to the same server."""
    if (new.url, new.command) != (old.url, old.command):
        return new
    used = placeholder_names(new)
    kept = {name: value for name, value in old.values.items() if name.removeprefix(INPUT) in used}
    stored = {
        name: text for name, text in new.env.items() if text.removeprefix("${").removesuffix("}") in kept
    }
    hosts = {name: each for name, each in new.secret_hosts.items() if name not in stored}
    hosts |= {name: each for name, each in old.secret_hosts.items() if name in kept}
    return replace(new, values=kept | new.values, secret_hosts=hosts)


def add_braces(text: str, *, anywhere: bool = False) -> str:
    """Turn `$NAME` into `${NAME}`. Inside a longer text it is more often part of a password, and stays."""
    return _BARE.sub(r"${\1}", text) if anywhere or _ONLY_BARE.fullmatch(text) else text


def escape_placeholders(text: str) -> str:
    return text.replace("${", "$${")


def fill_placeholders(
    id: str, config: ConnectorConfig, workspace: Path, environment: Mapping[str, str]
) -> ConnectorConfig:
    home = environment.get("HOME", "")
    built_in = ("/", "/", home, str(workspace), workspace.name, str(workspace))
    known = {**environment, **config.values, **dict(zip(_BUILT_IN, built_in, strict=True))}

    def value_of(match: re.Match[str]) -> str:
        if (name := match["name"]) is None:
            return "${"
        if name.startswith("file:"):
            return _read_value(id, expand_home(name.removeprefix("file:"), home))
        if (
            value := config.values.get(bare := name.removeprefix(INPUT))
            or config.values.get(INPUT + bare)
            or known.get(name)
        ):
            return value
        if match["default"] is None:
            raise _missing_value(id, name)
        return fill(match["default"])

    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(value_of, text)

    def fill_word(text: str) -> str:
        """Leave the server's own variables for it to fill in, which keeps them out of the process list."""
        return _PLACEHOLDER.sub(
            lambda match: match[0] if _is_in_env(match, config) else value_of(match), text
        )

    result = replace(config, command=()).with_each_text(fill)
    return replace(
        result,
        command=tuple(map(fill_word, config.command)),
        env={name: value for name, value in result.env.items() if value or not config.env[name]},
        headers={name: value.strip() for name, value in result.headers.items() if value.strip()},
    )


def expand_home_in(config: ConnectorConfig, home: str) -> ConnectorConfig:
    """Expand a `~` or `$HOME` that starts an argument or a value."""

    def expanded(text: str) -> str:
        return _HOME.sub(lambda match: match[1] + home, text)

    words, kept = config.command, _start_of_script(config.command)
    return replace(
        config,
        command=(*map(expanded, words[:kept]), *words[kept:]),
        env={name: expanded(text) for name, text in config.env.items()},
        folder=expanded(config.folder),
    )


def unfilled_variables(config: ConnectorConfig) -> list[str]:
    """Return each `$NAME` inside an argument, which neither a shell nor the host would fill in."""
    words = expand_home_in(config, "").command[: _start_of_script(config.command)]
    return [*dict.fromkeys(name for word in words for name in _BARE.findall(word))]


def _start_of_script(command: tuple[str, ...]) -> int:
    """Return where the words begin that a shell expands itself, on this machine or on another."""
    for at, (word, following) in enumerate(pairwise(command), 1):
        program = os.path.basename(word)
        if program == "ssh" or (program.endswith("sh") and re.fullmatch(r"-[a-z]*c", following)):
            return at
    return len(command)


def expand_home(path: str, home: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else path


def _names(config: ConnectorConfig) -> dict[str, bool]:
    """Map each placeholder's name to whether it lacks a default."""
    in_command = (match for word in config.command for match in _PLACEHOLDER.finditer(word))
    elsewhere = (match for text in _texts_beside_command(config) for match in _PLACEHOLDER.finditer(text))
    names: dict[str, bool] = {}
    for match in (*(each for each in in_command if not _is_in_env(each, config)), *elsewhere):
        if (
            (name := match["name"])
            and name not in (*_BUILT_IN, *_OF_A_PLUGIN)
            and not name.startswith("file:")
        ):
            name = name.removeprefix(INPUT)
            names[name] = names.get(name, False) or match["default"] is None
    return names


def _is_in_env(match: re.Match[str], config: ConnectorConfig) -> bool:
    return match["name"] in config.env and match[0] == f"${{{match['name']}}}"


def _texts_beside_command(config: ConnectorConfig) -> Iterator[str]:
    yield from (*config.env.values(), config.folder, config.url, *config.headers.values())
    yield from (config.oauth.client_id, config.oauth.client_secret)


def _read_value(id: str, path: str) -> str:
    try:
        data = Path(os.sep, path).read_bytes()
        return data.decode(json.detect_encoding(data)).strip()
    except (OSError, ValueError) as error:
        raise OrkasError(
            "missing_value", f"{id} takes a value from a file. {describe_error(error)}"
        ) from error


def _missing_value(id: str, name: str) -> OrkasError:
    store = f"orkas secret set {name.removeprefix(INPUT)} --for {id}"
    if name.startswith(INPUT):
        message = f"{id} needs the input {name.removeprefix(INPUT)}. The user can store it with: {store}"
    else:
        message = f"{id} needs the variable {name}, which is not set. The user can set it, or run: {store}"
    return OrkasError("missing_value", message)
