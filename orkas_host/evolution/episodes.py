"""An episode is one finished turn of a conversation, as reflection sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from orkas_host.engine import events as e


@dataclass
class Step:
    call: e.ToolCall
    has_run: bool = False
    result: e.Returned | None = None


@dataclass
class Episode:
    before: "Episode | None"
    messages: list[tuple[str, bool]] = field(default_factory=list)
    """These are the user's messages, each with whether the agent had replied before it."""
    steps: dict[str, Step] = field(default_factory=dict)
    began: e.Began = field(default_factory=lambda: e.Began(""))
    finished: e.Finished = field(default_factory=lambda: e.Finished("done"))
    ended_at: float = 0
    endpoint: str = ""
    """The last reply came from this endpoint. It is empty if no provider has answered."""

    @property
    def request(self) -> str:
        return "\n".join(text for text, _ in self.messages)

    def follow(self, event: e.Logged) -> None:
        match event:
            case e.Told(text, e.USER):
                self.messages.append((text, bool(self.before or self.steps)))
            case e.Began():
                self.began = event
            case e.Replied():
                self.endpoint = event.endpoint or self.endpoint
                self.steps |= {call.id: Step(call) for call in event.calls}
            case e.Used():
                self.steps[event.call.id] = Step(event.call, has_run=True)
            case e.Running() if event.id in self.steps:
                self.steps[event.id].has_run = True
            case e.Returned() if event.id in self.steps:
                self.steps[event.id].result = event


def episodes_in(events: Iterable[tuple[e.Logged, float]]) -> Iterator[Episode]:
    """Split events, each with its time, into finished turns."""
    episode = Episode(None)
    for event, at in events:
        episode.follow(event)
        if isinstance(event, e.Finished):
            episode.finished, episode.ended_at = event, at
            yield episode
            episode = Episode(episode)
