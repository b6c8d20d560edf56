"""What happens in an agent's turn, whichever agent it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal


@dataclass(frozen=True)
class Started:
    type: ClassVar[str] = "started"
    session: str
    """What a later turn resumes."""


@dataclass(frozen=True)
class Said:
    """A piece of the reply. The pieces between two calls make one text."""

    type: ClassVar[str] = "said"
    text: str


@dataclass(frozen=True)
class Called:
    type: ClassVar[str] = "called"
    id: str
    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Returned:
    type: ClassVar[str] = "returned"
    id: str
    text: str
    is_error: bool


@dataclass(frozen=True)
class Spent:
    type: ClassVar[str] = "spent"
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Finished:
    type: ClassVar[str] = "finished"
    status: Literal["done", "failed", "aborted"]
    text: str = ""
    """The last reply, or what went wrong."""


Event = Started | Said | Called | Returned | Spent | Finished
