"""The turn of a member that is another maker's agent: `orkas dispatch`, with its events put on the bus."""

import json
import os
import tempfile
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile
from typing import IO, Any

import anyio

from orkas_host.base.masking import masked, with_each_text
from orkas_host.base.text import shorten
from orkas_host.engine import events as e
from orkas_host.engine.hooks import HaltError
from orkas_host.engine.loop import close_calls
from orkas_host.engine.model import Input, Message
from orkas_host.engine.state import from_host, from_other
from orkas_host.groupchat.actors import Actor
from orkas_host.groupchat.member_sessions import MemberSession, MemberSessions
from orkas_host.groupchat.members import Member
from orkas_host.safety.permissions.run_locks import CONVERSATION_VARIABLE
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import Command, as_stdin, start_orkas
from orkas_host.safety.process.tree import ProcessTree
from orkas_host.safety.sanitize import cleaned_text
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
    run_of_member: Run
    seat: MemberSession
    seats: MemberSessions

    async def run(self) -> e.Finished:
        line = self.seat.line
        close_calls(line)  # It may have run on the engine until now.
        while not (reply := line.state.final_reply):
            line.add(e.Stepped())
            heard = await self._dispatch(session := line.actor.session)
            if session and heard.failure and not heard.has_started:  # The agent may have lost its session.
                heard = await self._dispatch("")
            if heard.failure:
                raise HaltError(heard.failure)
        return e.Finished("done", reply.text)

    async def _dispatch(self, session: str) -> "_Hearer":
        run, hearer = self.run_of_member, _Hearer(self.seat, self.member)
        variables = {CONVERSATION_VARIABLE: self.seat.line.bus.id}
        command = Command(
            self._arguments(session),
            run.workspace,
            run.environment,
            variables,
            run.umask,
            inherited=run.inherited,
        )
        prompt = prompt_for(self.seat.line.actor, is_resumed=bool(session)).encode(errors="replace")
        with as_stdin(prompt) as given, tempfile.TemporaryFile() as errors:
            tree = start_orkas(command, given, None, errors)
            async with self.seats.given(self.seat, tree.process.pid), aclosing(_lines_of(tree)) as lines:
                async for line in lines:
                    hearer.hear(json.loads(line))
            hearer.end(errors)
        return hearer

    def _arguments(self, session: str) -> list[str]:
        member, run = self.member, self.run_of_member
        own = [f"--agent={member.name}", *[f"--resume={session}"] * bool(session)]
        own += [f"--attach={path}" for path in run.attachments]
        passed_on = [*[f"--model={member.model}"] * bool(member.model), *member.options]
        return ["dispatch", "--json", *own, "--", member.cli, "-", *passed_on]


def prompt_for(actor: Actor, *, is_resumed: bool) -> str:
    """What its session lacks of its slice. A new session lacks all of it."""
    messages = actor.state.messages
    unanswered = sum(1 for _ in takewhile(lambda each: isinstance(each.body, Input), reversed(messages)))
    earlier, new = messages[: len(messages) - unanswered], messages[len(messages) - unanswered :]
    parts = [] if is_resumed else [from_host(actor.state.briefing.system), *_replayed(earlier, actor.name)]
    parts += [from_host(_INTERRUPTED)] * actor.was_interrupted
    return "\n\n".join([*parts, *(text for each in new for text in _texts_of(each, actor.name))])


def _replayed(messages: Sequence[Message], name: str) -> list[str]:
    kept: list[str] = []
    room = MAX_REPLAYED
    for text in reversed([text for each in messages for text in _texts_of(each, name)]):
        if (room := room - len(text)) < 0:
            break
        kept.append(text)
    return (
        [from_host("Your messages so far:"), *reversed(kept), from_host("And what is new:")] if kept else []
    )


def _texts_of(message: Message, name: str) -> Sequence[str]:
    body = message.body
    return body.texts if isinstance(body, Input) else [from_other(body.text, from_=name)] * bool(body.text)


class _Hearer:
    def __init__(self, seat: MemberSession, member: Member) -> None:
        self.failure = f"{member.cli} has ended without a word."
        self.has_started = False
        self._line = seat.line
        self._source = f"{member.cli} {member.model}".strip()
        self._prefix = os.urandom(4).hex()  # Some number their calls anew in each turn.
        self._said: list[str] = []
        self._usage = e.Usage()

    def hear(self, fields: Mapping[str, Any]) -> None:
        add = self._line.add
        match fields:
            case {"type": "started", "session": session}:
                self.has_started = True
                add(e.Started(session))
            case {"type": "said", "text": text}:
                self._said.append(text)
                add(e.Said(masked(text)))
            case {"type": "called", "id": id, "tool": tool, "arguments": given}:
                arguments = with_each_text(masked, given if isinstance(given, dict) else {"input": given})
                add(e.Used(self._words(), e.ToolCall(f"{self._prefix}_{id}", tool, arguments)))
            case {"type": "returned", "id": id, "text": text, "is_error": is_error}:
                add(e.Returned(f"{self._prefix}_{id}", shorten(cleaned_text(text), MAX_RESULT), is_error))
            case {"type": "spent", "input_tokens": read, "output_tokens": written}:
                self._usage = e.Usage(self._usage.input + int(read), 0, self._usage.output + int(written))
            case {"type": "finished", "status": "done"}:
                self.failure = ""
                add(e.Replied(self._words(), usage=self._usage, source=self._source))
            case {"type": "finished", "status": status, "text": text}:
                self.failure = text if status == "failed" else "Its process was ended by a signal."
            case {"error": {"message": message}}:
                self.failure = message

    def end(self, errors: IO[bytes]) -> None:
        errors.seek(0)
        for warning in errors.read(MAX_WARNINGS).decode(errors="replace").splitlines():
            self._line.add(e.Noted(masked(warning)))

    def _words(self) -> str:
        said, self._said = self._said, []
        return masked("".join(said))


async def _lines_of(tree: ProcessTree) -> AsyncGenerator[bytes]:
    """Closing this ends the whole tree, and waits for it."""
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
