"""The competence profile lists what an agent has found itself good and bad at."""

from dataclasses import dataclass

from orkas_host.memory.entries import entries_of, lines_in
from orkas_host.memory.paths import MemoryPaths

MAX_CHARACTERS = 2000

HEADINGS = "## Strengths", "## Weaknesses"


@dataclass(frozen=True)
class Competence:
    strengths: tuple[str, ...] = ()
    weaknesses: tuple[str, ...] = ()

    @classmethod
    def read(cls, paths: MemoryPaths) -> "Competence":
        """Read the profile. Leave out entries that fail screening, since the file can be edited directly."""
        from orkas_host.memory.screening import screening_problem  # Slow to import.

        parts: dict[bool, list[str]] = {False: [], True: []}
        is_weakness = False
        for entry in entries_of(lines_in(paths.competence)):
            if entry.startswith("#"):
                is_weakness = "weak" in entry.lower()
            elif not screening_problem(entry):
                parts[is_weakness].append(entry)
        return cls(tuple(parts[False]), tuple(parts[True]))

    @property
    def lines(self) -> list[str]:
        lines = []
        for heading, entries in zip(HEADINGS, (self.strengths, self.weaknesses), strict=True):
            lines += [heading, *(f"- {entry}" for entry in entries)] if entries else []
        return lines

    @property
    def prompt_section(self) -> str:
        """Return the text for the agent's prompt."""
        text = "\n".join(self.lines)[:MAX_CHARACTERS]
        return f"From your earlier work. Take care where you have been weak.\n{text}" if text else ""
