"""A draft is a text in the user's editor. It stays until it is saved, so that a refusal loses nothing."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from orkas_host.base.atomic import write_atomically

PATTERN = ".*-draft.md"


@dataclass(frozen=True)
class EditorDraft:
    original: Path

    @property
    def file(self) -> Path:
        return self.original.with_name(f".{self.original.stem}-draft.md")

    @property
    def _base(self) -> Path:
        """This file holds the saved text as it was when the draft was last opened."""
        return self.original.with_name(f".{self.original.stem}-base-draft.md")

    def open(self, saved: str) -> None:
        """Create the draft. Merge later saves into an existing one, which would otherwise undo them."""
        if not self.file.exists():
            write_atomically(self.file, saved)
        elif (base := draft_text(self._base)) != saved:
            write_atomically(self.file, merged(draft_text(self.file), base, saved) + "\n")
        write_atomically(self._base, saved)

    def discard(self) -> None:
        for file in (self.file, self._base):
            file.unlink(missing_ok=True)


def merged(typed: str, base: str, saved: str) -> str:
    """Return `typed` without the lines that `saved` has lost since `base`, and with those it has gained."""
    mine, old, theirs = (text.rstrip().splitlines() for text in (typed, base, saved))
    (my_removals, my_lines), (their_removals, their_lines) = _changes(old, mine), _changes(old, theirs)
    gone = {*old} - {*theirs} - {""}
    added = {line for lines in my_lines.values() for line in lines} - {*old, ""}
    lines = []
    for at in range(len(old) + 1):
        lines += [line for line in my_lines.get(at, ()) if line not in gone]
        lines += [line for line in their_lines.get(at, ()) if line not in added]
        if at not in my_removals and at not in their_removals:
            lines += old[at : at + 1]
    return "\n".join(lines)


def _changes(old: list[str], new: list[str]) -> tuple[set[int], dict[int, list[str]]]:
    """Return which lines of `old` have gone, and the new lines that stand before each."""
    changes = [each[1:] for each in SequenceMatcher(None, old, new).get_opcodes() if each[0] != "equal"]
    removals = {at for start, end, _, _ in changes for at in range(start, end)}
    return removals, {start: new[first:last] for start, _, first, last in changes}


def draft_text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.exists() else ""
