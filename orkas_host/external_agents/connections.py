"""Add the bridge to an agent's own config, and record what was added, so that exactly that is removed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from orkas_bridge.names import PROGRAM
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.external_agents.config_files import ConfigFile
from orkas_host.external_agents.protocol import SERVER, WORKSPACE_OPTION, ConfigEntry

FORMAT = 1


@dataclass(frozen=True)
class AddedEntry:
    agent: str
    file: str
    path: tuple[str, ...]
    item: str | None
    text: str = ""
    """The added text is left empty if it has parts of the user's, which may be secret."""
    new_keys: int = 0
    """This many keys at the end of `path` were not there before."""
    new_paths: tuple[str, ...] = ()
    """These are the file and its folders, as far as they were not there before."""


@dataclass(frozen=True)
class _StoredConnections:
    additions: tuple[AddedEntry, ...]


class Connections:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def additions(self) -> list[AddedEntry]:
        try:
            stored = read_stored(self._folders.connections, FORMAT, partial(parse_as, _StoredConnections))
        except FileNotFoundError:
            return []
        return list(stored.additions)

    def connect(self, agent: str, entries: Sequence[ConfigEntry]) -> list[Path]:
        """Add the entries, and return the changed files. No file is changed unless all can be."""
        with locked(self._folders.locks / "connections"):
            additions = self.additions()
            edits = [_edit(agent, entry, additions) for entry in entries]
            self._write(additions)  # This comes first, so that whatever a kill leaves can be undone.
            for file in filter(None, edits):
                file.save()
        return [file.path for file in edits if file]

    def disconnect(self, agent: str, entry: ConfigEntry) -> list[Path]:
        """Remove the bridge, even if the user has added it by hand, and return the changed files."""
        with locked(self._folders.locks / "connections"):
            additions = self.additions()
            ours = [addition for addition in additions if addition.agent == agent]
            if not any(addition.file == str(entry.file) for addition in ours):
                ours.insert(0, AddedEntry(agent, str(entry.file), entry.path, None))
            changed = []
            for addition in ours:  # The bridge's entry is first, so a fault in another file cannot keep it.
                if _undo(addition):
                    changed.append(Path(addition.file))
                if addition in additions:
                    additions.remove(addition)
                    self._write(additions)
        return changed

    def _write(self, additions: Sequence[AddedEntry]) -> None:
        write_stored(self._folders.connections, FORMAT, asdict(_StoredConnections(tuple(additions))))


def command_of(entry: Any) -> list[str]:
    fields = entry if isinstance(entry, dict) else {}
    command, arguments = fields.get("command"), fields.get("args")
    if not isinstance(command, list):
        command = [command, *(arguments if isinstance(arguments, list) else ())]
    return [word for word in command if isinstance(word, str)]


def agent_name_in(entry: Any) -> str | None:
    """Return the agent's name that an entry gives to the bridge."""
    words = [part for word in command_of(entry) for part in word.split("=", 1)]
    return next((name for flag, name in pairwise(words) if flag == "--agent"), None)


def is_bridge(entry: Any) -> bool:
    return any(os.path.basename(word) == PROGRAM for word in command_of(entry))


def _edit(agent: str, entry: ConfigEntry, additions: list[AddedEntry]) -> ConfigFile | None:
    """Return the file with the entry in it, not yet saved, and add its record to `additions`."""
    file, value = ConfigFile(entry.file), entry.value
    item, existing = value if isinstance(value, str) else None, file.get(entry.path)
    if isinstance(value, dict) and existing is not None:
        value = _merged_entry(existing, value, entry.file)
    if existing == value or (item and isinstance(existing, list) and item in existing):
        return None
    new = AddedEntry(agent, str(entry.file), entry.path, item)
    missing = [str(each) for each in (entry.file, *entry.file.parents) if not os.path.lexists(each)]
    for old in [each for each in additions if (each.agent, each.file) == (agent, new.file)]:
        additions.remove(old)
        new, missing = old, list(dict.fromkeys([*old.new_paths, *missing]))
    file.remove(entry.path, item, prune=new.new_keys, added=new.text)
    new_keys = len(entry.path) - file.depth_of(entry.path)
    text = file.insert(entry.path, value)
    recorded = text if value == entry.value else ""
    additions.append(replace(new, text=recorded, new_keys=new_keys, new_paths=tuple(missing)))
    return file


def _merged_entry(existing: Any, ours: dict[str, Any], file: Path) -> dict[str, Any]:
    """Return our entry, keeping what the user has changed in the existing one."""
    if not is_bridge(existing):
        message = f"{file} has another server called {SERVER}. Rename it, and try again."
        raise OrkasError("name_taken", message)
    merged = ours | {name: value for name, value in existing.items() if name not in ("enabled", "disabled")}
    if os.path.basename((words := command_of(existing))[0]) == PROGRAM:  # A wrapper such as `uvx` stays.
        is_list = isinstance(ours["command"], list)
        merged["command"] = [ours["command"][0], *words[1:]] if is_list else ours["command"]
    if existing.get("args") == [*ours.get("args", ()), *WORKSPACE_OPTION]:  # Version 0.1.0 gave VS Code this.
        merged["args"] = ours["args"]
    for name in {"timeout", "tool_timeout_sec"} & ours.keys():
        merged[name] = max(merged[name] if isinstance(merged[name], int | float) else 0, ours[name])
    for name in {"env", "environment"} & merged.keys():
        users = existing[name] if isinstance(existing.get(name), dict) else {}
        merged[name] = {key: each for key, each in users.items() if key != "ORKAS_HOME"} | ours.get(name, {})
    return merged


def _undo(addition: AddedEntry) -> bool:
    file = ConfigFile(Path(addition.file))
    if not (addition.item or is_bridge(file.get(addition.path))):
        return False
    if not file.remove(addition.path, addition.item, prune=addition.new_keys, added=addition.text):
        return False
    should_delete = addition.new_paths and not file.text.strip(" \t\r\n{}") and not file.path.is_symlink()
    if addition.new_paths and not file.text and file.path.suffix != ".toml":
        file.text = "{}\n"
    file.save()
    if should_delete:
        file.path.unlink()
        for folder in addition.new_paths[1:]:
            with suppress(OSError):
                os.rmdir(folder)
    return True
