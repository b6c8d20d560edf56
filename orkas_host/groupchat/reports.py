"""Write the reports that an actor sends the commander when its turn ends. A failure is a report too."""

import json
from collections.abc import Iterator, Sequence

from orkas_host.base.text import one_line, pluralize, shorten
from orkas_host.engine.events import NOT_RUN, Finished, Told
from orkas_host.groupchat.actors import ActionRecord, Actor
from orkas_host.groupchat.room import Room

MAX_ACTIONS = 20
WIDTH = 200
MAX_LAST_TEXT = 2000


def final_reports(room: Room, actor: Actor, finished: Finished, notes: Sequence[str] = ()) -> Iterator[Told]:
    """Yield the messages for the commander. None is sent twice, even if the turn resumes after a crash."""
    if actor is room.lead:
        return
    is_done = finished.status == "done"
    owed = {
        task.message.task: task.replies
        for task in actor.tasks
        if (finished.status == "failed" if task.message.kind == "hand off" else task.is_read or not is_done)
    }
    if not (owed or actor.has_reported or (actor.answers_user and is_done)):
        # This follows a job's end, or a failure before the user.
        owed = {"": [actor.visible_text(finished.text)]}
    for task, replies in owed.items():
        reply = "\n\n".join(replies).strip() or "(No reply.)"
        body = reply if is_done else "\n".join(_describe_failure(actor, finished))
        text = "\n\n".join([body, *(f"[{note}]" for note in (*notes, *_follow_up_notes(actor)))])
        is_aside = finished.status == "aborted" or (not task and actor.answers_user)
        yield Told(text, actor.id, is_aside=is_aside, kind="report" if is_done else "failure", task=task)
    if is_done and room.floor == actor.id and actor.visible_text(finished.text) != finished.text:
        yield Told("", actor.id, kind="hand back")


def _follow_up_notes(actor: Actor) -> Iterator[str]:
    if actor.state.jobs:
        jobs = pluralize(len(actor.state.jobs), "background job")
        yield f"It still has {jobs}, and reports again after those."
    if actor.joined.role != "member":
        yield f"To go on in its context, give run_worker the worker {actor.id}"


def _describe_failure(actor: Actor, finished: Finished) -> Iterator[str]:
    actions = [each for each in actor.actions.values() if not (each.result and each.result.text == NOT_RUN)]
    written = [path for path, touched in actor.state.baselines.items() if touched.how == "wrote"]
    yield f"{actor.name} has not finished."
    yield f"Where it stuck: {finished.text or 'the user stopped it'}"
    yield "What it did:" if actions else "It made no call."
    if len(actions) > MAX_ACTIONS:
        yield f"- ({pluralize(len(actions) - MAX_ACTIONS, 'earlier call')})"
    yield from map(_describe_action, actions[-MAX_ACTIONS:])
    if written:
        yield f"Files that it has written: {', '.join(written[-MAX_ACTIONS:])}"
    if actor.last_text.strip():
        yield f"Its last words: {shorten(actor.last_text, MAX_LAST_TEXT)}"


def _describe_action(action: ActionRecord) -> str:
    call = shorten(f"{action.call.tool} {json.dumps(action.call.arguments, ensure_ascii=False)}", WIDTH)
    if action.result is None:
        return f"- {call}: its outcome is unknown"
    outcome = f"failed: {one_line(shorten(action.result.text, WIDTH))}" if action.result.is_error else "done"
    return f"- {call}: {outcome}"
