"""The user's hand on the memory: all of its files, to show, edit and erase."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.atomic import delete, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.evolution import competence
from orkas_host.evolution.changes import Change, History
from orkas_host.memory import pages
from orkas_host.memory.books import Book, changing, size_of
from orkas_host.memory.places import Mind, minds
from orkas_host.memory.screening import fault_in, screen
from orkas_host.safety.spawn import Command, run_agent
from orkas_host.safety.vault.store import Vault

MAX_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class Part:
    agent: str | None
    """None for the user's profile."""
    name: str
    file: Path
    cap: int | None = None

    @property
    def is_a_skill(self) -> bool:
        return self.file.name == "SKILL.md"

    @property
    def text(self) -> str:
        return pages.text_in(self.file)

    @property
    def faults(self) -> list[str]:
        return [
            f"line {at}: {fault}"
            for at, line in enumerate(self.text.split("\n"), 1)
            if (fault := fault_in(line))
        ]


def parts_of(folders: Folders, agent: str | None) -> Iterator[Part]:
    """The profile's, or an agent's. Their files need not exist."""
    book = Book(folders, agent)
    yield from (Part(agent, book.kind, book.file, book.cap), Part(agent, book.older.stem, book.older))
    if agent:
        yield Part(agent, "competence", (mind := Mind(folders, agent)).competence, competence.MAX_CHARACTERS)
        yield from (
            Part(agent, f"skills/{file.parent.name}", file) for file in sorted(mind.skills.glob("*/SKILL.md"))
        )


def stored(folders: Folders, agent: str | None = None) -> list[Part]:
    """The profile, with one agent's parts or with all agents'."""
    owners = [None, agent] if agent else [None, *(mind.agent for mind in minds(folders))]
    return [part for owner in owners for part in parts_of(folders, owner) if part.text.strip()]


def edit(folders: Folders, part: Part, environment: Mapping[str, str], text: str | None) -> bool:
    """Without `text`, in the user's editor. False if nothing has changed. A refused draft is kept."""
    before, draft = part.text, part.file.with_name(f".{part.file.stem}-draft.md")
    Vault(folders, environment).learn_secrets()
    try:
        new = _tidied(_from_editor(draft, before, environment) if text is None else text)
        if is_changed := new != _tidied(before):
            _check(part, new)
            with changing(folders):
                if part.text != before:
                    raise OrkasError("stale", "An agent has changed that meanwhile, so nothing was saved.")
                write_atomically(
                    part.file, f"{new}\n" if part.is_a_skill else pages.page_of(new.splitlines())
                )
                _drop_indexes(folders)
    except OrkasError as error:
        raise OrkasError(error.code, f"{error}{f' Your text is in {draft}.' * (text is None)}") from error
    draft.unlink(missing_ok=True)
    return is_changed


def erase(folders: Folders, agent: str | None, *, everything: bool) -> None:
    """The profile, or all of one agent's, or everything."""
    with changing(folders):
        if everything or agent:
            delete(Mind(folders, agent).folder if agent else folders.memory)
        else:
            for file in folders.memory.glob("*.md"):
                file.unlink()
        _drop_indexes(folders)


def undo(folders: Folders, id: str) -> tuple[str, Change]:
    """With whose it was."""
    for mind in minds(folders):
        if any(each.id == id for each in History(mind).all()):
            return mind.agent, History(mind).undo(id)
    raise OrkasError("unknown_change", f"There is no change {id!r}. See `orkas reflect log`.")


def entries_with(text: str, parts: list[Part]) -> list[tuple[Part, str]]:
    return [
        (part, line)
        for part in parts
        for line in pages.lines_in(part.file)
        if text.casefold() in line.casefold()
    ]


def erase_entries(folders: Folders, found: list[tuple[Part, str]], text: str) -> None:
    """And the records of reflection that still have `text`."""
    with changing(folders):
        for part in dict(found):
            kept = [line for line in pages.lines_in(part.file) if (part, line) not in found]
            write_atomically(part.file, "\n".join([*kept, ""]) if part.is_a_skill else pages.page_of(kept))
        for mind in {Mind(folders, part.agent) for part, _ in found if part.agent}:
            History(mind).drop_those_with(text)
            mind.last_reflection.unlink(missing_ok=True)
        _drop_indexes(folders)


def _tidied(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").strip("\n")


def _check(part: Part, text: str) -> None:
    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        raise OrkasError("not_text", "That is not saved as UTF-8.")
    if (size := size_of(lines := text.split("\n"))) > (cap := part.cap or MAX_CHARACTERS):
        raise OrkasError("memory_full", f"That has {size:,} characters, and {part.name} can have {cap:,}.")
    for number, line in enumerate(lines, 1):
        screen(line, f"Line {number}")
    screen(text)


def _from_editor(draft: Path, text: str, environment: Mapping[str, str]) -> str:
    editor = environment.get("VISUAL") or environment.get("EDITOR") or "vi"
    write_atomically(draft, text)
    if run_agent(Command(["/bin/sh", "-c", f"{editor} {shlex.quote(str(draft))}"], Path.cwd(), environment)):
        raise OrkasError("editor_failed", f"The editor, {editor}, has failed, so nothing was saved.")
    return draft.read_text("utf-8-sig", "replace")


def _drop_indexes(folders: Folders) -> None:
    """They have copies."""
    for pattern in ("memory-*", "private-*", "shown-*"):
        for file in folders.search.glob(pattern):
            file.unlink(missing_ok=True)
