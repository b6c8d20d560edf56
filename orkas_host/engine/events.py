"""What happens in an agent's turn, whichever agent it is, and what a conversation's log holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

LEAD = ""
"""The actor that a conversation starts with: the commander, unless the user has named another agent."""
USER, HOST = "user", "host"

Role = Literal["member", "stand-in", "worker", "anonymous"]
Kind = Literal["say", "task", "background task", "hand off", "hand back", "report", "failure"]
TASKS = ("task", "background task", "hand off")

UNKNOWN = "This call was interrupted, and may or may not have had its effect. Check before you make it again."
NOT_RUN = "This call was not run, since the turn ended."


@dataclass(frozen=True)
class ToolCard:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    id: str
    tool: str
    arguments: dict[str, Any]
    unreadable: str = ""
    """What the model wrote in the place of arguments, if that was no JSON object."""


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str


@dataclass(frozen=True)
class Usage:
    input: int = 0
    """With the cached tokens."""
    cached: int = 0
    output: int = 0


@dataclass(frozen=True, kw_only=True)
class OfActor:
    actor: str = LEAD
    """Whose event it is. A message is its recipient's."""


@dataclass(frozen=True)
class Opened(OfActor):
    type: ClassVar[str] = "opened"
    agent: str
    workspace: str
    ancestors: tuple[str, ...] = ()
    """The conversations that it was forked from."""
    inode: int = 0
    """By this the workspace is recognised after a rename."""


@dataclass(frozen=True)
class Moved(OfActor):
    """The conversation goes on in another folder, since the user has renamed its workspace."""

    type: ClassVar[str] = "moved"
    workspace: str
    inode: int = 0


@dataclass(frozen=True)
class Joined(OfActor):
    type: ClassVar[str] = "joined"
    agent: str
    """Whose rights it has."""
    role: Role
    worktree: str = ""
    """The name of its own, if it has one."""


@dataclass(frozen=True)
class Told(OfActor):
    """A message on the bus. Its recipient gets it at its next step."""

    type: ClassVar[str] = "told"
    text: str
    by: str = USER
    """Or `HOST`, the commander's name, or another actor."""
    job: str = ""
    """The job whose end it reports."""
    skill: str = ""
    """The skill that it loads, at the user's wish."""
    is_aside: bool = False
    """Whether it needs no answer, and so can wait for other input."""
    kind: Kind = "say"
    task: str = ""
    """The commander's call that it comes from, or answers."""
    then: str = ""
    """What the commander means to do once a hand-off has ended."""
    also: tuple[str, ...] = ()
    """Its other recipients."""


@dataclass(frozen=True)
class Began(OfActor):
    """A turn starts, with all that continuing it after a restart needs."""

    type: ClassVar[str] = "began"
    run: str
    form: str = "run"
    rows: dict[str, Any] = field(default_factory=dict)
    """Those of the profile that the command line has set."""
    attachments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Briefed(OfActor):
    """What each request starts with, from here on."""

    type: ClassVar[str] = "briefed"
    sections: dict[str, str]
    tools: tuple[ToolCard, ...]

    @property
    def system(self) -> str:
        return "\n\n".join(self.sections.values())


@dataclass(frozen=True)
class Stepped(OfActor):
    """The results and the input so far go to the model."""

    type: ClassVar[str] = "stepped"


@dataclass(frozen=True)
class Replied(OfActor):
    type: ClassVar[str] = "replied"
    text: str
    calls: tuple[ToolCall, ...] = ()
    ending: Literal["whole", "too long", "cut"] = "whole"
    usage: Usage = Usage()
    source: str = ""
    """The provider and model."""
    native: dict[str, Any] = field(default_factory=dict)
    """What only its source understands and must get back, such as signed reasoning."""
    endpoint: str = ""
    """That of the candidate which has answered, and so has seen the conversation up to here."""


@dataclass(frozen=True)
class Asked(OfActor):
    type: ClassVar[str] = "asked"
    id: str
    """The call's, here and below."""
    request: str


@dataclass(frozen=True)
class Answered(OfActor):
    type: ClassVar[str] = "answered"
    id: str
    request: str
    allowed: bool
    by: str
    reason: str = ""


@dataclass(frozen=True)
class Running(OfActor):
    """From here until it has returned, a call's outcome is unknown."""

    type: ClassVar[str] = "running"
    id: str
    read_only: bool


@dataclass(frozen=True)
class Returned(OfActor):
    type: ClassVar[str] = "returned"
    id: str
    text: str
    is_error: bool
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class Touched(OfActor):
    """The model knows this version of a file."""

    type: ClassVar[str] = "touched"
    path: str
    digest: str
    how: Literal["read", "wrote"]
    unseen: int | None = None
    """The character from which it does not know it."""


@dataclass(frozen=True)
class Launched(OfActor):
    type: ClassVar[str] = "launched"
    job: str


@dataclass(frozen=True)
class Checkpointed(OfActor):
    """The turn's changes to files are recorded under this id, or could not be recorded."""

    type: ClassVar[str] = "checkpointed"
    checkpoint: str
    problem: str = ""


@dataclass(frozen=True)
class Undone(OfActor):
    """The user has had files put back. Every actor reads `text` at its next step."""

    type: ClassVar[str] = "undone"
    text: str
    turn: int | None
    """The index among the user's turns, or None if the undo has failed in part and can be tried again."""


@dataclass(frozen=True)
class Compacting(OfActor):
    """The model is asked to sum up the first `count` messages."""

    type: ClassVar[str] = "compacting"
    count: int
    instruction: str
    cap: int


@dataclass(frozen=True)
class Compacted(OfActor):
    type: ClassVar[str] = "compacted"
    count: int
    summary: str
    usage: Usage = Usage()


@dataclass(frozen=True)
class Shortened(OfActor):
    """From here on the model gets `text` in the place of one part of a message."""

    type: ClassVar[str] = "shortened"
    message: int
    part: int
    text: str


@dataclass(frozen=True)
class Finished(OfActor):
    type: ClassVar[str] = "finished"
    status: Literal["done", "failed", "aborted"]
    text: str = ""
    """The last reply, or what went wrong."""
    goes_on: bool = False
    """Whether the conversation has other turns under way or due."""
    beside_failure: bool = False
    """Whether another of the turns that answer the user's last message has been cut short."""


@dataclass(frozen=True)
class Said(OfActor):
    """A piece of the reply. The pieces between two calls make one text."""

    type: ClassVar[str] = "said"
    text: str


@dataclass(frozen=True)
class Noted(OfActor):
    """For the user's eyes, such as that a provider has failed."""

    type: ClassVar[str] = "noted"
    text: str


@dataclass(frozen=True)
class Started(OfActor):
    type: ClassVar[str] = "started"
    session: str
    """What a later turn resumes."""


@dataclass(frozen=True)
class Used(OfActor):
    """An external member has said `text`, and made a call that it runs itself."""

    type: ClassVar[str] = "used"
    text: str
    call: ToolCall


@dataclass(frozen=True)
class Called:
    type: ClassVar[str] = "called"
    id: str
    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Spent:
    type: ClassVar[str] = "spent"
    input_tokens: int
    output_tokens: int


Logged = (
    Opened
    | Moved
    | Joined
    | Told
    | Began
    | Briefed
    | Stepped
    | Replied
    | Asked
    | Answered
    | Running
    | Returned
    | Touched
    | Launched
    | Checkpointed
    | Undone
    | Compacting
    | Compacted
    | Shortened
    | Started
    | Used
    | Noted
    | Finished
)
Event = Logged | Said
"""The pieces of a reply are shown as they come, and never stored."""
ExternalEvent = Started | Said | Called | Returned | Spent | Finished
"""All that is known of the turn of another maker's agent."""
