"""What an actor's turn leaves on the bus when it ends. A failure is a report too."""

import json
from collections.abc import Iterator, Sequence

from orkas_host.base.text import count, one_line, shorten
from orkas_host.engine.events import NOT_RUN, Finished, Told
from orkas_host.groupchat.actors import ActionRecord, Actor
from orkas_host.groupchat.room import Room

MAX_DEEDS = 20
WIDTH = 200
MAX_WORDS = 2000


def last_messages(room: Room, actor: Actor, ending: Finished, remarks: Sequence[str] = ()) -> Iterator[Told]:
    """To the commander. None is given twice, even if the turn is taken up again after a crash."""
    if actor is room.lead:
        return
    is_done = ending.status == "done"
    owed = {
        task.order.task: task.replies
        for task in actor.tasks
        if (ending.status == "failed" if task.order.kind == "hand off" else task.is_read or not is_done)
    }
    if not (owed or actor.has_reported or (actor.answers_user and is_done)):
        owed = {"": [actor.spoken(ending.text)]}  # As after a job's end, or a failure in front of the user.
    for task, replies in owed.items():
        body = ("\n\n".join(replies).strip() or "(No reply.)") if is_done else _account(actor, ending)
        text = "\n\n".join([body, *(f"[{each}]" for each in (*remarks, *_remarks_on(actor)))])
        is_aside = ending.status == "aborted" or (not task and actor.answers_user)
        yield Told(text, actor.id, is_aside=is_aside, kind="report" if is_done else "failure", task=task)
    if is_done and room.floor == actor.id and actor.spoken(ending.text) != ending.text:
        yield Told("", actor.id, kind="hand back")


def _remarks_on(actor: Actor) -> Iterator[str]:
    if actor.state.jobs:
        yield f"It still has {count(len(actor.state.jobs), 'background job')}, and reports again after those."
    if actor.joined.role != "member":
        yield f"To go on in its context, give run_worker the worker {actor.id}"


def _account(actor: Actor, ending: Finished) -> str:
    deeds = [each for each in actor.deeds.values() if not (each.result and each.result.text == NOT_RUN)]
    left_out = [f"- ({count(len(deeds) - MAX_DEEDS, 'earlier call')})"] * (len(deeds) > MAX_DEEDS)
    written = [path for path, touched in actor.state.baselines.items() if touched.how == "wrote"]
    lines = [
        f"{actor.name} has not finished.",
        f"Where it stuck: {ending.text or 'the user stopped it'}",
        "What it did:" if deeds else "It made no call.",
        *left_out,
        *map(_line_on, deeds[-MAX_DEEDS:]),
        *[f"Files that it has written: {', '.join(written[-MAX_DEEDS:])}"] * bool(written),
        *[f"Its last words: {shorten(actor.last_words, MAX_WORDS)}"] * bool(actor.last_words.strip()),
    ]
    return "\n".join(lines)


def _line_on(deed: ActionRecord) -> str:
    call = shorten(f"{deed.call.tool} {json.dumps(deed.call.arguments, ensure_ascii=False)}", WIDTH)
    if deed.result is None:
        return f"- {call}: its outcome is unknown"
    outcome = f"failed: {one_line(shorten(deed.result.text, WIDTH))}" if deed.result.is_error else "done"
    return f"- {call}: {outcome}"
