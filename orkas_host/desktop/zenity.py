"""Dialogs on Linux. A call's text goes through stdin, where no other user can read it."""

import html
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from orkas_host.safety.process.spawn import Command, run_dialog

_SIZE = ("--width=820", "--height=460")


def choose_answer(title: str, text: str, labels: Sequence[str]) -> int | None:
    *allowing, refusing = labels
    buttons = [
        "--cancel-label=Later",
        f"--ok-label={refusing}",
        *(f"--extra-button={each}" for each in allowing),
    ]
    status, pressed = _run("--text-info", f"--title={title}", *_SIZE, *buttons, stdin=text)
    if pressed in allowing:
        return allowing.index(pressed)
    return len(allowing) if status == 0 else None


def choose_options(prompt: str, preset: Mapping[str, bool], several: bool) -> list[int] | None:
    rows = "".join(
        f"{str(is_set).upper()}\n{at}\n{label}\n" for at, (label, is_set) in enumerate(preset.items())
    )
    columns = ("--column=chosen", "--column=number", "--column=label", "--hide-column=2", "--hide-header")
    kind, markup = "--checklist" if several else "--radiolist", _literal(html.escape(prompt))
    status, numbers = _run("--list", kind, "--title=orkas", f"--text={markup}", *_SIZE, *columns, stdin=rows)
    return [int(number) for number in numbers.split("|") if number] if status == 0 else None


def enter_text(prompt: str, default: str) -> str | None:
    label = _literal(prompt).replace("_", "__")  # One underscore would mark a shortcut key.
    status, text = _run("--entry", "--title=orkas", f"--text={label}", f"--entry-text={default}")
    return text if status == 0 else None


def _literal(text: str) -> str:
    return text.replace("\\", "\\\\")


def _run(*options: str, stdin: str = "") -> tuple[int, str]:
    # In another locale, zenity refuses an option with a character beyond ASCII.
    command = Command(["zenity", *options], Path(os.sep), os.environ, {"LC_ALL": "C.UTF-8"})
    return run_dialog(command, stdin.encode(errors="backslashreplace"))
