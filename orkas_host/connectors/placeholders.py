"""`${NAME}` and its kin, which are filled in for each caller. One that cannot be is never passed on."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe
from orkas_host.connectors.config import ConnectorConfig

INPUT = "input:"

_PLACEHOLDER = re.compile(
    r"\$\$\{|\$\{(?:env:)?(?P<name>input:[^{}:]+|file:[^{}]+|[A-Za-z_]\w*|/)"
    r"(?::-(?P<default>(?:[^{}]|\{[^{}]*\})*))?\}"
)
_BARE = re.compile(r"(?<![\w$])\$([A-Z_][A-Z0-9_]+)\b")
_ONLY_BARE = re.compile(r"(\w+ )?\$[A-Z_][A-Z0-9_]+")
_OF_THE_RUN = (
    "/",
    "pathSeparator",
    "userHome",
    "workspaceFolder",
    "workspaceFolderBasename",
    "workspaceRoot",
)


def needed_by(config: ConnectorConfig) -> list[str]:
    """The placeholders that have no default, and that only a variable or `secret set` can fill."""
    stored = [name.removeprefix(INPUT) for name in config.values]
    return [name for name, is_needed in _names(config).items() if is_needed and name not in stored]


def names_in(config: ConnectorConfig) -> list[str]:
    return list(_names(config))


def with_defaults(text: str, otherwise: str) -> str:
    """What is known of `text` without a caller."""
    return _PLACEHOLDER.sub(
        lambda match: with_defaults(match["default"] or otherwise, otherwise) if match["name"] else match[0],
        text,
    )


def keeping_values(new: ConnectorConfig, old: ConnectorConfig) -> ConnectorConfig:
    """With those of `old`'s stored values that it still uses, as long as they would go to the same server."""
    if (new.url, new.command) != (old.url, old.command):
        return new
    used = names_in(new)
    return replace(
        new, values={k: each for k, each in old.values.items() if k.removeprefix(INPUT) in used} | new.values
    )


def braced(text: str, *, anywhere: bool = False) -> str:
    """People write `$NAME` too. Inside a longer text, that is more often a part of a password."""
    return _BARE.sub(r"${\1}", text) if anywhere or _ONLY_BARE.fullmatch(text) else text


def literal(text: str) -> str:
    return text.replace("${", "$${")


def filled(
    id: str, config: ConnectorConfig, workspace: Path, environment: Mapping[str, str]
) -> ConnectorConfig:
    home = environment.get("HOME", "")
    of_the_run = ("/", "/", home, str(workspace), workspace.name, str(workspace))
    known = {**environment, **config.values, **dict(zip(_OF_THE_RUN, of_the_run, strict=True))}

    def value_of(match: re.Match[str]) -> str:
        if (name := match["name"]) is None:
            return "${"
        if name.startswith("file:"):
            return _text_of(id, in_home(name.removeprefix("file:"), home))
        if value := config.values.get(name.removeprefix(INPUT)) or known.get(name):
            return value
        if match["default"] is None:
            raise _missing(id, name)
        return fill(match["default"])

    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(value_of, text)

    def fill_word(text: str) -> str:
        """`mcp-remote` and shells fill in their own variables, which keeps those out of the process list."""
        return _PLACEHOLDER.sub(lambda match: match[0] if _is_own(match, config) else value_of(match), text)

    done = replace(config, command=()).with_each_text(fill)
    return replace(
        done,
        command=tuple(map(fill_word, config.command)),
        env={name: value for name, value in done.env.items() if value or not config.env[name]},
        headers={name: value.strip() for name, value in done.headers.items() if value.strip()},
    )


def in_home(path: str, home: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else path


def _names(config: ConnectorConfig) -> dict[str, bool]:
    in_command = (match for word in config.command for match in _PLACEHOLDER.finditer(word))
    elsewhere = (
        match for text in _texts(replace(config, command=())) for match in _PLACEHOLDER.finditer(text)
    )
    names: dict[str, bool] = {}
    for match in (*(each for each in in_command if not _is_own(each, config)), *elsewhere):
        if (name := match["name"]) and name not in _OF_THE_RUN and not name.startswith("file:"):
            name = name.removeprefix(INPUT)
            names[name] = names.get(name, False) or match["default"] is None
    return names


def _is_own(match: re.Match[str], config: ConnectorConfig) -> bool:
    return match["name"] in config.env and match[0] == f"${{{match['name']}}}"


def _texts(config: ConnectorConfig) -> Iterator[str]:
    yield from (*config.command, *config.env.values(), config.folder, config.url, *config.headers.values())
    yield from (config.oauth.client_id, config.oauth.client_secret)


def _text_of(id: str, path: str) -> str:
    try:
        return Path(os.sep, path).read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise OrkasError("missing_value", f"{id} takes a value from a file. {describe(error)}") from error


def _missing(id: str, name: str) -> OrkasError:
    store = f"orkas secret set {name.removeprefix(INPUT)} --for {id}"
    if name.startswith(INPUT):
        message = f"{id} needs the input {name.removeprefix(INPUT)}. The user can store it with: {store}"
    else:
        message = f"{id} needs the variable {name}, which is not set. The user can set it, or run: {store}"
    return OrkasError("missing_value", message)
