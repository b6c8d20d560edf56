"""Showing, searching, editing and erasing the memory's files. Only the user can."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from orkas_host.base.atomic import delete_tree, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION, MEMORY, write_setting
from orkas_host.evolution import competence
from orkas_host.evolution.history import LearnedChange, ReflectionHistory
from orkas_host.memory import entries, entry_search
from orkas_host.memory.drafts import EditorDraft
from orkas_host.memory.notes import NoteStore, memory_lock, size_of
from orkas_host.memory.paths import MemoryPaths, all_agent_paths
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.runs import COMMANDER, parse_agent_or_commander
from orkas_host.search.embedding import SearchOptions
from orkas_skills import manifest
from orkas_skills.errors import ManifestError

if TYPE_CHECKING:
    from orkas_host.evolution.erasing import Occurrence

MAX_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class MemoryFile:
    agent: str | None
    """This is None for the user's profile."""
    name: str
    file: Path
    cap: int | None = None

    @property
    def is_a_skill(self) -> bool:
        return self.file.name == "SKILL.md"

    @property
    def is_learned(self) -> bool:
        return self.is_a_skill or self.name == "competence"

    @property
    def title(self) -> str:
        return f"{self.name} of {self.agent}" if self.agent else self.name

    def is_on(self, folders: Folders) -> bool:
        return (EVOLUTION if self.is_learned else MEMORY).read(folders)

    @property
    def text(self) -> str:
        return entries.text_in(self.file)

    @property
    def faults(self) -> list[str]:
        return _faults_in(self.text)


def set_enabled(folders: Folders, *, enabled: bool) -> None:
    _require_user(folders)
    write_setting(folders, MEMORY.key, str(enabled).lower())


def resolve_agent(folders: Folders, name: str | None) -> str | None:
    """Return the name under which an agent's memory is kept. An agent that was removed may still have one."""
    from orkas_host.groupchat.members import resolve_agent_name  # Slow to import.

    _require_user(folders)
    if name is None:
        return None
    has_memory = MemoryPaths(folders, parse_agent_or_commander(name)).folder.exists()
    return (name if has_memory else resolve_agent_name(folders, name)).casefold()


def list_files(folders: Folders, agent: str | None = None) -> list[MemoryFile]:
    """Return the profile's files with one agent's, or with all agents'. They need not exist."""
    _require_user(folders)
    return [*_all_files(folders, agent)]


def stored(folders: Folders, agent: str | None = None) -> list[MemoryFile]:
    return [part for part in list_files(folders, agent) if part.text.strip()]


def check_readable(folders: Folders) -> None:
    """Raise if a file cannot be read. Nothing is returned, so any caller may check."""
    for part in _all_files(folders, None):
        entries.text_in(part.file)


def learned_changes(folders: Folders, agent: str | None = None) -> list[tuple[str, LearnedChange]]:
    """Return what reflection has changed, for one agent or for all, each with its agent's name."""
    _require_user(folders)
    memories = (
        paths for paths in all_agent_paths(folders) if (agent or paths.agent).casefold() == paths.agent
    )
    return [(paths.agent, change) for paths in memories for change in ReflectionHistory(paths).all()]


def search(
    folders: Folders, agent: str | None, query: str, limit: int, options: SearchOptions
) -> list[tuple[MemoryFile, str]]:
    """Search the files. Disabled ones are kept from the embedding model, so two rankings are interleaved."""
    parts = {part.file: part for part in stored(folders, agent)}
    on = [file for file, part in parts.items() if part.is_on(folders)]
    rankings = (
        entry_search.search(folders, f"user-{agent}" if agent else "user", on, query, limit, options),
        entry_search.search_without_index(folders, [file for file in parts if file not in on], query, limit),
    )
    return [(parts[Path(hit.source)], hit.text) for hit in chain(*zip_longest(*rankings)) if hit][:limit]


def edit(folders: Folders, part: MemoryFile, text: str | None, *, before: str) -> bool:
    """Save `text` or, without it, open the user's editor. Return whether the file has changed."""
    from orkas_host.safety.vault.store import Vault  # Slow to import.

    _require_user(folders)
    draft = EditorDraft(part.file)
    Vault(folders, os.environ).learn_secrets()
    if text is not None:
        return _save(folders, part, before, text)
    draft.open(before)
    try:
        is_changed = _save(folders, part, before, _from_editor(draft.file))
    except OrkasError as error:
        advice = f"The same command reopens your text. To start over, delete {draft.file}"
        raise OrkasError(error.code, f"{error} {advice}") from error
    draft.discard()
    return is_changed


def erase(folders: Folders, agent: str | None, *, everything: bool) -> None:
    """Erase everything, or one agent's memory, or else the profile."""
    _require_user(folders)
    with memory_lock(folders):
        if everything or agent:
            delete_tree(MemoryPaths(folders, agent).folder if agent else folders.memory)
        else:
            for file in folders.memory.glob("*.md"):
                file.unlink()
        _drop_indexes(folders)


def find_text(folders: Folders, text: str, agent: str | None, *, everything: bool) -> list["Occurrence"]:
    """Find `text` everywhere, or in one agent's memory, or else in the profile."""
    _require_user(folders)
    owners = [None, *(paths.agent for paths in all_agent_paths(folders))] if everything else [agent]
    return [occurrence for owner in owners for occurrence in _occurrences(folders, text, owner)]


def erase_text(folders: Folders, text: str, agent: str | None, *, everything: bool) -> list["Occurrence"]:
    """Erase `text`. This searches again, since an agent may have written while the user was asked."""
    _require_user(folders)
    with memory_lock(folders):
        for occurrence in (found := find_text(folders, text, agent, everything=everything)):
            occurrence.erase()
        _drop_indexes(folders)
    return found


def _require_user(folders: Folders) -> None:
    require_user(folders, "use the memory")


def _all_files(folders: Folders, agent: str | None) -> Iterator[MemoryFile]:
    agents = (
        [agent] if agent else dict.fromkeys([*(paths.agent for paths in all_agent_paths(folders)), COMMANDER])
    )
    for owner in (None, *agents):
        yield from _files_of(folders, owner)


def _files_of(folders: Folders, agent: str | None) -> Iterator[MemoryFile]:
    """Yield the agent's files, or the profile's for None."""
    notes = NoteStore(folders, agent)
    yield MemoryFile(agent, notes.kind, notes.file, notes.cap)
    yield MemoryFile(agent, notes.older.stem, notes.older)
    if agent:
        paths = MemoryPaths(folders, agent)
        yield MemoryFile(agent, "competence", paths.competence, competence.MAX_CHARACTERS)
        for file in sorted(paths.skills.glob("*/SKILL.md")):
            yield MemoryFile(agent, f"skills/{file.parent.name}", file)


def _occurrences(folders: Folders, text: str, agent: str | None) -> Iterator["Occurrence"]:
    from orkas_host.evolution import erasing  # Slow to import.

    for part in _files_of(folders, agent):
        if part.text:
            yield from erasing.in_file(part.title, part.file, text)
    yield from erasing.in_drafts(NoteStore(folders, agent).file.parent, text, deep=bool(agent))
    if agent:
        yield from erasing.in_records(MemoryPaths(folders, agent), text)


def _save(folders: Folders, part: MemoryFile, before: str, text: str) -> bool:
    if (new := _tidied(text)) == _tidied(before):
        return False
    _check(part, _with_newlines(text))
    with memory_lock(folders):
        if part.text != before:
            raise OrkasError("stale", "An agent has changed that meanwhile, so nothing was saved.")
        write_atomically(part.file, f"{new}\n" if part.is_a_skill else entries.with_header(new.splitlines()))
        _drop_indexes(folders)
    return True


def _tidied(text: str) -> str:
    return _with_newlines(text).strip("\n")


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check(part: MemoryFile, text: str) -> None:
    from orkas_host.memory.screening import screening_problem  # Slow to import.

    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        raise OrkasError("not_text", "Nothing was saved, since that is not UTF-8.")
    if (size := size_of(text.split("\n"))) > (cap := part.cap or MAX_CHARACTERS):
        problem = f"that has {size:,} characters, and {part.name} can have {cap:,}"
        raise OrkasError("memory_full", f"Nothing was saved, since {problem}. Shorten it.")
    if part.is_a_skill and text.strip():
        try:
            manifest.parse(text.encode(errors="replace"), part.file, part.file.parent.name)
        except ManifestError as error:
            raise OrkasError(
                "bad_skill", f"Nothing was saved, since the skill would not load: {error}."
            ) from error
    if faults := _faults_in(text):
        raise OrkasError("screened", f"Nothing was saved. Reword or delete {'; '.join(faults)}.")
    if fault := screening_problem(text):
        raise OrkasError("screened", f"Nothing was saved, since {fault}. Reword that.")


def _faults_in(text: str) -> list[str]:
    from orkas_host.memory.screening import screening_problem  # Slow to import.

    lines = enumerate(text.split("\n"), 1)
    return [f"line {number}: {fault}" for number, line in lines if (fault := screening_problem(line))]


def _from_editor(draft: Path) -> str:
    from orkas_host.safety.process.spawn import Command, run_agent  # Slow to import.

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if run_agent(Command(["/bin/sh", "-c", f"{editor} {shlex.quote(str(draft))}"], Path.cwd(), os.environ)):
        raise OrkasError("editor_failed", f"The editor, {editor}, has failed, so nothing was saved.")
    return draft.read_text("utf-8-sig", "replace")


def _drop_indexes(folders: Folders) -> None:
    """Delete the search indexes, which hold copies of the text."""
    for pattern in ("memory-*", "private-*", "shown-*"):
        for file in folders.search.glob(pattern):
            file.unlink(missing_ok=True)
