"""The memory, and what reflection has changed in it."""

import hashlib
import os

from orkas_host.app import remembering
from orkas_host.app.remembering import Part
from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import EVOLUTION, MEMORY, write_setting
from orkas_host.console.routing import Desk, Fields, Routes
from orkas_host.evolution.changes import History
from orkas_host.memory.books import size_of
from orkas_host.memory.places import minds
from orkas_host.safety.runs import COMMANDER


def show(desk: Desk) -> Fields:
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
        for each in History(mind).all()
    ]
    return {
        "enabled": MEMORY.read(desk.folders),
        "evolves": EVOLUTION.read(desk.folders),
        "parts": [*map(_fields, _parts(desk))],
        "changes": sorted(changes, key=lambda each: str(each["at"]), reverse=True),
    }


def switch(desk: Desk, enabled: bool) -> Fields:
    write_setting(desk.folders, MEMORY.key, str(enabled))
    return {"said": f"Memory is {'on' if enabled else 'off'}."}


def save(desk: Desk, agent: str | None, name: str, version: str, text: str) -> Fields:
    """`version` is that of the text that was edited."""
    part = next((each for each in _parts(desk) if (each.agent, each.name) == (agent, name)), None)
    if part is None or _version_of(part) != version:
        raise OrkasError(
            "stale", "That has been changed meanwhile, so nothing was saved. Copy your text, and reload."
        )
    remembering.edit(desk.folders, part, os.environ, text)
    return {**_fields(part), "said": "Saved."}


def undo(desk: Desk, id: str) -> Fields:
    return {"said": f"Undone: {remembering.undo(desk.folders, id)[1].file}."}


def _parts(desk: Desk) -> list[Part]:
    """The profile and the commander's notes are there to be written, even while they are empty."""
    usual = [next(remembering.parts_of(desk.folders, owner)) for owner in (None, COMMANDER)]
    return sorted(
        {*usual, *remembering.stored(desk.folders)},
        key=lambda each: (each.agent or "", not each.cap, each.name),
    )


def _version_of(part: Part) -> str:
    return hashlib.sha256(part.text.encode()).hexdigest()


def _fields(part: Part) -> Fields:
    about = {"agent": part.agent, "name": part.name, "cap": part.cap, "faults": part.faults}
    return {**about, "text": part.text, "size": size_of(part.text.splitlines()), "version": _version_of(part)}


ROUTES: Routes = {
    "GET /memory": show,
    "POST /memory/switch": switch,
    "POST /memory/save": save,
    "POST /memory/undo": undo,
}
