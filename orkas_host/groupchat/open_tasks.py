"""Track the commander's unfinished tasks, of which it is reminded when the floor comes back to it."""

from dataclasses import dataclass

from orkas_host.base.text import shorten
from orkas_host.groupchat.actors import Task

MAX_ENTRIES = 10
WIDTH = 400


@dataclass(frozen=True)
class OpenTask:
    actor: str
    status: str
    task: str
    then: str = ""


class OpenTasks:
    def __init__(self) -> None:
        self.hand_off: Task | None = None
        """This is the task that has given a member the floor."""
        self._request = ""
        self._tasks: list[Task] = []

    @property
    def entries(self) -> list[OpenTask]:
        """Return the newest open tasks, with the hand-off last."""
        entries = [
            OpenTask(task.message.actor, "failed" if task.report else "at work", _excerpt(task.message.text))
            for task in self._tasks
        ]
        if message := self.hand_off and self.hand_off.message:
            text, then = _excerpt(message.text), _excerpt(message.then)
            entries.append(OpenTask(message.actor, "has the floor", text, then))
        return entries[-MAX_ENTRIES:]

    def open(self, task: Task, request: str) -> None:
        """Add a task. `request` is the user's message that the commander is working on."""
        if task.message.kind == "hand off":
            self.hand_off, self._request = task, request
        else:
            self._tasks.append(task)

    def close(self, task: Task) -> None:
        if task.report and task.report.kind == "report":
            self._tasks = [other for other in self._tasks if other is not task]

    def drop_failures(self) -> None:
        """Forget the failed tasks. The commander has dealt with them once it has answered the user."""
        self._tasks = [task for task in self._tasks if not task.report]

    def reminder(self, why: str) -> str:
        *others, last = self.entries
        lines = [
            "The floor is yours again. Do what is left of this. Do not repeat what the user has been told.",
            f"The user had asked: {_excerpt(self._request)}",
            *(f"- {entry.actor}, {entry.status}. Its task: {entry.task}" for entry in others),
            f"- {last.actor} had the floor, and {why}. Its task was: {last.task}",
        ]
        if last.then:
            lines.append(f"- Then you meant to: {last.then}")
        return "\n".join(lines)


def _excerpt(text: str) -> str:
    return shorten(" ".join(text[: 2 * WIDTH].split()), WIDTH)
