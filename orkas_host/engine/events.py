"""Defines the events of a turn, whichever agent takes it. A conversation's log is made of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from orkas_host.engine.tools import Image

LEAD = ""
"""A conversation starts with this actor: the commander, unless the user has named another agent."""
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
    """This holds what the model wrote as arguments, if that was no JSON object."""


@dataclass(frozen=True)
class Usage:
    input: int = 0
    """The input includes the cached tokens."""
    cached: int = 0
    output: int = 0


@dataclass(frozen=True, kw_only=True)
class ActorEvent:
    actor: str = LEAD
    """The event belongs to this actor. A message belongs to its recipient."""


@dataclass(frozen=True)
class Opened(ActorEvent):
    type: ClassVar[str] = "opened"
    agent: str
    workspace: str
    ancestors: tuple[str, ...] = ()
    """The conversation was forked from these."""
    inode: int = 0
    """The inode identifies the workspace after a rename."""
    on: str = ""
    """The file tools and the shell work at this `ssh://` address. The other tools keep `workspace`."""


@dataclass(frozen=True)
class Moved(ActorEvent):
    """The conversation goes on in another folder, since the user has renamed its workspace."""

    type: ClassVar[str] = "moved"
    workspace: str
    inode: int = 0


@dataclass(frozen=True)
class Joined(ActorEvent):
    type: ClassVar[str] = "joined"
    agent: str
    """The actor has this agent's rights."""
    role: Role
    worktree: str = ""
    """This names the actor's own git worktree, if it has one."""


@dataclass(frozen=True)
class Told(ActorEvent):
    """A message is sent to an actor, which gets it at its next step."""

    type: ClassVar[str] = "told"
    text: str
    by: str = USER
    """The sender is `USER`, `HOST`, the commander's name, or another actor."""
    job: str = ""
    """The message reports the end of this job."""
    skill: str = ""
    """The message loads this skill, at the user's wish."""
    is_aside: bool = False
    """An aside needs no answer, and so can wait for other input."""
    kind: Kind = "say"
    task: str = ""
    """The message comes from, or answers, this call of the commander's."""
    then: str = ""
    """The commander means to do this once a hand-off has ended."""
    also: tuple[str, ...] = ()
    """The message has these other recipients."""


@dataclass(frozen=True)
class Began(ActorEvent):
    """A turn starts, with all that continuing it after a restart needs."""

    type: ClassVar[str] = "began"
    run: str
    form: str = "run"
    rows: dict[str, Any] = field(default_factory=dict)
    """The command line has set these rows of the profile."""
    attachments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Briefed(ActorEvent):
    """Each request starts with this system prompt and these tools, from here on."""

    type: ClassVar[str] = "briefed"
    sections: dict[str, str]
    tools: tuple[ToolCard, ...]

    @property
    def system(self) -> str:
        return "\n\n".join(self.sections.values())


@dataclass(frozen=True)
class Stepped(ActorEvent):
    """The results and the input so far go to the model."""

    type: ClassVar[str] = "stepped"


@dataclass(frozen=True)
class Replied(ActorEvent):
    type: ClassVar[str] = "replied"
    text: str
    calls: tuple[ToolCall, ...] = ()
    ending: Literal["whole", "too long", "cut"] = "whole"
    usage: Usage = Usage()
    source: str = ""
    """The source names the provider and the model."""
    native: dict[str, Any] = field(default_factory=dict)
    """This holds what only the source understands and must get back, such as signed reasoning."""
    endpoint: str = ""
    """This endpoint has answered, and so has seen the conversation up to here."""


@dataclass(frozen=True)
class Asked(ActorEvent):
    type: ClassVar[str] = "asked"
    id: str
    """This is the tool call's id, here and in the events below."""
    request: str


@dataclass(frozen=True)
class Answered(ActorEvent):
    type: ClassVar[str] = "answered"
    id: str
    request: str
    allowed: bool
    by: str
    reason: str = ""
    is_budget: bool = False
    """The question was whether to go on, and not whether the call may run."""


@dataclass(frozen=True)
class Running(ActorEvent):
    """From here until it has returned, a call's outcome is unknown."""

    type: ClassVar[str] = "running"
    id: str
    read_only: bool


@dataclass(frozen=True)
class Returned(ActorEvent):
    type: ClassVar[str] = "returned"
    id: str
    text: str
    is_error: bool
    images: tuple[Image, ...] = ()
    is_refused: bool = False
    """The call has not run, since the user, a rule or a guard has denied it."""


@dataclass(frozen=True)
class Touched(ActorEvent):
    """The model knows this version of a file."""

    type: ClassVar[str] = "touched"
    path: str
    digest: str
    how: Literal["read", "wrote"]
    unseen: int | None = None
    """The model has not seen the file from this character on."""


@dataclass(frozen=True)
class Launched(ActorEvent):
    type: ClassVar[str] = "launched"
    job: str


@dataclass(frozen=True)
class Checkpointed(ActorEvent):
    """The turn's changes to files are recorded under this id, or could not be recorded."""

    type: ClassVar[str] = "checkpointed"
    checkpoint: str
    problem: str = ""


@dataclass(frozen=True)
class Undone(ActorEvent):
    """The user has had files put back. Every actor reads `text` at its next step."""

    type: ClassVar[str] = "undone"
    text: str
    turn: int | None
    """This is an index into the user's turns, or None if the undo failed in part and can be tried again."""


@dataclass(frozen=True)
class Compacting(ActorEvent):
    """The model is asked to sum up the first `count` messages."""

    type: ClassVar[str] = "compacting"
    count: int
    instruction: str
    cap: int


@dataclass(frozen=True)
class Compacted(ActorEvent):
    type: ClassVar[str] = "compacted"
    count: int
    summary: str
    usage: Usage = Usage()


@dataclass(frozen=True)
class Shortened(ActorEvent):
    """From here on the model gets `text` in the place of one part of a message."""

    type: ClassVar[str] = "shortened"
    message: int
    part: int
    text: str


@dataclass(frozen=True)
class Finished(ActorEvent):
    type: ClassVar[str] = "finished"
    status: Literal["done", "failed", "aborted"]
    text: str = ""
    """The text is the last reply, or what went wrong."""
    goes_on: bool = False
    """This is true if the conversation has other turns under way or due."""
    beside_failure: bool = False
    """This is true if another turn that answers the user's last message was cut short."""


@dataclass(frozen=True)
class Said(ActorEvent):
    """A piece of the reply arrives. The pieces between two calls make one text."""

    type: ClassVar[str] = "said"
    text: str


@dataclass(frozen=True)
class Noted(ActorEvent):
    """The user is shown a note, such as that a provider has failed."""

    type: ClassVar[str] = "noted"
    text: str


@dataclass(frozen=True)
class Started(ActorEvent):
    type: ClassVar[str] = "started"
    session: str
    """A later turn resumes this session of the external agent."""


@dataclass(frozen=True)
class Used(ActorEvent):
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
"""An external agent's turn is reported in these events alone."""
