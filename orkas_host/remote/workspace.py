"""The near side of a remote workspace. Calls are decided and logged here, and work there."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.excerpts import Excerpt, join_masked
from orkas_host.base.masking import also_masking, masked, remainders_of
from orkas_host.base.paths import is_within
from orkas_host.base.secret_table import Secret
from orkas_host.base.typed_json import parse_as
from orkas_host.context.instructions import InstructionFile
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.pipeline import running_call
from orkas_host.engine.tools import (
    PLAN_OUTDATED,
    REMOTE,
    Permission,
    Plan,
    Planner,
    ProgressCallback,
    ResolvedArgument,
    Signature,
    ToolResult,
)
from orkas_host.remote.connection import RemoteConnection
from orkas_host.remote.files import RemoteFile
from orkas_host.remote.hints import FailureHints
from orkas_host.remote.peer import DisconnectedError, Peer
from orkas_host.remote.questions import RemoteQuestions
from orkas_host.safety.network.questions import OpenQuestions, Requester
from orkas_host.tools.files.interface import FileLocation, Purpose, WorkspaceFile
from orkas_host.tools.workspace import LocalWorkspace

_NOTHING_RAN = "The connection was lost, and nothing was run."
_STAYS_HERE = """Your file tools, your shell and its jobs work there. All other tools, such as those for \
skills, connectors, documents and memory, work on the user's own machine and cannot see those files. \
So do members that are external agents."""


class RemoteWorkspace:
    """This serves one turn. `local` stays in use for the files that the conversation itself has saved."""

    def __init__(
        self, connection: RemoteConnection, local: LocalWorkspace, jobs: Jobs, job_seconds: float
    ) -> None:
        self._connection = connection
        self._local = local
        self._run = local.sandbox.run
        self._jobs = jobs
        self._job_seconds = job_seconds
        self._questions = OpenQuestions()
        self._key = os.urandom(8).hex()
        self._calls: set[str] = set()
        self._opened_on: Peer | None = None
        self._opening = anyio.Lock()
        self._masked_count = 0
        self._remainders: set[Secret] = set()
        """This only grows, so that a slower call cannot undo what another has just learned."""

    async def describe(self) -> str:
        (_, where), machine = await self._ask("describe"), self._connection.address.machine
        return f"{where} That is on another machine, {machine}. {_STAYS_HERE}"

    async def instructions(self, names: Sequence[str], limit: int) -> list[InstructionFile]:
        _, reply = await self._ask("instructions", names=names, limit=limit)
        files = parse_as(list[InstructionFile], reply)
        with also_masking(self._remainders):
            return [InstructionFile(masked(each.path), each.excerpt.masked()) for each in files]

    async def locate(self, typed: str, purpose: Purpose) -> WorkspaceFile:
        if purpose != "write" and self._is_saved_here(typed):
            return await self._local.locate(typed, purpose)
        peer, (key, reply) = await self._ask("locate", typed=typed, purpose=purpose)
        permissions = tuple(self._permission(**each) for each in reply.pop("permissions"))
        location = parse_as(FileLocation, reply | {"permissions": []})
        location = replace(location, resolved=self._with_address(location.resolved), permissions=permissions)
        return RemoteFile(location, partial(self._use_file, peer, key), self._remainders)

    def planner(self, signature: Signature) -> Planner:
        return partial(self._plan, signature)

    async def close(self) -> None:
        for key in self._calls:
            del self._connection.handlers[key]
        if self._opened_on:
            self._opened_on.notify("close", turn=self._key)

    async def _plan(self, signature: Signature, /, **arguments: Any) -> Plan:
        if arguments.get("skill") or arguments.get("package"):
            problem = (
                f"Skills and packages are not on {self._connection.address.machine}, where the shell runs."
            )
            raise OrkasError(
                "not_remote", f"{problem} run_skill and run_command run them on the user's machine."
            )
        peer, planned = await self._ask("plan", tool=signature.name, arguments=arguments)
        resolved = self._with_address(parse_as(dict[str, ResolvedArgument], planned["resolved"]))
        permissions = tuple(self._permission(**each) for each in planned["permissions"])
        return Plan(partial(self._execute, peer, planned["key"]), resolved, permissions)

    def _with_address(self, resolved: dict[str, ResolvedArgument]) -> dict[str, ResolvedArgument]:
        return resolved | {REMOTE: ResolvedArgument((self._connection.url,))}

    async def _use_file(self, peer: Peer, key: str, operation: str, **arguments: object) -> Any:
        if peer.is_closed:
            raise OrkasError(PLAN_OUTDATED, f"{_NOTHING_RAN} The next call connects again.")
        with self._outcome_unknown_if_lost():
            return await self._call(
                peer, "use_file", turn=self._key, key=key, operation=operation, **arguments
            )

    def _is_saved_here(self, path: str) -> bool:
        folders = (*self._local.sandbox.readable, *self._run.attachments)
        return any(is_within(os.path.normpath(path), folder) for folder in folders)

    def _permission(
        self, kind: str, question: str, subject: str, ends_with_run: bool, **_others: object
    ) -> Permission:
        """The subject names the machine, so that a grant for a path there opens none here."""
        subject = subject and f"{self._connection.address.machine}:{subject}"
        return Permission(str(kind), str(question), subject, ends_with_run=bool(ends_with_run))

    async def _execute(self, peer: Peer, key: str, _: ProgressCallback) -> ToolResult:
        if peer.is_closed:
            return ToolResult(_NOTHING_RAN, True, code=PLAN_OUTDATED, asks_to_repeat=True)
        self._answer_questions_of(key)
        jobs = {"jobs": [*self._jobs.running], "next_job": self._jobs.next_id}
        with self._outcome_unknown_if_lost():
            reply = await self._call(peer, "execute", turn=self._key, key=key, **jobs)
        if reply["has_job"]:
            self._calls.remove(key)
            self._jobs.start(partial(self._run_job, peer, key))
        return ToolResult(**reply["result"] | {"images": (), "text": self._text_of(reply)})

    def _answer_questions_of(self, key: str) -> None:
        """A command can ask until its turn ends, or as a background job until that does."""
        folders, requester = self._local.sandbox.folders, Requester(self._run, running_call.get())
        questions = RemoteQuestions(folders, self._connection, requester, self._questions, self._jobs)
        self._connection.handlers[key] = questions.answer
        self._calls.add(key)

    async def _run_job(self, peer: Peer, key: str, _id: str) -> str:
        try:
            with self._outcome_unknown_if_lost():
                return self._text_of(await self._call(peer, "run_job", key=key))
        finally:
            del self._connection.handlers[key]

    @contextmanager
    def _outcome_unknown_if_lost(self) -> Iterator[None]:
        try:
            yield
        except DisconnectedError:
            raise OrkasError(
                "outcome_unknown",
                f"The connection to {self._connection.address.machine} was lost, so the outcome is "
                "unknown: this may have run in full, in part or not at all. That machine ends your processes "
                "once it notices. Check before you repeat it. The next call connects again.",
            ) from None

    async def _ask(self, method: str, **parameters: object) -> tuple[Peer, Any]:
        """Make a request that changes nothing, and so can be repeated. Return who answered, and what."""
        for _ in range(2):
            with suppress(DisconnectedError):
                peer = await self._open()
                return peer, await self._call(peer, method, turn=self._key, **parameters)
        raise OrkasError(
            "remote_failed", f"The connection to {self._connection.address.machine} keeps dropping."
        )

    async def _call(self, peer: Peer, method: str, **parameters: object) -> Any:
        """A value that was masked there may be part of a secret here, whose rest must not show."""
        result, masked_there = await peer.call(method, **parameters)
        (values := self._connection.masked_values).update(parse_as(list[str], masked_there))
        if (count := len(values)) != self._masked_count:
            self._remainders.update(await run_sync(remainders_of, [*values]))
            self._masked_count = count
        return result

    def _text_of(self, reply: Mapping[str, object]) -> str:
        excerpts, hints = parse_as(list[Excerpt], reply["excerpts"]), parse_as(FailureHints, reply["hints"])
        with also_masking(self._remainders):
            return join_masked([*map(Excerpt.masked_with_last_lines, excerpts), *hints.safe_to_show()])

    async def _open(self) -> Peer:
        async with self._opening:
            if (peer := await self._connection.peer(self._run.environment)) is not self._opened_on:
                address, shared = self._connection.address, ("agent", "id", "conversation", "actor", "parent")
                run = {name: getattr(self._run, name) for name in shared} | {"machine": address.machine}
                # Each of these is CONVERSATION/outputs/ACTOR here, and has a counterpart there.
                outputs = [
                    each.removeprefix(f"{self._local.sandbox.folders.conversations}/")
                    for each in self._local.sandbox.readable
                ]
                await peer.call(
                    "open",
                    turn=self._key,
                    path=address.path,
                    run=run,
                    outputs=outputs,
                    job_seconds=self._job_seconds,
                )
                self._opened_on = peer
            return peer
