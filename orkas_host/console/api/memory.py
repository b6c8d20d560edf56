"""The memory, and what reflection has changed in it."""

import hashlib

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import MASK
from orkas_host.base.settings import EVOLUTION, MEMORY
from orkas_host.console.routing import Fields, RequestContext, Routes, as_shown
from orkas_host.memory.drafts import merged
from orkas_host.memory.notes import size_of
from orkas_host.operations import memory_files, reflection
from orkas_host.operations.memory_files import MemoryFile
from orkas_host.safety.permissions.runs import COMMANDER


def show(context: RequestContext) -> Fields:
    learned = memory_files.learned_changes(context.folders)
    keys = ("id", "at", "reason", "diff", "is_undone")
    changes = [{"agent": agent, **{key: getattr(each, key) for key in keys}} for agent, each in learned]
    return {
        "enabled": MEMORY.read(context.folders),
        "evolves": EVOLUTION.read(context.folders),
        "parts": [_fields(context, part) for part in _shown_parts(context)],
        "changes": sorted(changes, key=lambda each: str(each["at"]), reverse=True),
    }


def switch(context: RequestContext, enabled: bool) -> Fields:
    memory_files.set_enabled(context.folders, enabled=enabled)
    return {"said": f"Memory is {'on' if enabled else 'off'}."}


def save(
    context: RequestContext, agent: str | None, name: str, version: str, text: str, base: str = ""
) -> Fields:
    """Save `text`, or return a merge if the file is no longer `base`, whose hash is `version`."""
    parts = memory_files.list_files(context.folders)
    if not (part := next((part for part in parts if (part.agent, part.name) == (agent, name)), None)):
        raise OrkasError("unknown_part", "That has been erased meanwhile, so nothing was saved.")
    if _version_of(before := part.text) != version:
        return {**_fields(context, part), "is_stale": True, "merged": merged(text, base, as_shown(before))}
    is_changed = memory_files.edit(context.folders, part, _unmasked(text, before), before=before)
    return {**_fields(context, part), "said": "Saved." if is_changed else "Nothing has changed."}


def undo(context: RequestContext, id: str) -> Fields:
    return {"said": f"Undone: {reflection.undo(context.folders, id)[1].file}."}


def _shown_parts(context: RequestContext) -> list[MemoryFile]:
    """Return the files that have text, and always the profile and the commander's notes, to be written."""
    always = ((None, "profile"), (COMMANDER, "notes"))
    parts = memory_files.list_files(context.folders)
    shown = (part for part in parts if (part.agent, part.name) in always or part.text.strip())
    return sorted(shown, key=lambda part: (part.agent or "", not part.cap, part.name))


def _unmasked(text: str, before: str) -> str:
    """Put back the lines that were shown masked, and refuse a text that would store a mask."""
    written = {as_shown(line): line for line in before.split("\n")}
    restored = "\n".join(written.get(line, line) for line in text.split("\n"))
    if restored.count(MASK) > before.count(MASK):
        raise OrkasError("masked", f"Nothing was saved, since {MASK} hides words there. Write others for it.")
    return restored


def _version_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _fields(context: RequestContext, part: MemoryFile) -> Fields:
    text = part.text
    return {
        "agent": part.agent,
        "name": part.name,
        "cap": part.cap,
        "faults": part.faults,
        "is_on": part.is_on(context.folders),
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
