"""Reading, forking and removing stored conversations."""

from orkas_host.base.folders import Folders
from orkas_host.conversations.store import ConversationStore
from orkas_host.safety.permissions.callers import require_user


def open_store(folders: Folders) -> ConversationStore:
    """Return the store, to the user alone, since a log holds all that its agent has seen."""
    require_user(folders, "use the conversations")
    return ConversationStore(folders)
