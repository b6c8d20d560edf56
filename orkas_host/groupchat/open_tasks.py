"""The commander's unfinished tasks, of which it is reminded when the floor comes back to it."""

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
        """The one by which a member has the floor."""
        self._request = ""
        self._tasks: list[Task] = []

    @property
    def entries(self) -> list[OpenTask]:
        """The newest."""
        entries = [
            OpenTask(task.order.actor, "failed" if task.report else "at work", _brief(task.order.text))
            for task in self._tasks
        ]
        if order := self.hand_off and self.hand_off.order:
            entries.append(OpenTask(order.actor, "has the floor", _brief(order.text), _brief(order.then)))
        return entries[-MAX_ENTRIES:]

    def open(self, task: Task, request: str) -> None:
        """`request` is the user's, for which the commander is working."""
        if task.order.kind == "hand off":
            self.hand_off, self._request = task, request
        else:
            self._tasks.append(task)

    def close(self, task: Task) -> None:
        if task.report and task.report.kind == "report":
            self._tasks = [each for each in self._tasks if each is not task]

    def drop_failures(self) -> None:
        """Once the commander has answered the user, it has dealt with them."""
        self._tasks = [task for task in self._tasks if not task.report]

    def reminder(self, why: str) -> str:
        *others, last = self.entries
        lines = [
            "The floor is yours again. Do what is left of this. Do not repeat what the user has been told.",
            f"The user had asked: {_brief(self._request)}",
            *(f"- {each.actor}, {each.status}. Its task: {each.task}" for each in others),
            f"- {last.actor} had the floor, and {why}. Its task was: {last.task}",
            *[f"- Then you meant to: {last.then}"] * bool(last.then),
        ]
        return "\n".join(lines)


def _brief(text: str) -> str:
    return shorten(" ".join(text[: 2 * WIDTH].split()), WIDTH)
