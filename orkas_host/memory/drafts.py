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
        """One that is there gains the lines that were saved since, which saving it would else delete."""
        if not self.file.exists():
            write_atomically(self.file, saved)
        else:
            known = {*draft_text(self._base).splitlines(), *(lines := draft_text(self.file).splitlines())}
            if new := [line for line in saved.splitlines() if line.strip() and line not in known]:
                write_atomically(self.file, "\n".join([*lines, *new, ""]))
        write_atomically(self._base, saved)

    def discard(self) -> None:
        for file in (self.file, self._base):
            file.unlink(missing_ok=True)


def draft_text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.exists() else ""
