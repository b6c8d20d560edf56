"""Putting a workspace's files back as they were before a conversation's last turn."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent.checkpointing import format_paths, open_workspace
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.text import shorten
from orkas_host.conversations.checkpoints.database import open_database
from orkas_host.conversations.checkpoints.recording import limits_for, record_changes
from orkas_host.conversations.checkpoints.restore import Restorer, RestoreResult
from orkas_host.conversations.workspace_moves import missing_workspace_error
from orkas_host.engine.events import Undone
from orkas_host.groupchat.bus import Bus
from orkas_host.safety.sanitize import sanitize_text

MAX_PROMPT = 80
MAX_LISTED_PATHS = 50


@dataclass(frozen=True)
class UndoResult:
    prompt: str
    """This is the start of the user's message that began the turn."""
    files: RestoreResult
    worktrees: list[str]
    """The turn has worked in these, and what it has committed there stays."""
    problems: list[str]


async def undo_turn(folders: Folders, bus: Bus, environment: Mapping[str, str], *, force: bool) -> UndoResult:
    """With `force`, repeat the last undo, and include the files that it left as uncertain."""
    if on := bus.room.opened.on:
        raise OrkasError("not_remote", f"That conversation works on {on}, where no checkpoints are taken.")
    root = bus.room.workspace
    if not os.path.isdir(root) or os.path.realpath(root) != root:
        raise missing_workspace_error(bus.id, root)
    turn = bus.room.user_turns[number := _turn_to_undo(bus, force)]
    files = RestoreResult()
    if turn.checkpoints:
        with anyio.CancelScope(shield=True):  # The undo must reach the log even if the command has gone.
            files = await run_sync(_restore, folders, bus, environment, turn.checkpoints, force)
    prompt = shorten(" ".join(turn.prompt[: 10 * MAX_PROMPT].split()), MAX_PROMPT)
    bus.add(Undone(_describe_for_model(prompt, files), None if files.failed else number))
    return UndoResult(prompt, files, sorted(turn.worktrees), turn.problems)


def _turn_to_undo(bus: Bus, force: bool) -> int:
    turns = bus.room.user_turns
    if force:
        if bus.room.last_undone is None:
            raise OrkasError(
                "nothing_to_undo", f"--force follows an undo. Run: orkas conversation undo {bus.id}"
            )
        return bus.room.last_undone
    if not (remaining := [number for number, turn in enumerate(turns) if not turn.is_undone]):
        raise OrkasError("nothing_to_undo", f"The conversation {bus.id} has no turn left to undo.")
    return remaining[-1]


def _restore(
    folders: Folders, bus: Bus, environment: Mapping[str, str], checkpoints: Sequence[str], force: bool
) -> RestoreResult:
    workspace = open_workspace(folders, bus.room.workspace, environment)
    with open_database(folders) as database:
        limits_for(folders, database).delete_expired()
        if any(each.checkpoint in checkpoints for each in database.recordings(workspace.root)):
            record_changes(folders, database, workspace, checkpoints[-1])
    with open_database(folders) as database:
        if not all(map(database.has_checkpoint, checkpoints)):
            raise OrkasError(
                "no_checkpoint",
                "That turn's checkpoint is no longer kept, so nothing was changed. "
                "The limits are the settings checkpoints.days and checkpoints.size.",
            )
        copies = ensure_private_folder(folders.undone) / f"{bus.id}-{os.urandom(4).hex()}"
        return Restorer(database, workspace, copies, force=force).restore(database.changes(checkpoints))


def _describe_for_model(prompt: str, files: RestoreResult) -> str:
    groups = {
        "Put back as they were before it": files.restored,
        "Removed": files.removed,
        "Not put back": [*files.kept, *files.uncertain, *files.not_saved, *files.failed],
    }
    lines = [f"{label}: {format_paths(paths, MAX_LISTED_PATHS)}" for label, paths in groups.items() if paths]
    start = f'The user has undone the file changes of the turn that began with "{prompt}".'
    return sanitize_text("\n".join([start, *(lines or ["There were none."])]))
