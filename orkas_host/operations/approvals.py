"""Answering approval requests. Anyone can deny one, and only the user can allow it."""

from orkas_host.base.folders import Folders
from orkas_host.operations import conversations
from orkas_host.safety.permissions.approvals import Answer, ApprovalRequest, Approvals
from orkas_host.safety.permissions.callers import caller, require_user
from orkas_host.safety.permissions.grants import Grant
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.unsupervised import ask_about_interrupted


def answer(
    folders: Folders, id: str, answer: Answer, *, widely: bool = False
) -> tuple[ApprovalRequest, list[Grant]]:
    """Return the request, and the grants that the answer has made. `widely` covers the whole connector."""
    if answer != "deny":
        require_user(folders, "approve a call")
    request = Approvals(folders).get(id)
    by = caller(folders) if answer == "deny" else USER
    return request, conversations.answer_request(folders, id, answer, by, widely=widely)


def start_answering(folders: Folders) -> None:
    """Refuse any caller but the user, and post the requests that a killed host could not post."""
    require_user(folders, "approve calls")
    ask_about_interrupted(folders)
