"""Dialogs on macOS. Each script goes through stdin, and holds its texts as JSON."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orkas_host.safety.process.spawn import Command, run_dialog

MAX_LINES, MAX_CHARACTERS = 30, 2500
"""These dialogs do not scroll, so a longer request could be allowed unread."""

_TOO_LONG = "The request is too long to show here. To answer it: orkas approvals watch"
_SCRIPT = """
const app = Application.currentApplication();
app.includeStandardAdditions = true;
app.activate();
JSON.stringify(app[%s](...%s));
"""


def choose_answer(title: str, text: str, labels: Sequence[str]) -> int | None:
    if text.count("\n") >= MAX_LINES or len(text) > MAX_CHARACTERS:
        _call("displayNotification", _TOO_LONG, {"withTitle": title})
        return None
    options = {"withTitle": title, "withPrompt": text, "cancelButtonName": "Later"}
    return labels.index(chosen[0]) if (chosen := _call("chooseFromList", labels, options)) else None


def choose_options(prompt: str, preset: Mapping[str, bool], several: bool) -> list[int] | None:
    options = {
        "withPrompt": prompt,
        "defaultItems": [label for label, is_set in preset.items() if is_set],
        "multipleSelectionsAllowed": several,
        "emptySelectionAllowed": True,
    }
    chosen = _call("chooseFromList", labels := [*preset], options)
    return [*map(labels.index, chosen)] if isinstance(chosen, list) else None


def enter_text(prompt: str, default: str) -> str | None:
    reply = _call("displayDialog", prompt, {"withTitle": "orkas", "defaultAnswer": default})
    return reply["textReturned"] if reply else None


def _call(function: str, *arguments: object) -> Any:
    """Return what a standard addition returns, or None if the user has cancelled it."""
    command = Command(["/usr/bin/osascript", "-l", "JavaScript", "-"], Path(os.sep), os.environ)
    status, output = run_dialog(command, (_SCRIPT % (json.dumps(function), json.dumps(arguments))).encode())
    return json.loads(output) if status == 0 and output else None
