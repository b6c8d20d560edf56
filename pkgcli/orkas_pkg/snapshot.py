"""A source's files, listed but not yet written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from orkas_host.packages.registry import Omission
from orkas_pkg.limits import refuse_long

Kind = Literal["folder", "file", "executable", "link", "submodule", "special"]


@dataclass(frozen=True, slots=True)
class Entry:
    parent: str
    name: str
    kind: Kind
    content: Callable[[], Iterable[bytes]] = tuple
    target: str = ""
    """A link's text."""

    def __post_init__(self) -> None:
        refuse_long(self.path)
        refuse_long(self.target)

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.name}" if self.parent else self.name


@dataclass(frozen=True)
class Snapshot:
    entries: Sequence[Entry]
    """Each folder comes before what it holds."""
    commit: str | None = None
    ref: str | None = None
    subfolder: str = ""
    skipped: Sequence[Omission] = ()
