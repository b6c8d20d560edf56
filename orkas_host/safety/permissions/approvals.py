"""Keep the requests that wait for the user. Each is a file, beside a FIFO that brings its caller the answer.

The FIFO has a reader only while the caller waits, so a request is withdrawn even if the host is killed.
A request from the host's engine is parked instead, until its conversation goes on and posts it again.
"""

import errno
import json
import os
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any, Literal

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.locks import locked
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.engine.tools import Decision, Permission
from orkas_host.safety.permissions.approval_request import INPUT, ApprovalRequest
from orkas_host.safety.permissions.forms import filled_in
from orkas_host.safety.permissions.grants import (
    BUILD_OF,
    HOST,
    SECRET,
    SERVER_PREFIX,
    Grant,
    Grants,
)
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.permissions.tool_sets import ALL, chosen_permissions

FORMAT = 1
MAX_ANSWER_BYTES = 16_000
"""Every system's FIFO takes this much at once."""
_SEEN = 0
"""A request that the user has been shown has this time on its FIFO."""

Answer = Literal["once", "run", "always", "deny"]


class Approvals:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._grants = Grants(folders)

    @contextmanager
    def posted(self, request: ApprovalRequest) -> Iterator[IO[bytes]]:
        """Post a request, and yield a stream that turns readable once `read_decision` can read the answer."""
        (fifo := ensure_private_folder(self._folders.approvals) / f"{request.id}.answer").unlink(
            missing_ok=True
        )
        os.mkfifo(fifo, 0o600)
        try:
            with open(fifo, "r+b", buffering=0) as answers:
                self.store(request)
                yield answers
        finally:
            if not request.can_be_parked:
                self.remove(request.id)

    def store(self, request: ApprovalRequest) -> None:
        write_stored(self._request_file(request.id), FORMAT, asdict(request))

    def pending(self, matches: Callable[[ApprovalRequest], bool] = bool) -> list[ApprovalRequest]:
        """Return waiting requests to show to the user, oldest first. They count as seen from now on."""
        requests = [*filter(matches, self.waiting())]
        for request in requests:
            with suppress(OSError):
                os.utime(self._answer_fifo(request.id), (_SEEN, _SEEN))
        return requests

    def is_seen(self, id: str) -> bool:
        with suppress(FileNotFoundError):
            return self._answer_fifo(id).stat().st_mtime == _SEEN
        return False

    def waiting(self) -> list[ApprovalRequest]:
        """Return the waiting requests, and remove those that have expired or whose caller is gone."""
        requests = []
        for file in self._folders.approvals.glob("*.json"):
            with suppress(FileNotFoundError):
                request = read_stored(file, FORMAT, _parse)
                if request.can_be_parked or (self.has_caller(request.id) and not request.has_expired):
                    requests.append(request)
                else:
                    self.remove(request.id)
        return sorted(requests, key=lambda request: request.asked_at)

    def pending_in(self, conversation: str | None) -> list[ApprovalRequest]:
        return self.pending(lambda request: request.conversation == conversation)

    def has_caller(self, id: str) -> bool:
        with suppress(FileNotFoundError), self._open_answer_fifo(id):
            return True
        return False

    def withdraw(self, conversation: str, but: Container[str] = ()) -> None:
        """Remove a conversation's requests. One from running code ends with that, as a job's may."""
        for request in self.waiting():
            if request.conversation == conversation and not (
                request.id in but or request.is_from_running_code
            ):
                self.remove(request.id)

    def remove(self, id: str) -> None:
        for suffix in (".json", ".answer"):
            self._request_file(id).with_suffix(suffix).unlink(missing_ok=True)

    def get(self, id: str) -> ApprovalRequest:
        for request in self.waiting():
            if request.id == id:
                return request
        raise _not_waiting_error(id)

    def answer(
        self, id: str, answer: Answer, by: str = USER, *, widely: bool = False, typed: Mapping[str, str] = {}
    ) -> list[Grant]:
        """Answer a request, and return the new grants.

        `widely` grants the whole connector or domain. `typed` fills in a server's form, or the tool set's.
        """
        with locked(self._folders.locks / "approvals"):
            request, decision = self.get(id), _decision(answer, by)
            if request.kind == INPUT and decision.allowed:
                decision, typed = replace(decision, values=_checked_values(request, typed)), {}
            grants = self._remember(request, answer, widely, typed)
            if not self._send(id, decision):
                self._grants.revoke(grants.__contains__)
                raise _not_waiting_error(id)
        self.release_granted()
        return grants

    def refuse(self, id: str, by: str, reason: str) -> None:
        """End a request on the host's own account, and tell its caller why."""
        with locked(self._folders.locks / "approvals"):
            if not self._send(id, Decision(False, by, reason)):
                self.remove(id)

    def release_granted(self) -> None:
        """Let through the requests that a new grant has answered."""
        with locked(self._folders.locks / "approvals"):
            for request in self.waiting():
                grants = [
                    self._covering_grant(agent, request.run, permission)
                    for agent in request.agents
                    for permission in request.needs
                ]
                if all(grants):
                    by = ", ".join(f"grant {grant.id}" for grant in grants if grant)
                    self._send(request.id, Decision(True, by))

    def _remember(
        self, request: ApprovalRequest, answer: Answer, widely: bool, typed: Mapping[str, str]
    ) -> list[Grant]:
        chosen = filled_in(request.tool_set_form, typed) if typed else {}
        if answer not in ("run", "always") or not request.grantable_permissions:
            return []
        _check_can_last(request, answer, widely)
        run, permissions = request.run if answer == "run" else None, request.grantable_permissions
        if "tools" in chosen:
            permissions = chosen_permissions(permissions[0], chosen["tools"])
        return self._grants.add_all(
            self._grant_for(permission, agent, run, widely)
            for agent in ([None] if chosen.get("agents") == ALL else request.agents)
            for permission in permissions
            if agent in (None, request.agent) or not self._covering_grant(str(agent), run, permission)
        )

    def _covering_grant(self, agent: str, run: str | None, permission: Permission) -> Grant | None:
        return next((grant for grant in self._grants.for_agent(agent, run) if grant.covers(permission)), None)

    def _grant_for(self, permission: Permission, agent: str | None, run: str | None, widely: bool) -> Grant:
        subject, terms = permission.wider if widely else permission.subject, dict(permission.terms)
        for old in self._grants.for_agent(agent or ALL, run):  # The user has seen no other tool's change.
            if (old.kind, old.subject, old.origin) == (permission.kind, subject, permission.origin):
                terms = old.terms | terms
        is_shared = permission.kind in (HOST, SECRET) and subject.startswith((SERVER_PREFIX, BUILD_OF))
        return Grant(
            permission.kind, subject, None if is_shared else agent, permission.origin, run=run, terms=terms
        )

    def _send(self, id: str, decision: Decision) -> bool:
        with suppress(FileNotFoundError, BrokenPipeError), self._open_answer_fifo(id) as fifo:
            self._request_file(id).unlink()
            os.write(fifo, json.dumps(asdict(decision)).encode() + b"\n")
            verdict = "allowed" if decision.allowed else "denied"
            write_diagnostic(self._folders, "permissions", f"request {id} is {verdict} by {decision.by}")
            return True
        return False

    @contextmanager
    def _open_answer_fifo(self, id: str) -> Iterator[int]:
        """Open a request's FIFO for writing. Raise `FileNotFoundError` if the caller is gone."""
        try:
            fifo = os.open(self._answer_fifo(id), os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ENOENT):
                raise
            raise FileNotFoundError(id) from error
        try:
            yield fifo
        finally:
            os.close(fifo)

    def _answer_fifo(self, id: str) -> Path:
        return self._request_file(id).with_suffix(".answer")

    def _request_file(self, id: str) -> Path:
        return self._folders.approvals / f"{id}.json"


def _check_can_last(request: ApprovalRequest, answer: Answer, widely: bool) -> None:
    if not request.can_be_remembered:
        message = f"This can be allowed for one call only. {request.needs[0].question}"
        raise OrkasError("once_only", f"{message} Use: orkas approvals allow {request.id}")
    if answer == "always" and not request.can_outlast_run:
        command = f"orkas approvals allow {request.id} --run"
        raise OrkasError("run_only", f"This can be allowed for this run at most. Use: {command}")
    if widely and not request.can_be_widened:
        problem = "A grant for a whole connector or domain would not cover this, which needs one of its own."
        command = f"orkas approvals allow {request.id} --{answer}"
        raise OrkasError("own_grant_only", f"{problem} Use: {command}")


def _checked_values(request: ApprovalRequest, typed: Mapping[str, str]) -> dict[str, Any]:
    if len(json.dumps(values := filled_in(request.form, typed))) > MAX_ANSWER_BYTES:
        raise OrkasError("bad_answer", f"An answer may have up to {MAX_ANSWER_BYTES:,} bytes.")
    return values


def _decision(answer: Answer, by: str) -> Decision:
    if answer == "deny":
        who = "The user" if by == USER else by
        return Decision(False, by, f"{who} denied this call. Ask the user before you try it again.")
    return Decision(True, f"{by}: {'this run' if answer == 'run' else answer}")


def read_decision(answers: IO[bytes]) -> Decision:
    return Decision(**json.loads(answers.readline()))


def _not_waiting_error(id: str) -> OrkasError:
    causes = "It was answered or withdrawn, has timed out, or is mistyped. See `orkas approvals list`."
    return OrkasError("not_waiting", f"No request {id!r} is waiting, so this runs nothing. {causes}")


def _parse(fields: dict[str, Any]) -> ApprovalRequest:
    fields["needs"] = tuple(Permission(**permission) for permission in expect(list, fields["needs"]))
    return ApprovalRequest(**fields)
