"""Define the settings, and read and write the user's settings file."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import read_small

T = TypeVar("T")

FORMAT = 1
MAX_SECONDS = 7 * 24 * 3600
RULES = "rules"

_BOOLEANS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
_BACKENDS = ("auto", "bubblewrap", "landlock", "seatbelt", "none")


@dataclass(frozen=True)
class Setting(Generic[T]):
    key: str
    default: T
    parse: Callable[[str], T]
    """This raises a `ValueError` that says what the value should be."""
    description: str
    can_widen_rights: bool = False

    def read(self, folders: Folders) -> T:
        value: T = read_settings(folders).get(self.key, self.default)
        return value


def _boolean(text: str) -> bool:
    if text not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[text]


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= MAX_SECONDS:
        raise ValueError(f"a number of seconds above 0 and up to {MAX_SECONDS}")
    return int(text) if text.isdecimal() else float(text)


def _backend(text: str) -> str:
    if text not in _BACKENDS:
        raise ValueError(f"one of {', '.join(_BACKENDS)}")
    return text


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("a whole number")
    return int(text)


def _in_range(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ValueError(f"a whole number from {least} to {most}")
        return int(text)

    return parse


_MEBIBYTES = _in_range(1, 1 << 30)
_MACHINE_MEBIBYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20

GLOBAL_SKILLS = Setting("skills.global", True, _boolean, "Read other agents' skill folders")
SCRIPT_SECONDS = Setting[float]("skills.timeout", 600, _seconds, "Seconds that an agent's script may run")
BUILD_SECONDS = Setting[float]("build.timeout", 1800, _seconds, "Seconds that one step of a build may take")
CONNECTOR_START_SECONDS = Setting[float](
    "connectors.start_timeout", 120, _seconds, "Seconds that a connector may take to start"
)
CONNECTOR_CALL_SECONDS = Setting[float](
    "connectors.timeout", 600, _seconds, "Seconds that a connector's call may go without progress"
)
CONNECTOR_IDLE_SECONDS = Setting[float](
    "connectors.idle", 300, _seconds, "Seconds without a call before a server that no run holds stops"
)
SERVICE_IDLE_SECONDS = Setting[float](
    "service.idle", 300, _seconds, "Seconds without a client before the service exits"
)
APPROVAL_SECONDS = Setting[float](
    "approvals.timeout", 600, _seconds, "Seconds before a waiting call is denied"
)
NOTIFY = Setting("approvals.notify", True, _boolean, "Ask on the desktop when a call waits")
PARALLEL = Setting(
    "group.parallel", 8, _in_range(1, 64), "How many agents may work for one commander at a time"
)
CHECKPOINT_SIZE = Setting("checkpoints.size", 1000, _MEBIBYTES, "MiB that all checkpoints may take")
CHECKPOINT_FILE_SIZE = Setting(
    "checkpoints.file_size", 50, _in_range(1, 900), "MiB of the largest file that a checkpoint saves"
)
CHECKPOINT_DAYS = Setting("checkpoints.days", 14, _in_range(1, 3650), "Days that a checkpoint is kept")
MEMORY = Setting("memory.enabled", False, _boolean, "Agents keep notes and a profile", can_widen_rights=True)
NOTES_CHARACTERS = Setting("memory.notes", 4000, _in_range(100, 50_000), "Characters in an agent's notes")
PROFILE_CHARACTERS = Setting("memory.profile", 2000, _in_range(100, 50_000), "Characters in your profile")
EVOLUTION = Setting(
    "evolution.enabled", False, _boolean, "Named agents reflect and learn", can_widen_rights=True
)
BACKEND = Setting("confinement.backend", "auto", _backend, "What confines scripts", can_widen_rights=True)
NEWEST_LANDLOCK = Setting(
    "confinement.landlock", 9, _whole_number, "The newest Landlock ABI to use", can_widen_rights=True
)
HIDE_STATE = Setting(
    "confinement.agents",
    True,
    _boolean,
    "Hide the host's folders from agents that it starts",
    can_widen_rights=True,
)
MEMORY_LIMIT = Setting(
    "limits.memory",
    _MACHINE_MEBIBYTES * 3 // 4,
    _MEBIBYTES,
    "MiB of memory that a script may use",
    can_widen_rights=True,
)
PROCESS_LIMIT = Setting(
    "limits.processes", 2000, _in_range(1, 1 << 22), "Processes that a script may have", can_widen_rights=True
)
TEMP_LIMIT = Setting("limits.temp", 20_000, _MEBIBYTES, "MiB of temp files in a run", can_widen_rights=True)
OUTPUT_LIMIT = Setting(
    "limits.output", 2000, _MEBIBYTES, "MiB of saved output that is kept", can_widen_rights=True
)
AUDIT_SIZE = Setting(
    "audit.size", 0, _whole_number, "MiB of the audit log that are kept, or 0 for all", can_widen_rights=True
)
SETTINGS = {value.key: value for value in [*globals().values()] if isinstance(value, Setting)}


def known_setting(key: str) -> Setting[Any]:
    if key not in SETTINGS:
        import difflib

        known = difflib.get_close_matches(key.lower(), [*SETTINGS, RULES], n=1) or SETTINGS
        raise _bad_setting(f"there is no setting {key!r} (try {', '.join(known)})")
    return SETTINGS[key]


def read_settings(folders: Folders) -> Mapping[str, Any]:
    """Return the values that the user has set, by key."""
    return _read(folders, lambda values, _rules: values)


def read_rule_entries(folders: Folders, parse: Callable[[object], T]) -> T:
    """Return the parsed rules. A `ValueError` from `parse` is reported as a fault in the file."""
    return _read(folders, lambda _values, rules: parse(rules))


def _read(folders: Folders, select: Callable[[Mapping[str, Any], object], T]) -> T:
    try:
        return select(*_parsed(read_small(folders.settings)))
    except (FileNotFoundError, NotADirectoryError):
        return select({}, [])
    except (ValueError, OrkasError) as error:
        raise _unreadable(folders.settings, error) from error


@lru_cache(maxsize=1)
def _parsed(data: bytes) -> tuple[Mapping[str, Any], object]:
    """Return the values and the rules. They are cached, since one call reads the file several times."""
    table = parse_versioned_toml(data, FORMAT)
    rules = table.pop(RULES, [])
    return {key: _checked(key, value) for key, value in _flatten(table)}, rules


def parse_versioned_toml(data: bytes, version: int) -> dict[str, Any]:
    """Parse a versioned TOML file that the user has written, or raise `ValueError`."""
    import tomllib

    table = tomllib.loads(data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n"))
    if str(table.pop("format", version)) != str(version):
        raise ValueError(f"its format is not {version}, so it may be from a newer orkas-host")
    return table


def write_setting(folders: Folders, key: str, text: str) -> object:
    value, (section, name) = _checked(key, text), key.split(".")
    with _editing(folders) as document:
        document.setdefault(section, {})[name] = value
    return value


def remove_setting(folders: Folders, key: str) -> None:
    section, name = key.split(".")
    with _editing(folders) as document:
        document.get(section, {}).pop(name, None)
        document.pop(key, None)


def remove_rule_entries(folders: Folders, matches: Callable[[object], bool]) -> None:
    with _editing(folders) as document:
        rules = _rules_in(document)
        for at in reversed([at for at, entry in enumerate(rules.unwrap()) if matches(entry)]):
            del rules[at]


def add_rule_entries(folders: Folders, entries: Sequence[Mapping[str, Any]]) -> None:
    import tomlkit

    def inline(value: object) -> object:
        if not isinstance(value, dict):
            return value
        (table := tomlkit.inline_table()).update(value)
        return table

    with _editing(folders) as document:
        rules = _rules_in(document)
        for entry in entries:
            rules.append({name: inline(value) for name, value in entry.items()})


def _rules_in(document: Any) -> Any:
    """Return the list of rules. A single rule may have been written as the table `[rules]`."""
    import tomlkit

    if isinstance(rules := document.setdefault(RULES, tomlkit.aot()), dict):
        del document[RULES]
        document.setdefault(RULES, tomlkit.aot()).append(dict(rules))
    return document[RULES]


@contextmanager
def _editing(folders: Folders) -> Iterator[Any]:
    """Yield the settings to change, and save them with the file's comments and layout."""
    import tomlkit

    path = folders.settings
    with locked(folders.locks / "settings"):
        try:
            data = path.read_bytes() if path.exists() else f"format = {FORMAT}\n".encode()
            saved = data.decode(json.detect_encoding(data))
            yield (document := tomlkit.parse(re.sub(r"\r(?!\n)", "\n", saved)))
        except (AttributeError, ValueError, TypeError) as error:
            raise _unreadable(path, error) from error
        write_atomically(path, document.as_string())


def _bad_setting(message: str) -> OrkasError:
    return OrkasError("bad_setting", message)


def _unreadable(path: Path, error: Exception) -> OrkasError:
    cause = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else error
    return _bad_setting(f"Cannot use {path}: {cause}. Edit that file.")


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _checked(key: str, value: object) -> object:
    try:
        return known_setting(key).parse(str(value).strip().lower())
    except ValueError as error:
        raise _bad_setting(f"{key} is {error}, not {value!r}") from error
