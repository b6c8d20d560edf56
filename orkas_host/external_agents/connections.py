"""The bridge in an agent's own config. What was added is recorded, so that exactly that can be taken out."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from orkas_bridge.relay import PROGRAM
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.external_agents.config_files import ConfigFile
from orkas_host.external_agents.protocol import SERVER, ConfigEntry

FORMAT = 1


@dataclass(frozen=True)
class AddedEntry:
    agent: str
    file: str
    path: tuple[str, ...]
    item: str | None
    text: str = ""
    """Empty for an entry with parts of the user's, which may be secret."""
    new_keys: int = 0
    """How many at the end of `path` were not there before."""
    new_paths: tuple[str, ...] = ()
    """The file and its folders, as far as they were not there before."""


@dataclass(frozen=True)
class _StoredConnections:
    additions: tuple[AddedEntry, ...]


class Connections:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def additions(self) -> list[AddedEntry]:
        try:
            return list(
                read_stored(
                    self._folders.connections, FORMAT, partial(parse_as, _StoredConnections)
                ).additions
            )
        except FileNotFoundError:
            return []

    def connect(self, agent: str, settings: Sequence[ConfigEntry]) -> list[Path]:
        """Returns the files that it has changed. None is, unless all can be."""
        with self._changing() as additions:
            edits = [_edit(agent, setting, additions) for setting in settings]
            self._write(additions)  # First, so that whatever a kill leaves can be undone.
            for file in filter(None, edits):
                file.save()
        return [file.path for file in edits if file]

    def disconnect(self, agent: str, entry: ConfigEntry) -> list[Path]:
        """It takes out an entry for the bridge that the user has added by hand, too."""
        with self._changing() as additions:
            ours = [each for each in additions if each.agent == agent]
            if not any(each.file == str(entry.file) for each in ours):
                ours.insert(0, AddedEntry(agent, str(entry.file), entry.path, None))
            changed = []
            for each in ours:  # The entry first: a fault in a second file must not keep the agent connected.
                changed += [Path(each.file)] * _undo(each)
                if each in additions:
                    additions.remove(each)
                    self._write(additions)
        return changed

    @contextmanager
    def _changing(self) -> Iterator[list[AddedEntry]]:
        with locked(self._folders.locks / "connections"):
            yield self.additions()

    def _write(self, additions: Sequence[AddedEntry]) -> None:
        write_stored(self._folders.connections, FORMAT, asdict(_StoredConnections(tuple(additions))))


def command_of(entry: Any) -> list[str]:
    fields = entry if isinstance(entry, dict) else {}
    command, arguments = fields.get("command"), fields.get("args")
    words = (
        command
        if isinstance(command, list)
        else [command, *(arguments if isinstance(arguments, list) else ())]
    )
    return [word for word in words if isinstance(word, str)]


def name_in(entry: Any) -> str | None:
    """What its bridge calls the agent."""
    words = [part for word in command_of(entry) for part in word.split("=", 1)]
    return next((name for flag, name in pairwise(words) if flag == "--agent"), None)


def is_bridge(entry: Any) -> bool:
    return any(os.path.basename(word) == PROGRAM for word in command_of(entry))


def _edit(agent: str, setting: ConfigEntry, additions: list[AddedEntry]) -> ConfigFile | None:
    """The file with the setting in it, not yet saved. `additions` gains its record."""
    file, value = ConfigFile(setting.file), setting.value
    item, held = value if isinstance(value, str) else None, file.get(setting.path)
    if isinstance(value, dict) and held is not None:
        value = _over(held, value, setting.file)
    if held == value or (item and isinstance(held, list) and item in held):
        return None
    new = AddedEntry(agent, str(setting.file), setting.path, item)
    missing = [str(each) for each in (setting.file, *setting.file.parents) if not os.path.lexists(each)]
    for old in [each for each in additions if (each.agent, each.file) == (agent, new.file)]:
        additions.remove(old)
        new, missing = old, list(dict.fromkeys([*old.new_paths, *missing]))
    file.remove(setting.path, item, prune=new.new_keys, added=new.text)
    new_keys = len(setting.path) - file.depth_of(setting.path)
    text = file.insert(setting.path, value)
    additions.append(
        replace(new, text=text * (value == setting.value), new_keys=new_keys, new_paths=tuple(missing))
    )
    return file


def _over(held: Any, ours: dict[str, Any], file: Path) -> dict[str, Any]:
    """Ours, with what the user has changed in an earlier one."""
    if not is_bridge(held):
        raise OrkasError(
            "name_taken", f"{file} has another server called {SERVER}. Rename it, and try again."
        )
    merged = ours | {name: value for name, value in held.items() if name not in ("enabled", "disabled")}
    if os.path.basename((words := command_of(held))[0]) == PROGRAM:  # And not a wrapper, such as `uvx`.
        is_list = isinstance(ours["command"], list)
        merged["command"] = [ours["command"][0], *words[1:]] if is_list else ours["command"]
    for name in {"timeout", "tool_timeout_sec"} & ours.keys():
        merged[name] = max(merged[name] if isinstance(merged[name], int | float) else 0, ours[name])
    for name in {"env", "environment"} & merged.keys():
        users = held[name] if isinstance(held.get(name), dict) else {}
        merged[name] = {key: each for key, each in users.items() if key != "ORKAS_HOME"} | ours.get(name, {})
    return merged


def _undo(addition: AddedEntry) -> bool:
    file = ConfigFile(Path(addition.file))
    if not (addition.item or is_bridge(file.get(addition.path))):
        return False
    if not file.remove(addition.path, addition.item, prune=addition.new_keys, added=addition.text):
        return False
    is_spent = addition.new_paths and not file.text.strip(" \t\r\n{}") and not file.path.is_symlink()
    if addition.new_paths and not file.text and file.path.suffix != ".toml":
        file.text = "{}\n"
    file.save()
    if is_spent:
        file.path.unlink()
        for folder in addition.new_paths[1:]:
            with suppress(OSError):
                os.rmdir(folder)
    return True
