"""Read the `AGENTS.md` files that apply to a workspace."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked, masked_parts
from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.base.text import CUT_MARGIN, up_to_last_break
from orkas_host.safety.guard.repos import find_checkout
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.protected import ProtectedPaths

_HEADING = (
    "Follow these instructions. Where they differ, a later file wins, and the user's own words win over all."
)


def instructions_for(folders: Folders, names: Sequence[str], limit: int, of_project: Sequence[str]) -> str:
    """Return the user's own instructions, and then the project's."""
    texts = [*_texts_of((str(folders.config / name) for name in names), limit), *of_project]
    return "\n\n".join([_HEADING, *dict.fromkeys(texts)]) if texts else ""


def project_instructions(folders: Folders, run: Run, names: Sequence[str], limit: int) -> list[str]:
    """Return those from the repo's top down to the workspace."""
    return _texts_of(_project_files(folders, run, names), limit)


def _texts_of(files: Iterable[str], limit: int) -> list[str]:
    return [f"## {file}\n\n{text}" for file in files if (text := _read(file, limit))]


def _project_files(folders: Folders, run: Run, names: Sequence[str]) -> Iterator[str]:
    """Yield the project's files. Links are checked, or a repo could send any file to the provider."""
    top = find_checkout(str(run.workspace)) or str(run.workspace)
    for folder in reversed([path for path in path_and_parents(str(run.workspace)) if is_within(path, top)]):
        for real in (os.path.realpath(f"{folder}/{name}") for name in names):
            is_text = real.lower().endswith(".md") or os.path.basename(real) in names
            is_readable = is_within(real, top) and is_text and os.path.isfile(real)
            if is_readable and not ProtectedPaths(folders, run.environment).why_hidden(real):
                yield real


def _read(file: str, limit: int) -> str:
    if not os.path.isfile(file):
        return ""
    with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as lines:
        text = lines.read(limit + CUT_MARGIN)
        if "\0" in text:
            return "(This file is not saved as UTF-8, so it could not be read. Tell the user.)"
        if len(text) > limit:
            kept, _ = masked_parts(text, [limit])
            return f"{up_to_last_break(kept)}\n(It goes on. Read the rest in the file.)"
        return masked(text).strip()
    return "(This file could not be opened. Tell the user.)"
