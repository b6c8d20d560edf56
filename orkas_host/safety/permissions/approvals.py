"""Questions that wait for the user. Each is a file, beside a FIFO that its caller reads the answer from.

The FIFO has a reader only while the caller waits, so a request is withdrawn even if the host is killed.
That of an agent on the host's engine is parked instead, until its conversation goes on and posts it again.
"""

import errno
import json
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any, Literal

from orkas_host.base.diagnostics import note
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.base.locks import locked
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.engine.tools import Decision, Permission
from orkas_host.safety.permissions.grants import DEPENDENCIES, Grant, Grants
from orkas_host.safety.permissions.runs import USER

FORMAT = 1

Answer = Literal["once", "run", "always", "deny"]


@dataclass(frozen=True)
class ApprovalRequest:
    id: str
    agent: str
    run: str
    workspace: str
    tool: str
    arguments: Mapping[str, Any]
    targets: Mapping[str, str]
    """What the arguments resolved to."""
    needs: tuple[Permission, ...]
    asked_at: float
    expires_at: float | None
    changes: Sequence[str] = ()
    """How its terms differ from those of a grant that has lapsed."""
    lapsed_origin: str | None = None
    """That grant's origin, if it is another."""
    conversation: str | None = None
    actor: str = ""
    parent: str | None = None

    @property
    def agents(self) -> tuple[str, ...]:
        return (self.agent, self.parent) if self.parent else (self.agent,)

    @property
    def can_be_parked(self) -> bool:
        return self.expires_at is None

    @property
    def kind(self) -> str:
        return self.needs[0].kind

    @property
    def lasting_needs(self) -> list[Permission]:
        """Dependencies stay installed, so they need no grant."""
        return [need for need in self.needs if need.kind != DEPENDENCIES]

    @property
    def can_be_remembered(self) -> bool:
        return bool(self.lasting_needs) and all(need.subject for need in self.lasting_needs)

    @property
    def can_outlast_run(self) -> bool:
        return self.can_be_remembered and not any(need.ends_with_run for need in self.needs)

    @property
    def can_be_widened(self) -> bool:
        return all(need.wider for need in self.needs)


class Approvals:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._grants = Grants(folders)

    @contextmanager
    def posted(self, request: ApprovalRequest) -> Iterator[IO[bytes]]:
        """Lends a stream that turns readable once there is an answer for `decision_in`."""
        (fifo := private(self._folders.approvals) / f"{request.id}.answer").unlink(missing_ok=True)
        os.mkfifo(fifo, 0o600)
        try:
            with open(fifo, "r+b", buffering=0) as answers:
                self.store(request)
                yield answers
        finally:
            if not request.can_be_parked:
                self.forget(request.id)

    def store(self, request: ApprovalRequest) -> None:
        write_stored(self._record(request.id), FORMAT, asdict(request))

    def pending(self) -> list[ApprovalRequest]:
        """Oldest first."""
        requests = []
        for record in self._folders.approvals.glob("*.json"):
            with suppress(FileNotFoundError):
                request = read_stored(record, FORMAT, _parse)
                if request.can_be_parked or self.has_caller(request.id):
                    requests.append(request)
                else:
                    self.forget(request.id)
        return sorted(requests, key=lambda request: request.asked_at)

    def pending_in(self, conversation: str | None) -> list[ApprovalRequest]:
        return [request for request in self.pending() if request.conversation == conversation]

    def has_caller(self, id: str) -> bool:
        with suppress(FileNotFoundError), self._line_to_caller(id):
            return True
        return False

    def withdraw(self, conversation: str, but: Container[str] = ()) -> None:
        for request in self.pending_in(conversation):
            if request.id not in but:
                self.forget(request.id)

    def forget(self, id: str) -> None:
        for suffix in (".json", ".answer"):
            self._record(id).with_suffix(suffix).unlink(missing_ok=True)

    def get(self, id: str) -> ApprovalRequest:
        for request in self.pending():
            if request.id == id:
                return request
        raise _not_waiting(id)

    def answer(self, id: str, answer: Answer, by: str = USER, *, widely: bool = False) -> list[Grant]:
        """Returns the grants that remember it. Given `widely`, they are for the whole connector."""
        with locked(self._folders.locks / "approvals"):
            request = self.get(id)
            grants = self._remember(request, answer, widely)
            if not self._send(id, _decision(answer, by)):
                self._grants.revoke(grants.__contains__)
                raise _not_waiting(id)
        self.release_granted()
        return grants

    def release_granted(self) -> None:
        """Let through the requests that a new grant has answered."""
        with locked(self._folders.locks / "approvals"):
            for request in self.pending():
                givers = [
                    next((each for each in self._grants.of(agent, request.run) if each.covers(need)), None)
                    for agent in request.agents
                    for need in request.needs
                ]
                if all(givers):
                    by = ", ".join(f"grant {giver.id}" for giver in givers if giver)
                    self._send(request.id, Decision(True, by))

    def _remember(self, request: ApprovalRequest, answer: Answer, widely: bool) -> list[Grant]:
        if answer not in ("run", "always") or not request.lasting_needs:
            return []
        if not request.can_be_remembered:
            raise OrkasError(
                "once_only",
                f"This can be allowed for one call only. {request.needs[0].question} "
                f"Use: orkas approvals allow {request.id}",
            )
        if answer == "always" and not request.can_outlast_run:
            message = (
                f"This can be allowed for this run at most. Use: orkas approvals allow {request.id} --run"
            )
            raise OrkasError("run_only", message)
        if widely and not request.can_be_widened:
            raise OrkasError(
                "own_grant_only",
                "A grant for a whole connector would not cover this call, which needs one of its own. "
                f"Use: orkas approvals allow {request.id} --{answer}",
            )
        run = request.run if answer == "run" else None
        return [
            self._grant(need, agent, run, widely)
            for agent in request.agents
            for need in request.lasting_needs
            if agent == request.agent or not self._has(agent, run, need)
        ]

    def _has(self, agent: str, run: str | None, need: Permission) -> bool:
        return any(grant.covers(need) for grant in self._grants.of(agent, run))

    def _grant(self, need: Permission, agent: str, run: str | None, widely: bool) -> Grant:
        subject, terms = need.wider if widely else need.subject, dict(need.terms)
        for old in self._grants.of(agent, run):  # The user has seen no other tool's change.
            if (old.kind, old.subject, old.origin) == (need.kind, subject, need.origin):
                terms = old.terms | terms
        return self._grants.add(Grant(need.kind, subject, agent, need.origin, run=run, terms=terms))

    def _send(self, id: str, decision: Decision) -> bool:
        with suppress(FileNotFoundError, BrokenPipeError), self._line_to_caller(id) as line:
            self._record(id).unlink()
            os.write(line, json.dumps(asdict(decision)).encode() + b"\n")
            verdict = "allowed" if decision.allowed else "denied"
            note(self._folders, "permissions", f"request {id} is {verdict} by {decision.by}")
            return True
        return False

    @contextmanager
    def _line_to_caller(self, id: str) -> Iterator[int]:
        """Raises `FileNotFoundError` if the caller is gone."""
        try:
            line = os.open(self._record(id).with_suffix(".answer"), os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ENOENT):
                raise
            raise FileNotFoundError(id) from error
        try:
            yield line
        finally:
            os.close(line)

    def _record(self, id: str) -> Path:
        return self._folders.approvals / f"{id}.json"


def _decision(answer: Answer, by: str) -> Decision:
    if answer == "deny":
        who = "The user" if by == USER else by
        return Decision(False, by, f"{who} denied this call. Ask the user before you try it again.")
    return Decision(True, f"{by}: {'this run' if answer == 'run' else answer}")


def decision_in(answers: IO[bytes]) -> Decision:
    return Decision(**json.loads(answers.readline()))


def _not_waiting(id: str) -> OrkasError:
    return OrkasError(
        "not_waiting",
        f"No request {id!r} is waiting, so this runs nothing. It was answered or withdrawn, has timed out, "
        "or is mistyped. See `orkas approvals list`.",
    )


def _parse(fields: dict[str, Any]) -> ApprovalRequest:
    fields["needs"] = tuple(Permission(**need) for need in expect(list, fields["needs"]))
    return ApprovalRequest(**fields)
