"""Answering approval requests. Anyone can deny one, and only the user can allow it."""

from collections.abc import Mapping

from orkas_host.base.disk import release_reserve
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.safety.permissions import file_requests
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Answer, Approvals
from orkas_host.safety.permissions.callers import caller, require_user
from orkas_host.safety.permissions.grants import Grant
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.unsupervised import ask_about_interrupted


def answer(
    folders: Folders, id: str, answer: Answer, *, widely: bool = False, typed: Mapping[str, str] = {}
) -> tuple[ApprovalRequest, list[Grant]]:
    """Return the request, and the grants that the answer has made."""
    from orkas_host.operations.conversations import ConversationClient  # Slow to import.

    if answer != "deny":
        require_user(folders, "approve a call")
    approvals = Approvals(folders)
    if (request := approvals.get(id)).kind == file_requests.FILE:
        require_user(folders, "decide about a changed file")
        file_requests.answer(folders, request, is_allowed=answer != "deny")
        return request, []
    by = caller(folders) if answer == "deny" else USER
    if request.can_be_parked and not approvals.has_caller(id):  # The service has closed its conversation.
        release_reserve(folders)  # On a full disk, the service could not start.
        ConversationClient(folders, request.conversation).resume()
        if not approvals.has_caller(id):
            message = "What the call would do has changed, or it no longer waits. See `orkas approvals list`."
            raise OrkasError("not_waiting", message)
    return request, approvals.answer(id, answer, by, widely=widely, typed=typed)


def start_answering(folders: Folders) -> None:
    """Refuse any caller but the user, and post the requests that a killed host could not post."""
    require_user(folders, "approve calls")
    ask_about_interrupted(folders)
