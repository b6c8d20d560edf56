"""Rebuild a conversation from its log: who is in it, who gets which message, and who has the floor."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from orkas_host.base.errors import OrkasError
from orkas_host.engine import events as e
from orkas_host.engine.state import State, with_moved_attachments, wrap_agent_text, wrap_host_text
from orkas_host.groupchat.actors import Actor, Task
from orkas_host.groupchat.open_tasks import OpenTasks
from orkas_host.groupchat.spending import Spending

_TASK_DROPPED = (
    "That task has ended unfinished, and the commander knows. Take it up again only if you are asked."
)
_USER_INTERRUPTS = (
    "The user writes during your task. Answer beside your next call, and end only with the task's result."
)


@dataclass
class UserTurn:
    """This covers all that follows a message of the user's, with the turns that jobs and members start."""

    prompt: str
    checkpoints: list[str] = field(default_factory=list)
    """There are two if a fork has continued the turn."""
    problems: list[str] = field(default_factory=list)
    worktrees: set[str] = field(default_factory=set)
    is_undone: bool = False


class Room:
    """A room keeps nothing that is not in the log, so a restart changes nothing in it."""

    def __init__(self, events: Iterable[e.Logged] = ()) -> None:
        self.opened = e.Opened("", "")
        self.workspace, self.inode = "", 0
        self.last_turn = e.Began("")
        self.user_turns: list[UserTurn] = []
        self.last_undone: int | None = None
        """This is the index of the turn that was undone last, unless another has begun since."""
        self.actors: dict[str, Actor] = {}
        self.tasks: dict[str, Task] = {}
        self.open_tasks = OpenTasks()
        self.spending = Spending()
        self.last_user_text = ""
        self.addressed: tuple[str, ...] = ()
        """The user's last message went to these actors."""
        self.ended_turns: dict[str, e.Finished] = {}
        """These are the turns that answered the user and ended since the user's last message, by actor."""
        self._handing_back: str | None = None
        """This actor has handed back, and has not finished its turn yet."""
        self._used_ids: set[str] = set()
        self.lead = self._join(e.Joined("", "member"))
        for event in events:
            self.apply(event)

    @property
    def floor(self) -> str:
        """Return the actor who gets the user's messages that mention nobody."""
        return self.open_tasks.hand_off.message.actor if self.open_tasks.hand_off else e.LEAD

    @property
    def busy(self) -> list[Actor]:
        return [actor for actor in self.actors.values() if actor.is_busy]

    @property
    def turn(self) -> e.Began | None:
        """Return any unfinished turn. They all have the same options."""
        return next((actor.state.turn for actor in self.busy if actor.state.turn), None)

    @property
    def unfinished_ids(self) -> list[str]:
        return [id for id, finished in self.ended_turns.items() if finished.status != "done"]

    @property
    def outcome(self) -> e.Finished:
        """Return the result of the user's last message: a failure, the last reply, or each addressee's."""
        ids = self.unfinished_ids or [id for id, finished in self.ended_turns.items() if finished.text]
        if len(self.addressed) > 1 and not self.unfinished_ids:
            replies = (f"[{self.actors[id].name}] {self.ended_turns[id].text}" for id in ids)
            return e.Finished("done", "\n\n".join(replies))
        return self.ended_turns[ids[-1]] if ids else e.Finished("done")

    def ready_actors(self, limit: int) -> list[Actor]:
        """Return who may begin a turn. Up to `limit` work for the commander, and the user's never queue."""
        due = [actor for actor in self.busy if not actor.state.turn]
        free_slots = limit - sum(not actor.answers_user for actor in self.busy if actor.state.turn)
        queue = [actor for actor in due if not actor.answers_user][: max(free_slots, 0)]
        held = e.LEAD if self._handing_back else None
        return [*(actor for actor in due if actor.answers_user and actor.id != held), *queue]

    def awaits_report(self, call: str) -> bool:
        """Return whether the lead is in that call, and will get a report as its result."""
        is_task = call in self.tasks and self.tasks[call].message.kind == "task"
        return is_task and call in self.lead.state.running

    def actor(self, id: str) -> Actor:
        if id not in self.actors:
            raise OrkasError("damaged_state", f"The conversation's log is damaged: {id!r} has never joined.")
        return self.actors[id]

    def apply(self, event: e.Logged) -> None:
        match event:
            case e.Opened():
                self.opened, self.lead.joined = event, e.Joined(event.agent, "member")
                self.workspace, self.inode = event.workspace, event.inode
            case e.Moved():
                self._move(event)
            case e.Undone():
                self._undo(event)
            case e.Joined():
                self._join(event)
            case e.Told():
                self._deliver(event)
            case _:
                self._track(actor := self.actor(event.actor), event)
                self._count(actor, event)
                actor.apply(event)

    def _move(self, moved: e.Moved) -> None:
        for actor in self.actors.values():
            actor.state.move(self.workspace, moved.workspace)
        self.last_turn = with_moved_attachments(self.last_turn, self.workspace, moved.workspace)
        self.workspace, self.inode = moved.workspace, moved.inode

    def _undo(self, undone: e.Undone) -> None:
        for actor in self.actors.values():
            actor.state.add_aside(wrap_host_text(undone.text))
        if undone.turn is not None:
            self.user_turns[undone.turn].is_undone, self.last_undone = True, undone.turn

    def _join(self, joined: e.Joined) -> Actor:
        actor = Actor(joined, State(self._used_ids), answers_user=joined.actor == e.LEAD)
        return self.actors.setdefault(joined.actor, actor)

    def _deliver(self, told: e.Told) -> None:
        recipients = [*map(self.actor, (told.actor, *told.also))]
        if told.by == e.USER:
            self._on_user_message(told, recipients)
        elif told.kind in e.TASKS:
            self._assign(Task(told), recipients[0])
        elif told.kind == "hand back":
            self._handing_back = told.by
            self._return_floor("has handed it back")
        elif told.kind != "say":
            self._take_report(told, self.actor(told.by))
            if self.awaits_report(told.task):
                return
        if told.by in self.actors and not told.is_aside:
            state = self.lead.state
            state.unprompted_turns = max(state.unprompted_turns, self.actors[told.by].depth + 1)
        for actor in recipients:
            actor.apply(told)

    def _on_user_message(self, told: e.Told, recipients: list[Actor]) -> None:
        if not self.busy:
            self.user_turns.append(UserTurn(told.text))
        self.ended_turns, self.addressed = {}, (told.actor, *told.also)
        self.lead.state.reset_counts()
        self.spending = Spending()
        if not all(word.startswith("@") for word in told.text.split(maxsplit=9)):
            self.last_user_text = told.text
        for actor in self.actors.values():
            actor.depth = 0
        for actor in recipients:
            actor.answers_user = True
            if actor.owes_report:
                actor.state.add_aside(wrap_host_text(_USER_INTERRUPTS))
        if e.LEAD in self.addressed:
            self._handing_back = None
            self._return_floor("the user has taken it away")
        else:
            to = ", ".join(actor.id for actor in recipients)
            self.lead.state.add_aside(wrap_agent_text(told.text, from_=e.USER, to=to))

    def _assign(self, task: Task, actor: Actor) -> None:
        self.tasks[task.message.task] = task
        self.open_tasks.open(task, self.last_user_text)
        actor.tasks.append(task)
        actor.depth = self.lead.state.unprompted_turns
        actor.answers_user = task.message.kind == "hand off"
        self.lead.state.has_yielded |= actor.answers_user

    def _take_report(self, report: e.Told, sender: Actor) -> None:
        sender.has_reported = True
        if not (task := self.tasks.get(report.task)):
            return
        task.report = report
        sender.tasks = [other for other in sender.tasks if other is not task]
        self.open_tasks.close(task)
        if report.kind == "failure":
            sender.state.add_aside(wrap_host_text(_TASK_DROPPED))
        if task is self.open_tasks.hand_off:
            sender.answers_user = False
            self._return_floor("failed before its first answer")

    def _return_floor(self, why: str) -> None:
        if self.open_tasks.hand_off:
            self.lead.state.add_aside(wrap_host_text(self.open_tasks.reminder(why)))
            self.open_tasks.hand_off = None

    def _track(self, actor: Actor, event: e.Logged) -> None:
        match event:
            case e.Began():
                self._begin(actor, event)
            case e.Checkpointed(checkpoint, ""):
                self.user_turns[-1].checkpoints.append(checkpoint)
            case e.Checkpointed(_, problem):
                self.user_turns[-1].problems.append(problem)
            case e.Replied(_, ()) if actor.owes_report:
                pass  # The report will have it.
            case e.Replied(text) | e.Used(text) if actor.id and actor.answers_user and text.strip():
                self.lead.state.add_aside(wrap_agent_text(text, from_=actor.id, to=e.USER))
            case e.Finished():
                self._finish(actor, event)

    def _count(self, actor: Actor, event: e.Logged) -> None:
        match event:
            case e.Replied(usage=usage) | e.Compacted(usage=usage):
                self.spending.add(usage if usage.input else e.Usage(actor.state.tokens))
            case e.Answered(is_budget=True):
                self.spending = Spending(is_stopped=not event.allowed)

    def _begin(self, actor: Actor, began: e.Began) -> None:
        self.last_turn, self.last_undone = began, None
        self.ended_turns.pop(actor.id, None)
        if not self.user_turns or self.user_turns[-1].is_undone:  # A failed turn is being tried again.
            self.user_turns.append(UserTurn(self.last_user_text))
        if actor.joined.worktree:
            self.user_turns[-1].worktrees.add(actor.joined.worktree)

    def _finish(self, actor: Actor, finished: e.Finished) -> None:
        if self._handing_back == actor.id:
            self._handing_back, actor.answers_user = None, False
        actor.tasks = [task for task in actor.tasks if not task.is_read and finished.status == "done"]
        if actor.answers_user:
            self.ended_turns.pop(actor.id, None)
            self.ended_turns[actor.id] = finished
        if actor is self.lead and finished.status == "done" and not actor.state.has_yielded:
            self.open_tasks.drop_failures()
