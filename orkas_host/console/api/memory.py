"""The memory, and what reflection has changed in it."""

import hashlib
import os

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import MASK
from orkas_host.base.settings import EVOLUTION, MEMORY, write_setting
from orkas_host.console.routing import Fields, RequestContext, Routes, as_shown
from orkas_host.evolution.history import ReflectionHistory
from orkas_host.memory.drafts import merged
from orkas_host.memory.notes import size_of
from orkas_host.memory.paths import minds
from orkas_host.operations import memory_files
from orkas_host.operations.memory_files import MemoryFile
from orkas_host.safety.permissions.runs import COMMANDER


def show(desk: RequestContext) -> Fields:
    changes = [
        {
            "agent": mind.agent,
            "id": each.id,
            "at": each.at,
            "reason": each.reason,
            "diff": each.diff,
            "is_undone": each.is_undone,
        }
        for mind in minds(desk.folders)
        for each in ReflectionHistory(mind).all()
    ]
    return {
        "enabled": MEMORY.read(desk.folders),
        "evolves": EVOLUTION.read(desk.folders),
        "parts": [_fields(desk, each) for each in _parts(desk)],
        "changes": sorted(changes, key=lambda each: str(each["at"]), reverse=True),
    }


def switch(desk: RequestContext, enabled: bool) -> Fields:
    write_setting(desk.folders, MEMORY.key, str(enabled))
    return {"said": f"Memory is {'on' if enabled else 'off'}."}


def save(
    desk: RequestContext, agent: str | None, name: str, version: str, text: str, base: str = ""
) -> Fields:
    """`base` is the text that was edited, as it was shown, and `version` is its."""
    part = _part_named(desk, agent, name)
    if _version_of(before := part.text) != version:
        return {**_fields(desk, part), "is_stale": True, "merged": merged(text, base, as_shown(before))}
    is_changed = memory_files.edit(desk.folders, part, os.environ, _as_written(text, before), before=before)
    return {**_fields(desk, part), "said": "Saved." if is_changed else "Nothing has changed."}


def undo(desk: RequestContext, id: str) -> Fields:
    return {"said": f"Undone: {memory_files.undo(desk.folders, id)[1].file}."}


def _parts(desk: RequestContext) -> list[MemoryFile]:
    """The profile and the commander's notes are there to be written, even while they are empty."""
    usual = [next(memory_files.parts_of(desk.folders, owner)) for owner in (None, COMMANDER)]
    return sorted(
        {*usual, *memory_files.stored(desk.folders)},
        key=lambda each: (each.agent or "", not each.cap, each.name),
    )


def _part_named(desk: RequestContext, agent: str | None, name: str) -> MemoryFile:
    if agent in (None, COMMANDER, *(mind.agent for mind in minds(desk.folders))):
        for part in memory_files.parts_of(desk.folders, agent):
            if part.name == name:
                return part
    raise OrkasError("unknown_part", "That has been erased meanwhile, so nothing was saved.")


def _as_written(text: str, before: str) -> str:
    """No line may be saved with the mask in the place of its words."""
    written = {as_shown(line): line for line in before.split("\n")}
    restored = "\n".join(written.get(line, line) for line in text.split("\n"))
    if restored.count(MASK) > before.count(MASK):
        raise OrkasError("masked", f"Nothing was saved, since {MASK} hides words there. Write others for it.")
    return restored


def _version_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _fields(desk: RequestContext, part: MemoryFile) -> Fields:
    text = part.text
    return {
        "agent": part.agent,
        "name": part.name,
        "cap": part.cap,
        "faults": part.faults,
        "is_on": part.is_on(desk.folders),
        "text": text,
        "size": size_of(text.splitlines()),
        "version": _version_of(text),
    }


ROUTES: Routes = {
    "GET /memory": show,
    "POST /memory/switch": switch,
    "POST /memory/save": save,
    "POST /memory/undo": undo,
}
