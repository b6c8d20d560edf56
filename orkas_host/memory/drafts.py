"""A text in the user's editor. It stays until it is saved, so that a refusal loses nothing."""

from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.atomic import write_atomically

PATTERN = ".*-draft.md"


@dataclass(frozen=True)
class Draft:
    of: Path

    @property
    def file(self) -> Path:
        return self.of.with_name(f".{self.of.stem}-draft.md")

    @property
    def _base(self) -> Path:
        """The saved text as it was when the draft was last opened."""
        return self.of.with_name(f".{self.of.stem}-base-draft.md")

    def open(self, saved: str) -> None:
        """One that is there gains the changes that were saved since, which saving it would else undo."""
        if not self.file.exists():
            write_atomically(self.file, saved)
        elif (base := draft_text(self._base)) != saved:
            write_atomically(self.file, merged(draft_text(self.file), base, saved) + "\n")
        write_atomically(self._base, saved)

    def discard(self) -> None:
        for file in (self.file, self._base):
            file.unlink(missing_ok=True)


def merged(typed: str, base: str, saved: str) -> str:
    """`typed`, without the lines that `saved` has lost since `base`, and with those that it has gained."""
    lost = {line for line in {*base.splitlines()} - {*saved.splitlines()} if line.strip()}
    mine = [line for line in typed.rstrip().splitlines() if line not in lost]
    known, headings = {*base.splitlines(), *mine}, {line for line in mine if line.startswith("#")}
    above: dict[str, list[str]] = {}
    gained: list[str] = []
    for line in saved.splitlines():
        if line in headings:
            above.setdefault(line, []).extend(gained)
            gained = []
        elif line.strip() and line not in known:
            gained.append(line)
    return "\n".join([*(each for line in mine for each in (*above.pop(line, ()), line)), *gained])


def draft_text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.exists() else ""
