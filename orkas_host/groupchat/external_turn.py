"""Run the turn of a member that is an external agent, by `orkas dispatch`, and put its events on the bus."""

import json
import os
import tempfile
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile
from typing import IO, Any

import anyio

from orkas_host.base.masking import map_strings, masked
from orkas_host.base.text import shorten
from orkas_host.engine import events as e
from orkas_host.engine.hooks import HaltError
from orkas_host.engine.loop import close_calls
from orkas_host.engine.model import Input, Message
from orkas_host.engine.state import wrap_agent_text, wrap_host_text
from orkas_host.groupchat.actors import Actor
from orkas_host.groupchat.bus import ActorJournal
from orkas_host.groupchat.member_sessions import MemberSession, MemberSessions
from orkas_host.groupchat.members import Member
from orkas_host.safety.permissions.run_locks import CONVERSATION_VARIABLE
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import Command, as_stdin, start_orkas
from orkas_host.safety.process.tree import ProcessTree
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.tools.execution.capture import end_tree

MAX_REPLAYED = 200_000
MAX_RESULT = 16_000
MAX_WARNINGS = 4000

_INTERRUPTED = (
    "You may have begun on some of what follows, and been interrupted. Check before you repeat anything."
)


@dataclass(frozen=True)
class ExternalTurn:
    member: Member
    member_run: Run
    session: MemberSession
    sessions: MemberSessions

    async def run(self) -> e.Finished:
        journal = self.session.journal
        close_calls(journal)  # The member may have run on the engine until now.
        while not (reply := journal.state.final_reply):
            journal.add(e.Stepped())
            result = await self._dispatch(session_id := journal.actor.session)
            if session_id and result.failure and not result.has_started:  # The session may be lost.
                result = await self._dispatch("")
            if result.failure:
                raise HaltError(result.failure)
        return e.Finished("done", reply.text)

    async def _dispatch(self, session_id: str) -> "_EventTranslator":
        run, events = self.member_run, _EventTranslator(self.session.journal, self.member)
        variables = {CONVERSATION_VARIABLE: self.session.journal.bus.id}
        argv = self._arguments(session_id)
        command = Command(argv, run.workspace, run.environment, variables, run.umask, inherited=run.inherited)
        prompt = _build_prompt(self.session.journal.actor, is_resumed=bool(session_id)).encode(
            errors="replace"
        )
        with as_stdin(prompt) as stdin, tempfile.TemporaryFile() as errors:
            tree = start_orkas(command, stdin, None, errors)
            registration = self.sessions.register(self.session, tree.process.pid)
            async with registration, aclosing(_output_lines(tree)) as lines:
                async for line in lines:
                    events.on_event(json.loads(line))
            events.note_warnings(errors)
        return events

    def _arguments(self, session_id: str) -> list[str]:
        member = self.member
        resume = [f"--resume={session_id}"] if session_id else []
        attach = [f"--attach={path}" for path in self.member_run.attachments]
        model = [f"--model={member.model}"] if member.model else []
        own = ["--json", f"--agent={member.name}", *resume, *attach]
        return ["dispatch", *own, "--", member.cli, "-", *model, *member.options]


def _build_prompt(actor: Actor, *, is_resumed: bool) -> str:
    """Return the actor's messages that its session lacks. A new session lacks them all."""
    messages = actor.state.messages
    unanswered = [*takewhile(lambda message: isinstance(message.body, Input), reversed(messages))]
    earlier, new = messages[: len(messages) - len(unanswered)], unanswered[::-1]
    parts = (
        [] if is_resumed else [wrap_host_text(actor.state.briefing.system), *_replayed(earlier, actor.name)]
    )
    if actor.was_interrupted:
        parts.append(wrap_host_text(_INTERRUPTED))
    return "\n\n".join([*parts, *(text for message in new for text in _texts_of(message, actor.name))])


def _replayed(messages: Sequence[Message], name: str) -> list[str]:
    kept: list[str] = []
    remaining = MAX_REPLAYED
    for text in reversed([text for message in messages for text in _texts_of(message, name)]):
        if (remaining := remaining - len(text)) < 0:
            break
        kept.append(text)
    if not kept:
        return []
    return [wrap_host_text("Your messages so far:"), *reversed(kept), wrap_host_text("And what is new:")]


def _texts_of(message: Message, name: str) -> Sequence[str]:
    if isinstance(body := message.body, Input):
        return body.texts
    return [wrap_agent_text(body.text, from_=name)] if body.text else []


class _EventTranslator:
    """This turns the JSON lines of `orkas dispatch` into the actor's events."""

    def __init__(self, journal: ActorJournal, member: Member) -> None:
        self.failure = f"{member.cli} has exited without giving a result."
        self.has_started = False
        self._journal = journal
        self._source = f"{member.cli} {member.model}".strip()
        self._prefix = os.urandom(4).hex()  # Some agents number their calls anew in each turn.
        self._pieces: list[str] = []
        self._usage = e.Usage()

    def on_event(self, fields: Mapping[str, Any]) -> None:
        add = self._journal.add
        match fields:
            case {"type": "started", "session": session_id}:
                self.has_started = True
                add(e.Started(session_id))
            case {"type": "said", "text": text}:
                self._pieces.append(text)
                add(e.Said(masked(text)))
            case {"type": "called", "id": id, "tool": tool, "arguments": raw}:
                arguments = map_strings(masked, raw if isinstance(raw, dict) else {"input": raw})
                add(e.Used(self._take_text(), e.ToolCall(f"{self._prefix}_{id}", tool, arguments)))
            case {"type": "returned", "id": id, "text": text, "is_error": is_error}:
                add(e.Returned(f"{self._prefix}_{id}", shorten(sanitize_text(text), MAX_RESULT), is_error))
            case {"type": "spent", "input_tokens": read, "output_tokens": written}:
                self._usage = e.Usage(self._usage.input + int(read), 0, self._usage.output + int(written))
            case {"type": "finished", "status": "done"}:
                self.failure = ""
                add(e.Replied(self._take_text(), usage=self._usage, source=self._source))
            case {"type": "finished", "status": status, "text": text}:
                self.failure = text if status == "failed" else "Its process was ended by a signal."
            case {"error": {"message": message}}:
                self.failure = message

    def note_warnings(self, errors: IO[bytes]) -> None:
        errors.seek(0)
        for warning in errors.read(MAX_WARNINGS).decode(errors="replace").splitlines():
            self._journal.add(e.Noted(masked(warning)))

    def _take_text(self) -> str:
        pieces, self._pieces = self._pieces, []
        return masked("".join(pieces))


async def _output_lines(tree: ProcessTree) -> AsyncGenerator[bytes]:
    """Yield the lines of a process's output. Closing the generator ends the whole tree, and waits for it."""
    assert tree.process.stdout
    pipe, rest = tree.process.stdout.fileno(), bytearray()
    try:
        while True:
            await anyio.wait_readable(pipe)
            if not (data := os.read(pipe, 1 << 16)):
                return
            rest += data
            if b"\n" in data:
                *lines, rest = rest.split(b"\n")
                for line in lines:
                    yield bytes(line)
    finally:
        await end_tree(tree)
