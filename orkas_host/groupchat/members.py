"""The agents that the user has made, whom a commander can put to work."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import CachedReader, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.runs import COMMANDER, agent_name

FORMAT = 1
MAX_MEMBERS = 200
MAX_INSTRUCTIONS = 100_000
MAX_DESCRIPTION = 300


@dataclass(frozen=True)
class Member:
    """Its allow-lists and grants are those of the agent of that name."""

    name: str
    instructions: str = ""
    description: str = ""
    provider: str = ""
    model: str = ""
    cli: str = ""
    """The external agent that it runs as. Without one, it runs on the host's engine."""
    options: tuple[str, ...] = ()
    """For that agent's command line."""


@dataclass(frozen=True)
class _File:
    members: tuple[Member, ...]


_file = CachedReader(FORMAT, partial(parse_as, _File))


class Members:
    """Names are told apart whatever their case."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def all(self) -> tuple[Member, ...]:
        try:
            return _file.read(self._folders.members).members
        except FileNotFoundError:
            return ()

    def find(self, name: str) -> Member | None:
        return next((each for each in self.all() if each.name.casefold() == name.casefold()), None)

    def get(self, name: str) -> Member:
        if member := self.find(name):
            return member
        names = [each.name for each in self.all()]
        near = nearest(name, names)
        advice = f"Did you mean {near}?" if near else f"The members are: {', '.join(names) or 'none'}."
        raise OrkasError(
            "unknown_agent", f"There is no member {name[:80]!r}. {advice} `orkas agent new` makes one."
        )

    @contextmanager
    def changing(self) -> Iterator[dict[str, Member]]:
        with locked(self._folders.locks / "members"):
            yield (members := {each.name: each for each in self.all()})
            if len(members) > MAX_MEMBERS:
                raise OrkasError("too_many", f"There can be up to {MAX_MEMBERS} members. Remove one first.")
            write_stored(self._folders.members, FORMAT, asdict(_File((*members.values(),))))


def nearest(name: str, names: Iterable[str]) -> str | None:
    folded = {each.casefold(): each for each in names}
    return next(map(folded.get, difflib.get_close_matches(name[:80].casefold(), folded, 1, 0.75)), None)


def known_name(folders: Folders, name: str) -> str:
    """One that is mistyped or removed must not run as a new agent, which no list would hold."""
    if (folded := name.casefold()) == COMMANDER:
        return COMMANDER
    granted = {grant.agent.casefold() for grant in Grants(folders).all() if grant.agent}
    if not Members(folders).find(agent_name(name)) and folded in {*AllowLists(folders).all(), *granted}:
        return name
    return Members(folders).get(name).name
