"""Which plugins an agent has. Each layer replaces whole rows: bundle, form, the user's file, command line."""

import difflib
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Literal

from orkas_host.agent.plugin_configs import CONFIGS
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import parse_versioned_toml
from orkas_host.base.typed_json import parse_as

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

FORMAT = 1
GROUP = "orkas_host.plugins"
MAX_BYTES = 1 << 20
COMMAND_LINE = "command line"

_COMMON_KEYS = ("plugin", "scope", "enabled")
_ID = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")


@dataclass(frozen=True)
class ProfileRow:
    id: str
    plugin: str
    config: dict[str, Any]
    origin: str
    scope: Literal["agent", "host"] = "agent"
    enabled: bool = True

    @property
    def is_builtin(self) -> bool:
        return self.plugin in CONFIGS


def load_profile(folders: Folders, form: str, given: Mapping[str, Any]) -> list[ProfileRow]:
    """Return the rows in force. A row that a later layer replaces keeps its position."""
    layers = {
        "bundle": _bundle()["rows"],
        f"form {form}": _bundle()["forms"][form],
        str(folders.profile): _user_rows(folders),
        COMMAND_LINE: given,
    }
    rows = (_parse_row(id, table, origin) for origin, layer in layers.items() for id, table in layer.items())
    return list({row.id: row for row in rows}.values())


def parse_row_options(options: Sequence[str]) -> dict[str, Any]:
    """Parse `--row` options, each of which is a line of TOML."""
    try:
        return _as_json(tomllib.loads("\n".join(options)))
    except ValueError as error:
        example = "as in --row shell.enabled=false or --row 'mine.text=\"Be brief.\"'"
        raise _profile_error(COMMAND_LINE, f"--row takes TOML, {example}: {error}") from error


def entry_point_of(row: ProfileRow) -> "EntryPoint":
    """Find a third-party plugin without importing it."""
    from importlib.metadata import entry_points  # Slow to import.

    invalidate_caches()  # It may have been installed since the service started.
    plugins = entry_points(group=GROUP)
    if row.plugin not in plugins.names:
        installed = ", ".join(sorted(plugins.names)) or "none"
        raise OrkasError(
            "unknown_plugin",
            f"The row {row.id} ({row.origin}) names the plugin {row.plugin!r}, which is not installed beside "
            f"orkas-host. Installed: {installed}. With pipx: pipx inject orkas-host PACKAGE",
        )
    return plugins[row.plugin]


@cache
def _bundle() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("bundle.toml").read_text("utf-8"))


def _user_rows(folders: Folders) -> dict[str, Any]:
    try:
        with folders.profile.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it has over {MAX_BYTES >> 20} MiB")
        return _as_json(parse_versioned_toml(data, FORMAT))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError) as error:
        cause = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else str(error)
        raise _profile_error(str(folders.profile), cause) from error


def _as_json(table: dict[str, Any]) -> dict[str, Any]:
    """Turn dates into text, so that a row can be shown and logged."""
    return dict(json.loads(json.dumps(table, default=str)))


def _parse_row(typed: str, table: object, origin: str) -> ProfileRow:
    id = typed.strip().lower()
    try:
        if not (isinstance(table, dict) and _ID.fullmatch(id)):
            raise ValueError("it should be a [table], named with letters, digits, '-' and '_'")
        common = {name: table[name] for name in _COMMON_KEYS if name in table}
        config = {name: value for name, value in table.items() if name not in common}
        row = parse_as(ProfileRow, {"id": id, "plugin": id, "config": config, "origin": origin} | common)
        _check(row, is_named="plugin" in common)
    except ValueError as error:
        raise _profile_error(origin, f"in the row {typed!r}, {error}") from error
    return row


def _check(row: ProfileRow, *, is_named: bool) -> None:
    if row.is_builtin:
        for typed in row.config:
            if similar := difflib.get_close_matches(typed, _COMMON_KEYS, 1, 0.8):
                raise ValueError(f"did you mean {similar[0]}, and not {typed}?")
        parse_as(CONFIGS[row.plugin], row.config)
        if row.scope == "host":
            raise ValueError("the plugin has only the scope agent")
    elif not is_named and (similar := difflib.get_close_matches(row.id, CONFIGS, 1, 0.8)):
        # A mistyped row that switches something off must not pass for a plugin that is switched off.
        raise ValueError(f'did you mean {similar[0]}? If not, add plugin = "{row.id}"')


def _profile_error(origin: str, cause: str) -> OrkasError:
    where = "the command line" if origin == COMMAND_LINE else origin
    full_stop = "" if cause.endswith((".", "?")) else "."
    return OrkasError("bad_profile", f"Cannot use {where}: {cause}{full_stop}")
