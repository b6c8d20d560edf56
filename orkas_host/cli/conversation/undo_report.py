"""What the user is told of an undo."""

from collections.abc import Iterator

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import Report, report_with_error
from orkas_host.client.requests import Fields

MAX_LISTED = 20

_HEADINGS = {
    "restored": "Restored:",
    "removed": "Removed:",
    "kept": "Kept with the changes made outside the turn:",
    "uncertain": "Kept, since you or another turn could have made the change:",
    "not_saved": "Left, since the checkpoint does not cover them (too large, generated or protected):",
}


def undo_report(id: str, result: Fields) -> Report:
    nothing = "No change to a file was recorded. To go one turn further back, undo again."
    files = [*_file_lists(result)] or [nothing]
    lines = [f"Undo of the turn: {result['prompt']}", *files, *_notes(id, result)]
    return report_with_error(Report({"conversation": id, **result}, lines), _failure(result))


def _file_lists(result: Fields) -> Iterator[str]:
    for key, heading in _HEADINGS.items():
        if paths := result[key]:
            yield heading
            yield from (f"  {path}" for path in paths[:MAX_LISTED])
            if len(paths) > MAX_LISTED:
                yield f"  and {len(paths) - MAX_LISTED:,} more, which --json lists"


def _notes(id: str, result: Fields) -> Iterator[str]:
    for repo in result["repos"]:
        where = "" if repo == "." else f" in {repo}"
        yield f"HEAD moved during the turn{where}. Undo leaves git as it is: see `git reflog`."
    for name in result["worktrees"]:
        yield f"Any commits that the turn made in a worktree stay on the branch orkas/{name}."
    if result["replaced_copies"]:
        yield f"What this undo replaced or removed is in {result['replaced_copies']}"
    if result["earlier_copies"]:
        yield f"Earlier versions of the files that stay are in {result['earlier_copies']}"
    if result["uncertain"]:
        yield f"If those changes were not yours, run: orkas conversation undo {id} --force"


def _failure(result: Fields) -> OrkasError | None:
    lines = [f"{path} could not be put back: {cause}." for path, cause in result["failed"].items()]
    if lines:
        lines = [*lines[:MAX_LISTED], "Fix that, and run the command again."]
    lines += result["problems"]
    return OrkasError("undo_incomplete", "\n".join(lines)) if lines else None
