"""Store which skills, connectors and tools each agent may use. An agent without a list may use all."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from functools import partial

from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import CachedReader, write_stored
from orkas_host.base.typed_json import parse_as

FORMAT = 1

Patterns = tuple[str, ...] | None
"""None allows everything, and an empty list allows nothing."""


@dataclass(frozen=True)
class AllowList:
    skills: Patterns = None
    connectors: Patterns = None
    tools: Patterns = None


@dataclass(frozen=True)
class _StoredAllowLists:
    agents: dict[str, AllowList] = field(default_factory=dict)


_reader = CachedReader(FORMAT, partial(parse_as, _StoredAllowLists))
_UNLIMITED = AllowList()


def list_allows(patterns: Patterns, names: Iterable[str]) -> bool:
    return patterns is None or any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


class AllowLists:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def all(self) -> dict[str, AllowList]:
        try:
            return _reader.read(self._folders.allow_lists).agents
        except FileNotFoundError:
            return {}

    def for_agent(self, agent: str) -> AllowList:
        return self.all().get(agent.casefold(), _UNLIMITED)

    def change(self, agent: str, **lists: Patterns) -> AllowList:
        with locked(self._folders.locks / "allow-lists"):
            new = AllowList(**vars(self.for_agent(agent)) | lists)
            merged = self.all() | {agent.casefold(): new}
            agents = {name: allowed for name, allowed in merged.items() if allowed != _UNLIMITED}
            write_stored(self._folders.allow_lists, FORMAT, asdict(_StoredAllowLists(agents)))
        return new
