"""Store the members: the agents that the user has defined, to whom a commander can give tasks."""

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
from orkas_host.safety.permissions.runs import COMMANDER, parse_agent_name

FORMAT = 1
MAX_MEMBERS = 200
MAX_INSTRUCTIONS = 100_000
MAX_DESCRIPTION = 300


@dataclass(frozen=True)
class Member:
    """A member has the allow-lists and grants of the agent of that name."""

    name: str
    instructions: str = ""
    description: str = ""
    provider: str = ""
    model: str = ""
    cli: str = ""
    """The member runs as this external agent or, if this is empty, on the host's engine."""
    options: tuple[str, ...] = ()
    """These go on the external agent's command line."""


@dataclass(frozen=True)
class _StoredMembers:
    members: tuple[Member, ...]


_reader = CachedReader(FORMAT, partial(parse_as, _StoredMembers))


class Members:
    """Members' names are compared without regard to case."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def all(self) -> tuple[Member, ...]:
        try:
            return _reader.read(self._folders.members).members
        except FileNotFoundError:
            return ()

    def find(self, name: str) -> Member | None:
        return next((member for member in self.all() if member.name.casefold() == name.casefold()), None)

    def get(self, name: str) -> Member:
        if member := self.find(name):
            return member
        names = [each.name for each in self.all()]
        near = closest_name(name, names)
        advice = f"Did you mean {near}?" if near else f"The members are: {', '.join(names) or 'none'}."
        message = f"There is no member {name[:80]!r}. {advice} `orkas agent new` makes one."
        raise OrkasError("unknown_agent", message)

    @contextmanager
    def transaction(self) -> Iterator[dict[str, Member]]:
        with locked(self._folders.locks / "members"):
            yield (members := {member.name: member for member in self.all()})
            if len(members) > MAX_MEMBERS:
                raise OrkasError("too_many", f"There can be up to {MAX_MEMBERS} members. Remove one first.")
            write_stored(self._folders.members, FORMAT, asdict(_StoredMembers((*members.values(),))))


def closest_name(name: str, names: Iterable[str]) -> str | None:
    folded = {known.casefold(): known for known in names}
    return next(map(folded.get, difflib.get_close_matches(name[:80].casefold(), folded, 1, 0.75)), None)


def resolve_agent_name(folders: Folders, name: str) -> str:
    """Resolve a name. A mistyped or removed one must not run as a new agent, which has no allow-list."""
    if (folded := name.casefold()) == COMMANDER:
        return COMMANDER
    granted = {grant.agent.casefold() for grant in Grants(folders).all() if grant.agent}
    if not Members(folders).find(parse_agent_name(name)) and folded in {*AllowLists(folders).all(), *granted}:
        return name
    return Members(folders).get(name).name
