"""Answering approval requests. Anyone can deny one, and only the user can allow it."""

from collections.abc import Mapping
from pathlib import Path

from orkas_host.base.disk import release_reserve
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.safety.permissions import file_requests
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Answer, Approvals
from orkas_host.safety.permissions.callers import caller, require_user
from orkas_host.safety.permissions.grants import CONNECTOR, Grant, split_subject
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.unsupervised import ask_about_interrupted


def answer(
    folders: Folders, id: str, answer: Answer, *, widely: bool = False, typed: Mapping[str, str] = {}
) -> tuple[ApprovalRequest, list[Grant]]:
    """Return the request, and the grants that the answer has made."""
    from orkas_host.engine.events import Finished  # Slow to import.
    from orkas_host.operations.conversations import ConversationClient

    if answer != "deny":
        require_user(folders, "approve a call")
    withdraw_outdated(folders)
    approvals = Approvals(folders)
    if (request := approvals.get(id)).kind == file_requests.FILE:
        require_user(folders, "decide about a changed file")
        file_requests.answer(folders, request, is_allowed=answer != "deny")
        return request, []
    by = caller(folders) if answer == "deny" else USER
    if request.can_be_parked and not approvals.has_caller(id):  # The service has closed its conversation.
        release_reserve(folders)  # On a full disk, the service could not start.
        (client := ConversationClient(folders, request.conversation)).resume()
        if not approvals.has_caller(id):
            if isinstance(last := client.read_log()[-1], Finished) and last.status == "failed":
                raise OrkasError("not_waiting", f"Its turn has failed. {last.text}")
            message = "What the call would do has changed, or it no longer waits. See `orkas approvals list`."
            raise OrkasError("not_waiting", message)
    return request, approvals.answer(id, answer, by, widely=widely, typed=typed)


def pending_requests(folders: Folders) -> list[ApprovalRequest]:
    """Return the requests that wait for the user, with those that a killed host could not post."""
    ask_about_interrupted(folders)
    withdraw_outdated(folders)
    return Approvals(folders).pending()


def withdraw_outdated(folders: Folders) -> None:
    """Withdraw the requests for a connector that is gone or has changed, since no answer could apply."""
    for request in (approvals := Approvals(folders)).waiting():
        for need in (each for each in request.needs if each.kind == CONNECTOR):
            id = split_subject(need.subject)[0]
            if change := _change_since(folders, id, need.origin, Path(request.workspace)):
                reason = f"{id} was {change} while this call waited for the user, so it has not run."
                approvals.refuse(request.id, f"connector {change}", reason)


def _change_since(folders: Folders, id: str, revision: str, workspace: Path) -> str | None:
    from orkas_host.connectors.store import Connectors  # Slow to import.
    from orkas_host.safety.vault.store import Vault

    if (summary := Connectors(folders, Vault(folders, {}), workspace=workspace).summary(id)) is None:
        return "removed"
    if not summary.enabled:
        return "disabled"
    return "changed" if summary.revision != revision else None


def start_answering(folders: Folders) -> None:
    """Refuse any caller but the user, and post the requests that a killed host could not post."""
    require_user(folders, "approve calls")
    ask_about_interrupted(folders)
