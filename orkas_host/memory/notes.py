"""Store an agent's notes or the user's profile: entries up to a cap, and older ones in a second file."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.settings import NOTES_CHARACTERS, PROFILE_CHARACTERS
from orkas_host.base.text import shorten
from orkas_host.memory.entries import entries_of, entry_of, lines_in, write_lines
from orkas_host.memory.paths import MemoryPaths


@dataclass(frozen=True)
class NoteStore:
    folders: Folders
    agent: str | None
    """This is None for the user's profile."""

    @property
    def kind(self) -> str:
        return "notes" if self.agent else "profile"

    @property
    def file(self) -> Path:
        folder = MemoryPaths(self.folders, self.agent).folder if self.agent else self.folders.memory
        return folder / f"{self.kind}.md"

    @property
    def older(self) -> Path:
        return self.file.with_name(f"older-{self.file.name}")

    @property
    def cap(self) -> int:
        return (NOTES_CHARACTERS if self.agent else PROFILE_CHARACTERS).read(self.folders)

    def entries(self) -> list[str]:
        return entries_of(lines_in(self.file))

    def prompt_lines(self) -> list[str]:
        """Return the entries that fit the cap and pass screening, since the file can be edited directly."""
        from orkas_host.memory.screening import screening_problem  # Slow to import.

        entries, cap = self.entries(), self.cap
        sizes = accumulate(map(len, entries))
        fitting = [entry for entry, size in zip(entries, sizes, strict=True) if size <= cap]
        lines = [f"- {entry}" for entry in fitting if not screening_problem(entry)]
        withheld = len(fitting) - len(lines)
        if excess := len(entries) - len(fitting):
            lines.append(f"({excess} more do not fit. search_memory finds them.)")
        if withheld:
            lines.append(f"({withheld} have failed the screen. The user can see why: orkas memory show)")
        return lines

    def add(self, text: str, replaces: Sequence[str] = ()) -> str | None:
        """Add an entry, and say how much of the cap is used. Return None if nothing has changed."""
        from orkas_host.memory.screening import screen  # Slow to import.

        if not (entry := entry_of(text)):
            raise OrkasError("bad_entry", "That has no text, so nothing was saved.")
        if (size := len(entry)) > (cap := self.cap) or (size := len(text)) > 10 * cap:
            problem = f"That has {size:,} characters, and all entries together can have {cap:,}"
            advice = "Shorten it to a sentence or two."
            raise OrkasError("bad_entry", f"{problem}, so nothing was saved. {advice}")
        screen(text.replace("\r\n", "\n"))
        with memory_lock(self.folders):
            lines = lines_in(self.file)
            gone = {self._index_of(quote, lines) for quote in replaces}
            kept = [line for at, line in enumerate(lines) if at not in gone]
            new = kept if entry in entries_of(kept) else [*kept, f"- {entry}"]
            if new == lines:
                return None
            if size_of(new) > cap and size_of(new) >= size_of(lines):
                raise OrkasError("memory_full", self._full_message(entry, lines))
            return self._write(new, [lines[at] for at in sorted(gone)])

    def remove(self, quote: str) -> str:
        with memory_lock(self.folders):
            lines = lines_in(self.file)
            gone = lines.pop(self._index_of(quote, lines))
            return self._write(lines, [gone])

    def _write(self, lines: Sequence[str], gone: Sequence[str]) -> str:
        """Write the older entries first, so that a crash between the two files loses nothing."""
        if gone:
            dated = (f"- (until {time.strftime('%F')}) {entry_of(line)}" for line in gone)
            write_lines(self.older, [*lines_in(self.older), *dated])
        write_lines(self.file, lines)
        return f"{size_of(lines):,} of {self.cap:,} characters are used."

    def _index_of(self, quote: str, lines: Sequence[str]) -> int:
        wanted, entries = entry_of(quote), [*map(entry_of, lines)]
        found = [at for at, each in enumerate(entries) if wanted and wanted in each]
        if wanted and wanted in entries:
            return entries.index(wanted)
        if len(found) != 1:
            raise OrkasError("bad_entry", self._no_match_message(shorten(wanted, 80), len(found)))
        return found[0]

    def _no_match_message(self, quote: str, matches: int) -> str:
        where = f"in the {self.kind}"
        if matches:
            problem = f"{matches} entries {where} contain {quote!r}, so nothing was changed."
            return f"{problem} Quote more of the one that you mean."
        problem = f"No entry {where} contains {quote!r}, so nothing was changed."
        entries = self.prompt_lines() or ["(None yet.)"]
        return "\n".join([f"{problem} Quote words from one of these:", *entries])

    def _full_message(self, entry: str, lines: Sequence[str]) -> str:
        advice = (
            f"That has {len(entry):,} characters, and {size_of(lines):,} of {self.cap:,} are used, so "
            "nothing was saved. Consolidate: write shorter entries that sum up several, naming those in "
            "`replaces`, or forget the least useful. Then save this one again. The entries now:"
        )
        return "\n".join([advice, *self.prompt_lines()])


def size_of(lines: Sequence[str]) -> int:
    return sum(map(len, entries_of(lines)))


def memory_lock(folders: Folders) -> AbstractContextManager[None]:
    return locked(folders.locks / "memory")
